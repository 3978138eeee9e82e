// Package deploy tests deploy/kustomize on the test cluster, following docs/deploy.md and
// docs/security.md. Its tests need the build tag "cluster".
package deploy
