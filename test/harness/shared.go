package harness

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"testing"
)

// Shared is a stack for a whole package, started when a test first asks for it.
// Its tests must leave the processes alone and use session names of their own.
//
//	var shared = harness.Share()
//
//	func TestMain(m *testing.M) { harness.Main(m) }
//
//	func TestEcho(t *testing.T) {
//		t.Parallel()
//		session := shared.Stack(t).NewSession(t)
type Shared struct {
	options []Option
	once    sync.Once
	stack   *Stack
}

// Share describes a shared stack. The package's TestMain must call [Main].
func Share(options ...Option) *Shared { return &Shared{options: options} }

// Stack returns the running stack, and shows its logs if t fails.
func (s *Shared) Stack(t testing.TB) *Stack {
	t.Helper()
	if whole == nil {
		t.Fatal("a shared stack needs TestMain to call harness.Main")
	}
	s.once.Do(func() { isolate(func() { s.stack = Start(whole, s.options...) }) })
	if s.stack == nil {
		t.Fatal("the shared stack did not start")
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(s.stack.logs())
		}
	})
	return s.stack
}

// Main runs a package's tests, ends its shared servers and stacks, and exits.
func Main(m *testing.M) {
	whole = &packageRun{}
	code := m.Run()
	for _, cleanup := range slices.Backward(whole.cleanups) {
		isolate(cleanup)
	}
	if whole.Failed() {
		code = 1
	}
	os.Exit(code)
}

// isolate runs f, which may end its goroutine by a fatal failure.
func isolate(f func()) {
	var group sync.WaitGroup
	group.Go(f)
	group.Wait()
}

var whole *packageRun

// packageRun is the owner of shared stacks: the part of a test that they use, but lasting as
// long as all the tests do.
type packageRun struct {
	testing.TB

	mu       sync.Mutex
	failed   bool
	cleanups []func()
}

func (r *packageRun) Name() string                    { return "shared stack" }
func (r *packageRun) Helper()                         {}
func (r *packageRun) Context() context.Context        { return context.Background() }
func (r *packageRun) Log(args ...any)                 { fmt.Println(args...) }
func (r *packageRun) Logf(format string, args ...any) { r.Log(fmt.Sprintf(format, args...)) }
func (r *packageRun) Error(args ...any)               { r.Errorf("%s", fmt.Sprint(args...)) }
func (r *packageRun) FailNow()                        { r.Fatalf("cannot go on") }

func (r *packageRun) Errorf(format string, args ...any) {
	r.Logf("--- FAIL: shared stack: "+format, args...)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failed = true
}

func (r *packageRun) Fatalf(format string, args ...any) {
	r.Errorf(format, args...)
	runtime.Goexit()
}

func (r *packageRun) Failed() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.failed
}

func (r *packageRun) Cleanup(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cleanups = append(r.cleanups, f)
}

func (r *packageRun) TempDir() string {
	dir, err := os.MkdirTemp("", "lullwake-test-")
	if err != nil {
		r.Fatalf("%v", err)
	}
	r.Cleanup(func() {
		if err := os.RemoveAll(dir); err != nil {
			r.Error(err)
		}
	})
	return dir
}
