package events_test

import (
	"fmt"
	"log"

	"github.com/lullwake/lullwake/pkg/events"
)

func ExampleNew() {
	e, err := events.New("me", "1", &events.Exec{Command: events.Command{Line: "make && echo done"}})
	if err != nil {
		log.Fatal(err)
	}
	body, err := events.Encode(e)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(events.Address{Tenant: "default", Session: "demo"}.InSubject())
	fmt.Println(string(body))
	// Output:
	// lullwake.in.default.demo
	// {"specversion":"1.0","id":"1","source":"me","type":"dev.lullwake.exec","datacontenttype":"application/json","data":{"command":"make && echo done"}}
}

func ExampleParse() {
	header := map[string][]string{
		"ce-specversion": {"1.0"}, "ce-id": {"1"}, "ce-source": {"me"}, "ce-type": {events.TypeExec},
	}
	for _, body := range []string{`{"command":"echo hi"}`, `{"cmd":"echo hi"}`} {
		e, err := events.Decode(header, []byte(body))
		if err != nil {
			log.Fatal(err)
		}
		in := events.Parse(e)
		if exec, ok := in.Request.(*events.Exec); ok {
			fmt.Printf("%q\n", exec.Command.Args())
		} else {
			fmt.Println(in.Refusal)
		}
	}
	// Output:
	// ["sh" "-c" "echo hi"]
	// exec: unknown field "cmd": the nearest is "command"
}
