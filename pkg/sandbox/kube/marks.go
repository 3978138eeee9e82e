package kube

import (
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/lullwake/lullwake/pkg/sandbox"
	"github.com/lullwake/lullwake/pkg/sandbox/internal/naming"
)

// Labels are for selecting. By default agent-sandbox lets only this domain through to a pod.
const (
	installationLabel = "lullwake.sandbox.users.io/installation"
	tenantLabel       = "lullwake.sandbox.users.io/tenant"
	sessionLabel      = "lullwake.sandbox.users.io/session"
	claimLabel        = "lullwake.sandbox.users.io/claim"

	// A session's own labels have the first prefix, or the second if Kubernetes would not take the
	// name as it is. So no name can stand for another, or for one of those above.
	plainLabelPrefix    = "label.lullwake.sandbox.users.io/"
	digestedLabelPrefix = "digest.lullwake.sandbox.users.io/"

	// createdBy is the value of the one label that a claim hands on to its Sandbox.
	createdBy = "lullwake"
)

// Annotations hold the exact values, and they alone say whose an object is.
const (
	formatAnnotation       = "lullwake.dev/format"
	installationAnnotation = "lullwake.dev/installation"
	tenantAnnotation       = "lullwake.dev/tenant"
	sessionAnnotation      = "lullwake.dev/session"
	incarnationAnnotation  = "lullwake.dev/incarnation"
	// spareAnnotation is on what is or was a spare, and assignedAnnotation says when a claim ceased to be one.
	spareAnnotation    = "lullwake.dev/spare"
	assignedAnnotation = "lullwake.dev/assigned"
	// fenceAnnotation, on the Sandbox, holds the highest fence applied.
	fenceAnnotation = "lullwake.dev/fence"
	// modeSinceAnnotation, on the Sandbox, holds the generation of the last suspend or resume.
	modeSinceAnnotation = "lullwake.dev/mode-since"

	markFormat = 1
)

// installation names and marks the objects of one Lullwake.
type installation string

func (i installation) claimName(ref sandbox.Ref) string { return naming.Name(string(i), ref) }

func (i installation) selector() string { return installationLabel + "=" + labelValue(string(i)) }

// Selector returns the label selector for the claims and pods of an installation.
func Selector(name string) string { return installation(name).selector() }

func (i installation) labels(ref sandbox.Ref, sessions map[string]string) map[string]string {
	labels := map[string]string{
		installationLabel: labelValue(string(i)),
		tenantLabel:       labelValue(ref.Tenant),
		claimLabel:        i.claimName(ref),
	}
	if !ref.IsSpare() {
		labels[sessionLabel] = labelValue(ref.Session)
	}
	for name, value := range sessions {
		key := plainLabelPrefix + name
		if len(validation.IsQualifiedName(key)) > 0 {
			key = digestedLabelPrefix + naming.Digested(name, name)
		}
		labels[key] = labelValue(value)
	}
	return labels
}

func isSessionLabel(key string) bool {
	return strings.HasPrefix(key, plainLabelPrefix) || strings.HasPrefix(key, digestedLabelPrefix)
}

func (i installation) mark(ref sandbox.Ref) map[string]string {
	notes := map[string]string{
		formatAnnotation:       strconv.Itoa(markFormat),
		installationAnnotation: string(i),
		tenantAnnotation:       ref.Tenant,
		sessionAnnotation:      ref.Session,
		incarnationAnnotation:  strconv.FormatUint(ref.Incarnation, 10),
	}
	if ref.Spare != "" {
		notes[spareAnnotation] = ref.Spare
	}
	return notes
}

// mark is what a claim's or pod's annotations say of its owner. It is zero if they say nothing.
type mark struct {
	format       int
	installation installation
	ref          sandbox.Ref
}

func markOf(object metav1.ObjectMeta) mark {
	notes := object.Annotations
	format, _ := strconv.Atoi(notes[formatAnnotation])
	incarnation, err := strconv.ParseUint(notes[incarnationAnnotation], 10, 64)
	if err != nil {
		return mark{format: format}
	}
	return mark{
		format:       format,
		installation: installation(notes[installationAnnotation]),
		ref: sandbox.Ref{
			Tenant:      notes[tenantAnnotation],
			Session:     notes[sessionAnnotation],
			Incarnation: incarnation,
			Namespace:   object.Namespace,
			Spare:       notes[spareAnnotation],
		},
	}
}

func (i installation) owns(m mark, ref sandbox.Ref) bool {
	return m == mark{format: markFormat, installation: i, ref: ref}
}

// shows reports whether a pod's mark is its claim's, or is about to be: a spare's is changed after.
func (m mark) shows(claims mark) bool {
	if m.ref.IsSpare() {
		claims.ref = claims.ref.AsSpare()
	}
	return m == claims
}

// labelValue returns text itself wherever Kubernetes allows it.
func labelValue(text string) string {
	if len(validation.IsValidLabelValue(text)) == 0 {
		return text
	}
	return naming.Digested(text, text)
}
