package allowlist

import (
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestHostsHaveOneSpelling(t *testing.T) {
	for given, want := range map[string]string{
		"Example.COM.": "example.com", "bücher.test": "xn--bcher-kva.test", "XN--BCHER-KVA.test": "xn--bcher-kva.test",
		"ａ。test。": "a.test", "_dns.r3---x.test": "_dns.r3---x.test", "1.test": "1.test",
		"::FFFF:192.0.2.1": "192.0.2.1", "2001:DB8:0::1": "2001:db8::1",
	} {
		got, err := ParseHost(given)
		assert.NoError(t, err, given)
		assert.Equal(t, want, got)
	}
	for _, given := range []string{
		"", ".", "a..test", ".a.test", "a.test..", "a b.test", "a.test\n", "a\x00.test", "a/b.test", "a／b.test", "a@b.test", "*.test", "\xff.test",
		"127.1", "2130706433", "0x7f000001", "0177.0.0.1", "127.0.0.1.", "１２７.０.０.１", "fe80::1%eth0",
		strings.Repeat("a", 64) + ".test", strings.Repeat("a.", 127) + "a",
	} {
		got, err := ParseHost(given)
		assert.Error(t, err, "%q gave %q", given, got)
	}
}

func TestEntries(t *testing.T) {
	for text, c := range map[string]struct{ allowed, refused string }{
		"a.test":           {"a.test:80 A.test.:443", "a.test:22 x.a.test:80 xa.test:80 a.test.x:80"},
		"*.A.test.":        {"x.a.test:443 y.x.a.test:80", "a.test:443 xa.test:443 x.a.test:8443"},
		"a.test:8443":      {"a.test:8443", "a.test:443 a.test:80"},
		"a.test:10-12":     {"a.test:10 a.test:12", "a.test:9 a.test:13"},
		"a.test:*":         {"a.test:1 a.test:65535", "b.test:1"},
		"*":                {"a.test:443 b:80", "a.test:22 192.0.2.1:443 [2001:db8::1]:443"},
		"192.0.2.1:22":     {"192.0.2.1:22 [::ffff:192.0.2.1]:22", "192.0.2.10:22"},
		"[2001:db8::1]":    {"[2001:db8:0::1]:443", "[2001:db8::2]:443"},
		"[2001:db8::1]:22": {"[2001:db8::1]:22", "[2001:db8::1]:443"},
		"*.bücher.test":    {"a.xn--bcher-kva.test:80", "a.bucher.test:80"},
	} {
		entry, err := ParseEntry(text)
		require.NoError(t, err, text)
		for want, targets := range map[bool]string{true: c.allowed, false: c.refused} {
			for given := range strings.FieldsSeq(targets) {
				host, port, _ := net.SplitHostPort(given)
				target, err := ParseTarget(host, port)
				require.NoError(t, err)
				assert.Equal(t, want, List{entry}.Allows(target), "%s under %s", given, text)
			}
		}
	}
	for text, cause := range map[string]string{
		"": "not a name", ":80": "not a name", "*.": "not a name", "*a.test": "not a name", "a.*.test": "not a name", "*.192.0.2.1": "not a name",
		"https://a.test": "not a URL", "10.0.0.0/8": "range of addresses", "2001:db8::1": "needs brackets",
		"a.test:": "not a port", "a.test:0": "not a port", "a.test:65536": "not a port", "a.test:https": "not a port", "a.test:2-1": "wrong way round",
	} {
		_, err := ParseEntry(text)
		assert.ErrorContains(t, err, cause, text)
	}
}

func TestGuard(t *testing.T) {
	for kind, addresses := range map[string]string{
		"":                  "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 223.255.255.255 ::ffff:11.0.0.0 2600::1",
		"unspecified":       "0.0.0.0 0.1.2.3 :: ::ffff:0.0.0.0",
		"loopback":          "127.0.0.1 127.255.255.254 ::1 ::ffff:127.0.0.1",
		"link-local":        "169.254.169.254 ::ffff:169.254.169.254 fe80::1 fe80::1%eth0",
		"private":           "10.0.0.1 172.16.0.0 172.31.255.255 192.168.1.1 ::ffff:10.0.0.1 fd00:ec2::254 fec0::1 168.63.129.16",
		"carrier-grade NAT": "100.64.0.0 100.100.100.200 100.127.255.255",
		"multicast":         "224.0.0.1 239.255.255.255 ff02::1",
		"translated":        "64:ff9b::7f00:1 64:ff9b::b00:0 64:ff9b:1::1 2002:7f00:1:: 2001::1",
		"reserved":          "255.255.255.255 192.0.0.192 198.18.0.1 ::7f00:1 ::ffff:0:7f00:1 100::1 2001:db8::1",
	} {
		for address := range strings.FieldsSeq(addresses) {
			assert.Equal(t, kind, Ranges{}.Guard(netip.MustParseAddr(address)), address)
		}
	}
	assert.NotEmpty(t, Ranges{}.Guard(netip.Addr{}))

	listed := mustRanges("10.1.0.0/16", "64:ff9b::/96", "2002::/16")
	for address, kind := range map[string]string{
		"10.1.2.3": "", "::ffff:10.1.2.3": "", "10.2.0.0": "private", "127.0.0.1": "loopback",
		"64:ff9b::b00:0": "", "64:ff9b::a01:1": "", "64:ff9b::a9fe:a9fe": "link-local", "2002:b00::": "", "2002:7f00:1::": "loopback",
	} {
		assert.Equal(t, kind, listed.Guard(netip.MustParseAddr(address)), address)
	}
}

func TestParseRange(t *testing.T) {
	got, err := ParseRange("10.0.0.7")
	assert.NoError(t, err)
	assert.Equal(t, "10.0.0.7/32", got.String())
	for text, cause := range map[string]string{
		"a.test": "not an IP address", "10.0.0.0/33": "not an IP address", "10.0.0.7/8": "10.0.0.0/8", "::ffff:10.0.0.7": "as IPv4",
	} {
		_, err := ParseRange(text)
		assert.ErrorContains(t, err, cause)
	}
}
