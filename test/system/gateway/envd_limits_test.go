package gateway

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestEnvdLinesAreJudgedAsOnOtherRoutes(t *testing.T) {
	c := calling(t).as("ruled")
	run := func(b envdBox, line string) envdStream {
		return b.stream("Start", fmt.Sprintf(`{"process":{"cmd":"/bin/bash","args":["-l","-c",%q]},"stdin":false}`, line))
	}
	for template, want := range map[string]string{"base": "login\n/bin/bash\n", "allowing": "sh\n", "denying": "bash\n"} {
		b := c.newEnvdBox(template)
		b.send("POST", "/files?path=.bash_profile", strings.NewReader("echo login"), "Content-Type", "application/octet-stream").is(http.StatusOK)
		assert.Equal(t, want, run(b, "echo $0").rest().stdout, template)
		if template != "base" {
			run(b, "echo; touch a").fails("permission_denied", "touch")
			b.bash("echo", `,"stdin":false`).fails("permission_denied", "bash")
		}
	}
}

func TestEnvdStreamsFailAtTheCapOnOutput(t *testing.T) {
	b := calling(t).as("ruled").newEnvdBox("terse")
	s := b.bash("printf %600s >&2; printf %600s; sleep 600", "")
	pid := s.pid()
	s.fails("data_loss", "still running")
	b.stream("Connect", fmt.Sprintf(`{"process":{"pid":%d}}`, pid)).fails("data_loss", "still running")
}

func TestEnvdUndoesNoPause(t *testing.T) {
	c := calling(t)
	b := c.newAutoResumingBox()
	s := b.bash("sleep 600", "")
	s.pid()
	c.e2b("POST", "/sandboxes/"+b.id+"/pause", `{"memory":false}`).is(http.StatusNoContent)
	s.fails("unavailable", "paused")
	assert.Equal(t, "paused", c.e2b("GET", "/sandboxes/"+b.id, "").field("state"))
}

func TestEnvdStartsNothingThatItsCallerGaveUpOn(t *testing.T) {
	c := calling(t).as("cramped")
	b := c.newAutoResumingBox()
	c.e2b("POST", "/sandboxes/"+b.id+"/pause", `{"memory":false}`).is(http.StatusNoContent)
	rival := c.newEnvdBox("base")
	rival.bash("sleep 600", "").pid()

	b.bash("touch ran", "", "Connect-Timeout-Ms", "300").fails("deadline_exceeded", "")
	b.send("POST", envdRoute("MakeDir"), strings.NewReader(`{"path":"made"}`), "Content-Type", "application/json", "Connect-Timeout-Ms", "300").coded("deadline_exceeded", "")
	c.e2b("DELETE", "/sandboxes/"+rival.id, "").is(http.StatusNoContent)
	assert.Empty(t, b.output("ls"))
}

func (c caller) newAutoResumingBox() envdBox {
	made := c.e2b("POST", "/v2/sandboxes", `{"templateID":"base","autoPause":true,"autoResume":{"enabled":true}}`).is(http.StatusCreated)
	return envdBox{c.with(""), made.field("sandboxID"), made.field("envdAccessToken")}
}
