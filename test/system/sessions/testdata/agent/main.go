// Agent is an HTTP harness for tests. It notes each start and turn in a file, and does as a
// turn's data says.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/exec"
)

func main() {
	note("starts", "start")
	log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Getenv("PORT"), http.HandlerFunc(takeTurn)))
}

func takeTurn(w http.ResponseWriter, r *http.Request) {
	var turn struct {
		ID   string
		Data struct {
			// Run is a shell line whose output is the answer's body.
			Run    string
			Status int
		}
	}
	if err := json.NewDecoder(r.Body).Decode(&turn); err != nil || r.Method != http.MethodPost {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	note("turns", turn.ID)
	cmd := exec.Command("sh", "-c", turn.Data.Run)
	cmd.Env, cmd.Stderr = append(os.Environ(), "TURN="+turn.ID), os.Stderr
	w.WriteHeader(turn.Data.Status)
	if turn.Data.Status == http.StatusAccepted {
		go cmd.Run()
		return
	}
	body, _ := cmd.Output()
	_, _ = w.Write(body)
}

func note(file, line string) {
	f, err := os.OpenFile(file, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		log.Fatal(err)
	}
	defer f.Close()
	fmt.Fprintln(f, line)
}
