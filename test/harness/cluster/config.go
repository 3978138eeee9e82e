package cluster

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"embed"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"text/template"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/keyutil"
)

//go:embed config
var configTemplates embed.FS

// writeConfig writes what the components read, and a kubeconfig that reaches
// the API server at hostAddress.
func writeConfig(hostAddress string) error {
	templates, err := template.ParseFS(configTemplates, "config/*")
	if err != nil {
		return err
	}
	values := map[string]string{
		"Bridge": bridge, "NodeIP": nodeIP, "PodCIDR": podCIDR, "Cgroup": cgroupName, "Domain": clusterDomain,
		"ConfigDir": configDir, "CertFile": certFile, "KeyFile": keyFile,
		"ContainerdSocket": containerdSocket, "PauseImage": WorkloadImage,
		"CNIDir": toolbox(toolsDir).path(systemBundle, "usr/lib/cni"),
	}
	for _, t := range templates.Templates() {
		var text bytes.Buffer
		if err := t.Option("missingkey=error").Execute(&text, values); err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(configDir, t.Name()), text.Bytes(), 0o600); err != nil {
			return err
		}
	}

	cert, key, err := newCredential()
	if err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(certFile, cert, 0o600),
		os.WriteFile(keyFile, key, 0o600),
		writeKubeconfig(nodeKubeconfig, apiAddress, cert, key),
		writeKubeconfig(hostKubeconfig, hostAddress, cert, key),
	)
}

// newCredential makes the cluster's only certificate, in PEM. It is the
// authority, the identity of both servers and the administrator's login, and
// its key signs service-account tokens.
func newCredential() (cert, key []byte, err error) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	spec := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "admin", Organization: []string{"system:masters"}},
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().AddDate(1, 0, 0),
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		DNSNames:              []string{"kubernetes.default.svc"},
		IPAddresses:           []net.IP{net.IPv4(127, 0, 0, 1), net.ParseIP(nodeIP), net.ParseIP(apiServiceIP)},
	}
	der, err := x509.CreateCertificate(rand.Reader, spec, spec, private.Public(), private)
	if err != nil {
		return nil, nil, err
	}
	key, err = keyutil.MarshalPrivateKeyToPEM(private)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), key, err
}

func writeKubeconfig(path, address string, cert, key []byte) error {
	const name = "lullwake-test"
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: "https://" + address, CertificateAuthorityData: cert}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {ClientCertificateData: cert, ClientKeyData: key}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}, path)
}
