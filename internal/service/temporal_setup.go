package service

import (
	"context"
	"errors"
	"fmt"
	"net"
	"regexp"
	"strings"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"

	"github.com/lullwake/lullwake/internal/ring"
)

// Missing is something that an operator must create in Temporal.
type Missing struct {
	// What is like "the namespace default".
	What string
	// Command is a line for a shell that creates it.
	Command string
}

func (m *Missing) Error() string { return "Temporal lacks " + m.What }

// CheckSetup returns a [*Missing] unless Temporal has the namespace and its search attributes.
// It changes nothing there.
func (t *Temporal) CheckSetup(ctx context.Context, temporal client.Client) error {
	ctx, cancel := context.WithTimeout(ctx, temporalCallTimeout)
	defer cancel()
	id, err := t.FindNamespace(ctx, temporal)
	if _, absent := errors.AsType[*serviceerror.NamespaceNotFound](err); absent {
		// Temporal remembers for a second that a namespace was absent, and waiting services keep asking.
		command := t.createNamespace() + " && sleep 2 && " + t.createAttributes(ring.Attributes())
		return &Missing{What: "the namespace " + t.Namespace, Command: command}
	} else if err != nil {
		return t.explain(err)
	}
	t.NamespaceID = id

	// Temporal Cloud refuses the operator API, which lists attributes. A query works everywhere.
	var absent []string
	for _, name := range ring.Attributes() {
		_, err := temporal.ListWorkflow(ctx, &workflowservice.ListWorkflowExecutionsRequest{
			Namespace: t.Namespace, PageSize: 1, Query: name + " = 'lullwake probe'",
		})
		if _, unknown := errors.AsType[*serviceerror.InvalidArgument](err); unknown {
			absent = append(absent, name)
		} else if err != nil {
			return t.explain(err)
		}
	}
	if absent == nil {
		return nil
	}
	what := "the Keyword search attribute "
	if len(absent) > 1 {
		what = "the Keyword search attributes "
	}
	return &Missing{What: what + strings.Join(absent, " and ") + " in the namespace " + t.Namespace, Command: t.createAttributes(absent)}
}

// FindNamespace returns the id that the namespace has now.
func (t *Temporal) FindNamespace(ctx context.Context, temporal client.Client) (id string, err error) {
	found, err := temporal.WorkflowService().DescribeNamespace(ctx, &workflowservice.DescribeNamespaceRequest{Namespace: t.Namespace})
	return found.GetNamespaceInfo().GetId(), err
}

func (t *Temporal) onCloud() bool {
	host, _, _ := net.SplitHostPort(t.Address)
	return strings.HasSuffix(host, ".tmprl.cloud") || strings.HasSuffix(host, ".api.temporal.io")
}

func (t *Temporal) createNamespace() string {
	if t.onCloud() {
		name, _, _ := strings.Cut(t.Namespace, ".") // Cloud appends the account.
		return "tcld namespace create --namespace " + ShellWord(name) + " --region REGION --auth-method api_key"
	}
	return "temporal operator namespace create" + t.cliFlags()
}

func (t *Temporal) createAttributes(names []string) string {
	command, each := "temporal operator search-attribute create"+t.cliFlags(), " --name %s --type Keyword"
	if t.onCloud() {
		command, each = "tcld namespace search-attributes add --namespace "+ShellWord(t.Namespace), " --search-attribute %s=Keyword"
	}
	for _, name := range names {
		command += fmt.Sprintf(each, name)
	}
	return command
}

// cliFlags has the temporal CLI connect as t does.
func (t *Temporal) cliFlags() string {
	var flags string
	for _, flag := range [][2]string{
		{"address", t.Address}, {"namespace", t.Namespace}, {"tls-server-name", t.serverName},
		{"tls-ca-path", t.tls.caFile}, {"tls-cert-path", t.tls.certFile}, {"tls-key-path", t.tls.keyFile},
	} {
		if flag[1] != "" {
			flags += " --" + flag[0] + " " + ShellWord(flag[1])
		}
	}
	if t.usesTLS() {
		flags += " --tls"
	}
	if t.apiKeyFile != "" {
		// No double quotes, which a JSON log would escape. A key has no spaces.
		flags += " --api-key $(cat " + ShellWord(t.apiKeyFile) + ")"
	}
	return flags
}

var plainWord = regexp.MustCompile(`^[\w./:@-]+$`)

// ShellWord quotes text for a command that a user is to paste.
func ShellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
