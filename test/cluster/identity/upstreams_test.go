package identity

import (
	"bytes"
	"io"
	"net/http"
	"net/http/cgi"
	"os/exec"
	"strings"
	"sync"
)

// accounts maps each secret that the upstreams accept to its owner.
type accounts struct{ sync.Map }

// modelAPI takes its secret as X-Api-Key. A streamed reply stops halfway until resume is closed.
func modelAPI(known *accounts, resume <-chan struct{}) http.Handler {
	api := http.NewServeMux()
	api.HandleFunc("/v1/endless", endless)
	api.HandleFunc("/v1/whoami", func(w http.ResponseWriter, r *http.Request) {
		owner, _ := known.Load(r.Header.Get("X-Api-Key"))
		says(owner.(string))(w, r)
	})
	api.HandleFunc("POST /v1/messages", func(w http.ResponseWriter, r *http.Request) {
		prompt, _ := io.ReadAll(r.Body)
		w.Header().Set("Content-Type", "text/event-stream")
		says("data: you said\n\n")(w, r)
		w.(http.Flusher).Flush()
		select {
		case <-resume:
			says("data: "+string(prompt)+"\n\n")(w, r)
		case <-r.Context().Done():
		}
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, ok := known.Load(r.Header.Get("X-Api-Key"))
		switch {
		case !strings.HasPrefix(r.URL.Path, "/v1/"):
			openSite().ServeHTTP(w, r)
		case ok:
			api.ServeHTTP(w, r)
		default:
			http.Error(w, "the model API knows no such key", http.StatusPaymentRequired)
		}
	})
}

// openSite needs no secret.
func openSite() http.Handler {
	pages := http.NewServeMux()
	pages.Handle("/", says("hello"))
	pages.HandleFunc("/endless", endless)
	return pages
}

// gitHost is git's own server for the repositories in dir. It takes its secret as a password.
func gitHost(known *accounts, dir string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		owner, ok := known.Load(password)
		if !ok {
			http.Error(w, "the git host knows no such password", http.StatusPaymentRequired)
			return
		}
		// Package cgi refuses a chunked body, which a large push has.
		body, _ := io.ReadAll(r.Body)
		r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
		git, _ := exec.LookPath("git")
		backend := cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{
			"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=" + owner.(string),
		}}
		backend.ServeHTTP(w, r)
	}
}
