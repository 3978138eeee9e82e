//go:build interop

package sdks

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
)

type input = map[string]any

// A turn is what a model must have been told, and the tool that it then calls. With none, it answers.
type turn struct {
	told, tool string
	input      input
}

// scriptedModel serves Anthropic's API, and returns the variables that lead its libraries there.
func scriptedModel(t *testing.T, answer string, script []turn) []string {
	model := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request struct{ Messages []json.RawMessage }
		if !assert.NoError(t, json.NewDecoder(r.Body).Decode(&request)) {
			return
		}
		n := len(request.Messages) / 2
		assert.Regexp(t, script[n].told, string(request.Messages[2*n]))
		stop, block := "tool_use", input{"type": "tool_use", "id": fmt.Sprint("toolu_", n), "name": script[n].tool, "input": script[n].input}
		if script[n].tool == "" {
			stop, block = "end_turn", input{"type": "text", "text": answer}
		}
		w.Header().Set("Content-Type", "application/json")
		assert.NoError(t, json.NewEncoder(w).Encode(input{
			"type": "message", "role": "assistant", "stop_reason": stop, "content": []any{block}, "usage": input{"input_tokens": 1, "output_tokens": 1},
		}))
	}))
	t.Cleanup(model.Close)
	return []string{"ANTHROPIC_BASE_URL=" + model.URL, "ANTHROPIC_API_KEY=scripted", "no_proxy=127.0.0.1"}
}
