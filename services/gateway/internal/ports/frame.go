package ports

import (
	"net/http"
	"slices"
	"strings"
)

// fitFrame makes an app's answer work in a frame of another site. The gateway has judged who may
// frame the app and send it requests, which is what the app's own rules are there for.
func fitFrame(header http.Header) {
	header.Del("X-Frame-Options")
	for i, list := range header["Content-Security-Policy"] {
		policies := strings.Split(list, ",")
		for j, policy := range policies {
			policies[j] = strings.Join(without(strings.Split(policy, ";"), "frame-ancestors"), ";")
		}
		header["Content-Security-Policy"][i] = strings.Join(policies, ",")
	}
	for i, cookie := range header["Set-Cookie"] {
		parts := strings.Split(cookie, ";")
		attributes := without(parts[1:], "SameSite", "Secure", "Partitioned")
		header["Set-Cookie"][i] = strings.Join(parts[:1+len(attributes)], ";") + "; SameSite=None; Secure; Partitioned"
	}
}

// without deletes, in place, the attributes of a cookie or the directives of a policy that have one of names.
func without(parts []string, names ...string) []string {
	return slices.DeleteFunc(parts, func(part string) bool {
		name := strings.TrimSpace(part)
		if end := strings.IndexAny(name, "= \t"); end >= 0 {
			name = name[:end]
		}
		return slices.ContainsFunc(names, func(unwanted string) bool { return strings.EqualFold(name, unwanted) })
	})
}
