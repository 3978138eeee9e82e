package connections

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A mistake is settings that a server refuses, and what the error must say.
type mistake struct {
	settings []string
	says     []string
}

func wrong(problem, flag string, settings ...string) mistake {
	return mistake{settings, []string{problem, flag}}
}

func natsTLS(server Certificates, more string) string {
	return fmt.Sprintf("tls { cert_file: %q, key_file: %q, %s }\n", server.Cert, server.Key, more)
}

func natsMutualTLS(server, client Certificates) string {
	return natsTLS(server, fmt.Sprintf("ca_file: %q, verify: true, timeout: 30", client.CA))
}

func TestEachWayIntoNATS(t *testing.T) {
	const refused = "refused the credentials"
	for name, prepare := range map[string]func(*site) (config string, mistakes []mistake){
		"password": func(s *site) (string, []mistake) {
			s.set("NATS_URL=nats://me:hunter1@" + s.natsAddress)
			seed, _ := s.NKey("user.nk")
			return "authorization { user: me, password: hunter1, timeout: 30 }", []mistake{
				wrong(refused, "--nats-url", "NATS_URL=nats://me:hunter2@"+s.natsAddress),
				wrong(refused, "--nats-nkey-file", "NATS_URL=nats://"+s.natsAddress, "NATS_NKEY_FILE="+seed),
				wrong("does not offer TLS", "--nats-ca-file", "NATS_CA_FILE="+s.Certificates("other").CA),
			}
		},
		"NKey": func(s *site) (string, []mistake) {
			seed, public := s.NKey("user.nk")
			other, _ := s.NKey("other.nk")
			s.set("NATS_NKEY_FILE=" + seed)
			return fmt.Sprintf("authorization { users: [{nkey: %s}], timeout: 30 }", public), []mistake{
				wrong(refused, "--nats-nkey-file", "NATS_NKEY_FILE="+other),
				wrong(refused, "--nats-nkey-file", "NATS_NKEY_FILE="),
			}
		},
		"credentials file over TLS": func(s *site) (string, []mistake) {
			operator, server := s.NewOperator(), s.Certificates("server", "127.0.0.1")
			s.set("NATS_CREDENTIALS="+operator.Credentials("user.creds"), "NATS_CA_FILE="+server.CA)
			return operator.Config + natsTLS(server, "timeout: 30"), []mistake{
				wrong(refused, "--nats-credentials", "NATS_CREDENTIALS="+s.NewOperator().Credentials("other.creds")),
				wrong("is not trusted", "--nats-ca-file", "NATS_CA_FILE="+s.Certificates("other").CA),
				wrong("is not trusted", "--nats-ca-file", "NATS_CA_FILE="),
			}
		},
		"client certificate": func(s *site) (string, []mistake) {
			server, client, other := s.Certificates("server", "127.0.0.1"), s.Certificates("client"), s.Certificates("other")
			s.set("NATS_CA_FILE="+server.CA, "NATS_CERT_FILE="+client.Cert, "NATS_KEY_FILE="+client.Key)
			return natsMutualTLS(server, client), []mistake{
				wrong("client certificate", "--nats-cert-file", "NATS_CERT_FILE="+other.Cert, "NATS_KEY_FILE="+other.Key),
				wrong("client certificate", "--nats-cert-file", "NATS_CERT_FILE=", "NATS_KEY_FILE="),
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			config, mistakes := prepare(s)
			s.startNATS(config)
			s.start(allServices...)
			s.requireGatewaySees(s.requireWorks())

			for i, m := range mistakes {
				assert.NotContains(t, s.requireStops(natsUsers[i%len(natsUsers)], m.settings, 1, m.says...), "hunter")
				output, err := s.command(m.settings, "ls").CombinedOutput()
				assert.Error(t, err)
				assert.NotContains(t, string(output), "hunter")
				for _, word := range m.says {
					assert.Contains(t, string(output), word, "the CLI with %s", m.settings)
				}
			}
		})
	}
}

func TestServicesComeBackToNATSWithRenewedFiles(t *testing.T) {
	s := newSite(t)
	issue := func() (config string) {
		operator, server, client := s.NewOperator(), s.Certificates("server", "127.0.0.1"), s.Certificates("client")
		s.set("NATS_CREDENTIALS="+operator.Credentials("user.creds"), "NATS_CA_FILE="+server.CA, "NATS_CERT_FILE="+client.Cert, "NATS_KEY_FILE="+client.Key)
		return operator.Config + natsMutualTLS(server, client)
	}
	server := s.startNATS(issue())
	services := s.start(natsUsers...)
	server.Stop()
	server = s.startNATS(natsTLS(s.Certificates("stranger", "127.0.0.1"), "timeout: 30"))
	for _, service := range services {
		assert.Contains(t, service.AwaitLog("cannot reconnect to NATS"), "--nats-ca-file")
	}
	server.Stop()
	s.startNATS(issue())
	for _, service := range services {
		service.AwaitLog("reconnected to NATS")
	}
}

func TestFilesOfTheWrongKindAreBadSettings(t *testing.T) {
	s := newSite(t)
	seed, _ := s.NKey("user.nk")
	credentials, a, b := s.NewOperator().Credentials("user.creds"), s.Certificates("a"), s.Certificates("b")
	secret, err := os.ReadFile(seed)
	require.NoError(t, err)
	for _, m := range []mistake{
		wrong("no user JWT", "--nats-credentials", "NATS_CREDENTIALS="+seed),
		wrong("no nkey seed", "--nats-nkey-file", "NATS_NKEY_FILE="+a.Key),
		wrong("give either", "--nats-nkey-file", "NATS_NKEY_FILE="+seed, "NATS_CREDENTIALS="+credentials),
		wrong("no PEM certificate", "--nats-ca-file", "NATS_CA_FILE="+seed),
		wrong("give both", "--nats-key-file", "NATS_CERT_FILE="+a.Cert),
		wrong("does not match", "--temporal-key-file", "TEMPORAL_CERT_FILE="+a.Cert, "TEMPORAL_KEY_FILE="+b.Key),
		wrong("no such file", "--temporal-ca-file", "TEMPORAL_CA_FILE="+s.Path("absent")),
		wrong("one key and nothing else", "--temporal-api-key-file", "TEMPORAL_API_KEY_FILE="+s.Write("empty", "\n")),
		wrong("one key and nothing else", "--temporal-api-key-file", "TEMPORAL_API_KEY_FILE="+credentials),
	} {
		assert.NotContains(t, s.requireStops("ingest", m.settings, 2, m.says...), strings.TrimSpace(string(secret)))
	}
}
