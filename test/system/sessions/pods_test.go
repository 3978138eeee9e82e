//go:build cluster

package sessions

import (
	"testing"

	"github.com/lullwake/lullwake/test/harness"
)

func TestThePodsLife(t *testing.T) {
	harness.AlsoOnPods(t,
		TestOneWholeSession, TestTheWatcherEndsTheWaits, TestWithoutTheWatcherEverythingStillWorks,
		TestStartFailure, TestCancelledCreate, TestPodLost, TestWorkspaceLost,
		TestForcedCloseOvertakes, TestCancellingTheWorkflowCleansUp,
		TestAnEphemeralSessionClosesWhenIdle, TestAnEphemeralSessionSaysThatItsPodIsLost,
		TestReaperByHand, TestReaperOnScheduleOutlivesEmptyServers, TestASandboxThatOutlivedItsRecordCountsAsUsed,
		TestAWorkerDoesNotStartWithLessThanItHad)
}

// In a pod the runner is the first process of a container, with limits and without root.
func TestTheRunnerInAPod(t *testing.T) {
	harness.AlsoOnPods(t,
		TestEveryFieldOfExec, TestASignalIsNamed, TestTimeoutEndsEveryChild, TestACommandHasAUserAndATemporaryFolder,
		TestProcessesMayFinishAtASuspend, TestATerminalBehavesAsOverSSH,
		TestAnHTTPHarnessTakesTurnsAcrossSleep, TestAcceptedEventsArriveInOrderAcrossSuspendsAndALostPod)
}

// The stream to a pod goes through the API server and the kubelet.
func TestTheStreamToAPod(t *testing.T) {
	harness.AlsoOnPods(t,
		TestSilenceIsNotTakenForDeath, TestPortsCarryBytesExactlyWhileACommandRuns, TestTransfersOutliveTheWorker)
}

func TestAWakeRacesAPodThatLingers(t *testing.T) { wakeRacesSuspend(onShared(t)) }

func TestWorkInAPodOutlivesItsWorker(t *testing.T) {
	t.Parallel()
	workerKilled(newProbe(t, harness.Start(t, quickRecovery)))
}
