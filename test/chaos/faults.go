package chaos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/lullwake/lullwake/services/worker"
	"github.com/lullwake/lullwake/test/harness/cluster"
)

// fault is one thing that was done to the system.
type fault struct {
	kind   *faultKind
	target string
	// dice settles the fault's own choices.
	dice int
	// victim is a command that was running as the fault began, or its session's last, in what the fault hit. It may be nil.
	victim *mark
	// pod is the UID of the pod that it hit, if any.
	pod string
	// start is before anything was done, and end is when all was undone. Each is zero until then.
	start, end time.Time
	// recovered says that every session that it hit has been seen to make progress.
	recovered bool
}

func (f *fault) String() string {
	if f.target == "" {
		return f.kind.name
	}
	return fmt.Sprintf("%s (%s)", f.kind.name, f.target)
}

// mayHit allows that any session takes a spare just as it is hit.
func (f *fault) mayHit(s *session) bool { return f.kind.part != "" || f.victim.event.session == s }

// downtime is how long a killed server or service stays away: up to three seconds.
func (f *fault) downtime() time.Duration { return time.Duration(f.dice%3000) * time.Millisecond }

// A faultKind's inject does the harm, and returns when it has been undone.
type faultKind struct {
	name string
	// share is how many of each deck of faults are of this kind.
	share int
	// part is what it takes away. Each part has one fault at a time, so NATS keeps its quorum.
	// Faults with none hit only their victim's session.
	part string
	// killsWork says that the pod may lose its processes, and report work as lost.
	killsWork bool
	// victims are those that it is aimed at, if not the commands that are running.
	victims func(*history) []*mark
	// fillsVolume says that its victim's work may fail for that, and hidesNATS that anyone's snapshot may.
	fillsVolume, hidesNATS bool
	// lasts is the least time for which it is held, if it is.
	lasts time.Duration
	// borne says that sessions must get on while it lasts, and not only after its end.
	borne bool
	// company says which others it may overlap.
	company company
	// rest is the least time between two faults of this kind.
	rest   time.Duration
	inject func(context.Context, *run, *fault) error
}

// Two long waits in a row would be counted as one fault's recovery.
type company int

const (
	// anyCompany is for a fault that is soon recovered from.
	anyCompany company = iota
	// first is for one that takes a long timeout. It begins only when all is well, and others may follow it.
	first
	// alone is for one that stops sessions for as long as it lasts.
	alone
)

// errMissed says that nothing was done, and that the fault is to be tried again.
var errMissed = errors.New("the fault missed")

// Commands in a sandbox's pod.
const (
	runnerCommand = "/lullwake/lullwake-runner serve"
	attachCommand = "/lullwake/lullwake-runner attach"
)

// A fault that is held outlasts the default that it is to try.
var (
	overHeartbeat = worker.DefaultTuning().HeartbeatTimeout + time.Second
	overStream    = worker.DefaultTuning().StreamTimeout + time.Second
)

const (
	// overNATS is longer than a client takes to leave a server that is silent or has no quorum.
	overNATS = 17 * time.Second
	// whileFull is enough for many writes.
	whileFull = 4 * time.Second
)

var faultKinds = []*faultKind{
	{name: "kill ingest", share: 4, part: "ingest", inject: func(ctx context.Context, r *run, f *fault) error {
		return killProcess(ctx, f, r.ingests[f.dice%2])
	}},
	{name: "kill watcher", share: 4, part: "watcher", inject: func(ctx context.Context, r *run, f *fault) error {
		return killProcess(ctx, f, r.watchers[f.dice%2])
	}},
	{name: "kill worker", share: 2, part: "worker", company: first, inject: killWorker},
	{name: "freeze worker", share: 1, part: "worker", company: first, lasts: overHeartbeat, borne: true, hidesNATS: true, inject: freezeWorker},
	{name: "kill NATS node", share: 2, part: "nats", inject: killNATSNode},
	{name: "kill NATS leader", share: 2, part: "nats", inject: killNATSLeader},
	{name: "kill Temporal", share: 1, part: "temporal", company: first, inject: func(ctx context.Context, r *run, f *fault) error {
		return killProcess(ctx, f, r.temporal)
	}},
	{name: "kill controller", share: 3, part: "cluster", inject: restart(cluster.SandboxController)},
	// Kubernetes's controllers back off further with each outage, until two minutes pass without one.
	{name: "kill API server", share: 1, part: "cluster", company: first, rest: 150 * time.Second, inject: restart(cluster.KubeAPIServer)},
	{name: "kill kubelet", share: 1, part: "cluster", inject: restart(cluster.Kubelet)},
	{name: "cut stream", share: 6, inject: cutStream},
	{name: "stall stream", share: 2, lasts: overStream, borne: true, inject: stallStream},
	{name: "kill runner", share: 4, killsWork: true, inject: killRunner},
	{name: "kill dozer's runner", share: 2, killsWork: true, victims: (*history).dozing, inject: killRunner},
	{name: "delete pod", share: 4, killsWork: true, inject: deletePod},
	{name: "delete dozer's pod", share: 2, killsWork: true, victims: (*history).dozing, inject: deletePod},
	{name: "delete spare's pod", share: 2, part: "spares", killsWork: true, inject: deleteSparesPod},
	{name: "kill store", share: 3, part: "store", victims: (*history).transferring, inject: func(ctx context.Context, r *run, f *fault) error {
		return killProcess(ctx, f, r.store)
	}},
	{name: "kill worker in a transfer", share: 1, part: "worker", company: first, victims: (*history).transferring, inject: killWorker},
	{name: "kill runner in a transfer", share: 2, killsWork: true, victims: (*history).transferring, inject: killRunner},
	{name: "terminate workflow", share: 3, inject: terminateWorkflow},

	{name: "part worker from NATS", share: 1, part: "worker", company: first, lasts: overNATS, borne: true, hidesNATS: true, inject: cutWorker(natsAddresses)},
	{name: "part worker from Temporal", share: 1, part: "worker", company: first, lasts: overHeartbeat, borne: true, inject: cutWorker(temporalAddresses)},
	{name: "part worker from Kubernetes", share: 1, part: "worker", company: alone, lasts: overStream, inject: cutWorker(clusterAddresses)},
	{name: "part worker from pod", share: 3, lasts: overStream, borne: true, inject: cutPod},
	{name: "part NATS node from its peers", share: 1, part: "nats", company: first, lasts: overNATS, borne: true, inject: cutNATSNode(true)},
	{name: "part NATS node from all", share: 1, part: "nats", company: first, lasts: overNATS, borne: true, inject: cutNATSNode(false)},

	{name: "fill volume", share: 3, lasts: whileFull, fillsVolume: true, borne: true, inject: fillWorkspace(false)},
	{name: "fill volume and kill runner", share: 2, lasts: whileFull, fillsVolume: true, borne: true, killsWork: true, inject: fillWorkspace(true)},
	{name: "fill store", share: 2, part: "store", lasts: whileFull, victims: (*history).transferring, inject: fillStore},
	{name: "fill NATS node", share: 1, part: "nats", company: first, lasts: whileFull, borne: true, inject: fillNATSNode},
	{name: "fill every NATS node", share: 1, part: "nats", company: alone, lasts: whileFull, inject: fillEveryNATSNode},
}

// FaultKinds lists the values of [Config.Kinds].
func FaultKinds() (names []string) {
	for _, kind := range faultKinds {
		names = append(names, kind.name)
	}
	return names
}

func killProcess(ctx context.Context, f *fault, p *process) error {
	f.target = p.name
	if err := p.kill(); err != nil {
		return err
	}
	pause(ctx, f.downtime())
	return p.start(ctx)
}

func killWorker(ctx context.Context, r *run, f *fault) error {
	worker, err := r.victimsWorker(ctx, f)
	if err != nil {
		return err
	}
	return killProcess(ctx, f, worker)
}

// freezeWorker lets a worker go on once Temporal has given its tasks to the other.
func freezeWorker(ctx context.Context, r *run, f *fault) error {
	worker, err := r.victimsWorker(ctx, f)
	if err != nil {
		return err
	}
	f.target = worker.name
	if err := worker.current().Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	r.hold(ctx, f)
	return worker.current().Signal(syscall.SIGCONT)
}

// attaching are the tasks that may hold a stream to a runner.
var attaching = []string{"Serve", "Triage", "Stow"}

// victimsWorker returns the worker that holds the stream to the victim's runner.
func (r *run) victimsWorker(ctx context.Context, f *fault) (*process, error) {
	if f.victim == nil {
		return r.workers[f.dice%2], nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	described, err := r.workflows.DescribeWorkflow(ctx, workflowID(f.victim.event.session), "")
	if err != nil {
		return nil, errors.Join(errMissed, err)
	}
	for _, activity := range described.RawResponse.GetPendingActivities() {
		for _, worker := range r.workers {
			// A worker's identity is pid@host@queue.
			if slices.Contains(attaching, activity.GetActivityType().GetName()) &&
				strings.HasPrefix(activity.GetLastWorkerIdentity(), strconv.Itoa(worker.current().Pid())+"@") {
				return worker, nil
			}
		}
	}
	return nil, errMissed
}

func killNATSNode(ctx context.Context, r *run, f *fault) error {
	node := r.nats.Nodes[f.dice%len(r.nats.Nodes)]
	f.target = node.Name
	node.Kill()
	pause(ctx, f.downtime())
	return node.Start(ctx)
}

// killNATSLeader keeps the node away until another has taken its place.
func killNATSLeader(ctx context.Context, r *run, f *fault) error {
	streams := []string{inStream, outStream, recordStream, ledgerStream, ""}
	stream := streams[f.dice%len(streams)]
	node, err := r.nats.Leader(ctx, stream)
	if err != nil {
		return err
	}
	f.target = fmt.Sprintf("%s, which led %s", node.Name, cmp.Or(stream, "the metadata"))
	node.Kill()
	if _, err := r.nats.Leader(ctx, stream); err != nil {
		return err
	}
	return node.Start(ctx)
}

func restart(component string) func(context.Context, *run, *fault) error {
	return func(ctx context.Context, r *run, _ *fault) error { return r.namespace.node.Restart(ctx, component) }
}

func killRunner(_ context.Context, r *run, f *fault) error {
	return signalAll(r.namespace.node.PodProcesses(f.pod, runnerCommand), syscall.SIGKILL)
}

// signalAll misses if none of the processes is left.
func signalAll(processes []*os.Process, signal syscall.Signal) error {
	err := errMissed
	for _, p := range processes {
		if p.Signal(signal) == nil {
			err = nil
		}
	}
	return err
}

// deletePod lasts until the kubelet has stopped the runner.
func deletePod(ctx context.Context, r *run, f *fault) error {
	pod, err := r.namespace.pod(ctx, f.pod)
	if err != nil {
		return errors.Join(errMissed, err)
	}
	runners := r.namespace.node.PodProcesses(f.pod, runnerCommand)
	// A call that fails may still have deleted it, so from here on the fault counts.
	err = retry(ctx, func(ctx context.Context) error { return r.namespace.deletePod(ctx, pod.Name, f.pod) })
	until(ctx, func() bool { return signalAll(runners, 0) != nil })
	return errors.Join(err, context.Cause(ctx))
}

func deleteSparesPod(ctx context.Context, r *run, f *fault) error {
	spares, err := r.namespace.sparePods(ctx)
	if err != nil || len(spares) == 0 {
		return errors.Join(errMissed, err)
	}
	f.pod = spares[f.dice%len(spares)]
	return deletePod(ctx, r, f)
}

func terminateWorkflow(ctx context.Context, r *run, f *fault) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := r.workflows.TerminateWorkflow(ctx, workflowID(f.victim.event.session), "", "chaos"); err != nil {
		return errors.Join(errMissed, err)
	}
	return nil
}

func workflowID(s *session) string { return "lullwake/" + tenant + "/" + s.name }
