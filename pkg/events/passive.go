package events

import "fmt"

// AttrPassive is the extension attribute of a request that only looks. It does not restart the idle
// timer, and a session that is not awake rejects it as [ReasonAsleep].
const AttrPassive = "passive"

// ReasonAsleep is why a session that is not awake rejects an event with [AttrPassive].
const ReasonAsleep = "asleep"

func (in *Input) readPassive() error {
	if _, in.Passive = extension(in.Event, AttrPassive); !in.Passive {
		return nil
	}
	switch in.Event.Type() {
	case TypeFileList, TypeFileStat, TypeFileRead, TypeProcessList:
		return nil
	}
	return fmt.Errorf("the %s attribute is only for file.list, file.stat, file.read and process.list", AttrPassive)
}
