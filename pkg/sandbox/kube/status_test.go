package kube

import (
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	sandboxapi "sigs.k8s.io/agent-sandbox/api/v1beta1"
	claimapi "sigs.k8s.io/agent-sandbox/extensions/api/v1beta1"

	"github.com/lullwake/lullwake/pkg/sandbox"
)

var testRef = sandbox.Ref{Tenant: "acme", Session: "demo", Incarnation: 1, Namespace: "sandboxes"}

type objects struct {
	claim  *claimapi.SandboxClaim
	box    *sandboxapi.Sandbox
	pod    *corev1.Pod
	volume *corev1.PersistentVolumeClaim
}

func ownedBy(uid types.UID) []metav1.OwnerReference {
	return []metav1.OwnerReference{{UID: uid, Controller: new(true)}}
}

func readyObjects() *objects {
	o := &objects{
		claim: (&Provider{installation: "test"}).newClaim(sandbox.Spec{Ref: testRef, Pools: []string{"pool"}}),
		box: &sandboxapi.Sandbox{ObjectMeta: metav1.ObjectMeta{
			Name: "pool-x", UID: "box", Generation: 3, OwnerReferences: ownedBy("claim"),
			Labels: map[string]string{sandboxapi.SandboxLaunchTypeLabel: "warm"},
		}},
		pod: &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: "pool-x", UID: "pod", OwnerReferences: ownedBy("box")},
			Status: corev1.PodStatus{
				Phase: corev1.PodRunning, PodIP: "10.0.0.2",
				Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
			},
		},
	}
	o.claim.UID, o.pod.Namespace, o.pod.Annotations = "claim", o.claim.Namespace, o.claim.Annotations
	o.volume = &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: "workspace-pool-x", UID: "volume", OwnerReferences: ownedBy("box")}}
	o.box.Spec.VolumeClaimTemplates = make([]sandboxapi.PersistentVolumeClaimTemplate, 1)
	o.box.Spec.VolumeClaimTemplates[0].Name = "workspace"
	o.box.Spec.PodTemplate.Spec.Containers = []corev1.Container{{VolumeMounts: []corev1.VolumeMount{{Name: "workspace", MountPath: "/sandbox"}}}}
	o.box.Status.ServiceFQDN = "pool-x.sandboxes.svc.cluster.local"
	o.box.Status.PodIPs = []string{"10.0.0.2"}
	o.say("Ready", metav1.ConditionTrue, "DependenciesReady", "Pod is Ready")
	return o
}

// say sets a condition of the Sandbox's current generation.
func (o *objects) say(kind string, status metav1.ConditionStatus, reason, message string) {
	c := metav1.Condition{Type: kind, Status: status, Reason: reason, Message: message, ObservedGeneration: o.box.Generation}
	o.box.Status.Conditions = append([]metav1.Condition{c}, o.box.Status.Conditions...)
}

func (o *objects) suspend() {
	o.box.Spec.OperatingMode = sandboxapi.SandboxOperatingModeSuspended
	o.changeMode()
}

func (o *objects) changeMode() {
	o.box.Generation++
	o.box.Annotations = map[string]string{modeSinceAnnotation: strconv.FormatInt(o.box.Generation, 10)}
}

func (o *objects) status() sandbox.Status {
	v := view{claim: claimFactsOf(o.claim)}
	if o.box != nil {
		v.setSandbox(sandboxFactsOf(o.box))
	}
	if o.pod != nil {
		v.setPod(podFactsOf(o.pod))
	}
	if v.sandbox != nil && o.volume != nil {
		v.setVolumes([]*volumeFacts{volumeFactsOf(o.volume)})
	}
	return v.status(testRef)
}

func TestReadyStatus(t *testing.T) {
	o := readyObjects()
	status := o.status()
	require.Equal(t, sandbox.Status{
		Ref: testRef, Phase: sandbox.PhaseReady, Name: "pool-x", UID: "box", Generation: 3, PodUID: "pod", Warm: true,
		Storage: status.Storage, Hostname: "pool-x.sandboxes.svc.cluster.local",
	}, status)
	o.volume.UID = "replacement"
	require.NotContains(t, []string{"", status.Storage}, o.status().Storage)
}

func TestPhases(t *testing.T) {
	type steps = []func(*objects)
	now := new(metav1.Now())
	unbound := func(reason string) func(*objects) {
		return func(o *objects) {
			o.box = nil
			o.claim.Status.Conditions = []metav1.Condition{{Type: "Ready", Status: metav1.ConditionFalse, Reason: reason, Message: "its words"}}
		}
	}
	notReady := func(reason string) func(*objects) {
		return func(o *objects) { o.say("Ready", metav1.ConditionFalse, reason, "its words") }
	}
	var (
		suspend        = (*objects).suspend
		confirm        = func(o *objects) { o.say("Suspended", metav1.ConditionTrue, "PodTerminated", "") }
		noPod          = func(o *objects) { o.pod = nil }
		podGoing       = func(o *objects) { o.pod.DeletionTimestamp = now }
		podUnready     = func(o *objects) { o.pod.Status.Conditions = nil }
		earlierPod     = func(o *objects) { o.pod.Status.PodIP = "10.0.0.1" }
		foreignPod     = func(o *objects) { o.pod.OwnerReferences = ownedBy("other") }
		foreignBox     = func(o *objects) { o.box.OwnerReferences = ownedBy("other") }
		noBox          = func(o *objects) { o.box = nil }
		newSpec        = func(o *objects) { o.box.Generation++ }
		resumed        = (*objects).changeMode
		pooledPod      = func(o *objects) { o.pod.Annotations = nil }
		noVolume       = func(o *objects) { o.volume = nil }
		noVolumeWanted = func(o *objects) { o.box.Spec.VolumeClaimTemplates = nil }
		foreignVolume  = func(o *objects) { o.volume.OwnerReferences = nil }
		recreate       = func(o *objects) { o.box.Spec.FailedPodPolicy = sandboxapi.FailedPodPolicyRecreate }
		noNode         = func(o *objects) { o.say("PodScheduled", metav1.ConditionFalse, "Unschedulable", "no node") }
		claimGoing     = func(o *objects) { o.claim.DeletionTimestamp = now }
		sandboxGoing   = func(o *objects) { o.box.DeletionTimestamp = now }
	)
	for name, test := range map[string]struct {
		steps   steps
		phase   sandbox.Phase
		message string
	}{
		"not bound yet":             {steps{noBox}, sandbox.PhasePending, "bind a Sandbox"},
		"missing pool is retried":   {steps{unbound("WarmPoolNotFound")}, sandbox.PhasePending, "its words"},
		"adoption conflict":         {steps{unbound("AdoptionConflict")}, sandbox.PhasePending, "its words"},
		"metadata refused":          {steps{unbound("InvalidMetadata")}, sandbox.PhaseRefused, "its words"},
		"variables refused":         {steps{unbound("EnvVarsInjectionRejected")}, sandbox.PhaseRefused, "its words"},
		"volumes refused":           {steps{unbound("VolumeClaimTemplatesError")}, sandbox.PhaseRefused, "its words"},
		"claim expired":             {steps{unbound("ClaimExpired")}, sandbox.PhaseDeleting, "its words"},
		"another claim's Sandbox":   {steps{foreignBox}, sandbox.PhasePending, "bind a Sandbox"},
		"relabelled":                {steps{newSpec}, sandbox.PhaseReady, ""},
		"relabelled asleep":         {steps{suspend, confirm, noPod, newSpec}, sandbox.PhaseSuspended, ""},
		"pod still the pool's":      {steps{pooledPod}, sandbox.PhasePending, "waiting for the pod"},
		"volume not seen":           {steps{noVolume}, sandbox.PhasePending, "waiting for the volumes"},
		"someone else's volume":     {steps{foreignVolume}, sandbox.PhasePending, "waiting for the volumes"},
		"no volumes":                {steps{noVolume, noVolumeWanted}, sandbox.PhaseReady, ""},
		"ready before a resume":     {steps{resumed}, sandbox.PhasePending, "waiting for the pod"},
		"ready without a pod":       {steps{noPod}, sandbox.PhasePending, "waiting for the pod"},
		"ready, pod terminating":    {steps{podGoing}, sandbox.PhasePending, "waiting for the pod"},
		"ready, pod not":            {steps{podUnready}, sandbox.PhasePending, "waiting for the pod"},
		"ready, earlier pod":        {steps{earlierPod}, sandbox.PhasePending, "waiting for the pod"},
		"another Sandbox's pod":     {steps{foreignPod}, sandbox.PhasePending, "waiting for the pod"},
		"unschedulable":             {steps{notReady("DependenciesNotReady"), noNode}, sandbox.PhasePending, "its words; no node"},
		"controller error":          {steps{notReady("ReconcilerError")}, sandbox.PhasePending, "its words"},
		"invalid pod":               {steps{notReady("InvalidConfiguration")}, sandbox.PhaseRefused, "its words"},
		"invalid, then changed":     {steps{notReady("InvalidConfiguration"), newSpec}, sandbox.PhasePending, "waiting"},
		"failed pod kept":           {steps{notReady("PodFailed")}, sandbox.PhaseRefused, "its words"},
		"failed pod replaced":       {steps{notReady("PodFailed"), recreate}, sandbox.PhasePending, "its words"},
		"finished pod kept":         {steps{notReady("PodSucceeded"), recreate}, sandbox.PhaseRefused, "its words"},
		"finished pod deleted":      {steps{notReady("PodSucceeded"), noPod}, sandbox.PhasePending, "its words"},
		"Sandbox expired":           {steps{suspend, notReady("SandboxExpired")}, sandbox.PhaseRefused, "its words"},
		"suspend not yet seen":      {steps{suspend, noPod}, sandbox.PhaseSuspending, ""},
		"suspended, pod still seen": {steps{suspend, confirm}, sandbox.PhaseSuspending, ""},
		"an earlier suspension":     {steps{confirm, suspend, noPod}, sandbox.PhaseSuspending, ""},
		"suspended":                 {steps{suspend, confirm, noPod}, sandbox.PhaseSuspended, ""},
		"claim being deleted":       {steps{claimGoing}, sandbox.PhaseDeleting, ""},
		"Sandbox being deleted":     {steps{sandboxGoing}, sandbox.PhaseDeleting, ""},
	} {
		t.Run(name, func(t *testing.T) {
			o := readyObjects()
			for _, step := range test.steps {
				step(o)
			}
			status := o.status()
			require.Equal(t, test.phase, status.Phase)
			require.Contains(t, status.Message, test.message)
		})
	}
}

func TestSleepersAreCheapToWatch(t *testing.T) {
	const sleepers = 10_000
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	var kept []any
	before := heap()
	for range sleepers {
		o := readyObjects()
		o.suspend()
		o.box.Annotations = map[string]string{"bulk": strings.Repeat("x", 4<<10)}
		o.box.Spec.PodTemplate.Spec.Containers = make([]corev1.Container, 4)
		kept = append(kept, factsOf(o.claim), factsOf(o.box), factsOf(o.volume))
	}
	each := (heap() - before) / sleepers
	t.Logf("%d bytes for each", each)
	require.Less(t, each, int64(1800))
	runtime.KeepAlive(kept)
}
