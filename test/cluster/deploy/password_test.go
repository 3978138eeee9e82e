//go:build cluster

package deploy

import (
	"net/url"
	"regexp"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"
)

// natsPassword comes after a second apply, which must have kept the password.
func (s site) natsPassword(t *testing.T) {
	address, err := url.Parse(s.NATSURL)
	require.NoError(t, err)
	for _, stranger := range []string{"", "lullwake:@", "lullwake:lullwake@"} {
		_, err := nats.Connect("nats://" + stranger + address.Host)
		require.ErrorIs(t, err, nats.ErrAuthorization)
	}

	documented := regexp.MustCompile(`(?m)^password=.*`).FindString(blocks(t, "deploy.md", "Dev")[0])
	printed, err := s.Pods.Command(t, "sh", "-ec", documented+`; printf %s "$password"`).Output()
	require.NoError(t, err)
	password, _ := address.User.Password()
	require.Equal(t, password, string(printed))
	require.Greater(t, len(password), 25)
}
