package cluster

// The node is this same program started again, and so is the provisioner.
// Its main must hand these arguments to RunNode and RunProvisioner.
const (
	NodeCommand        = "node"
	ProvisionerCommand = "provisioner"

	self = "/proc/self/exe"
)

// A component is a process that the node keeps running.
type component struct {
	name  string
	after []string // API paths that must answer before it starts
	argv  []string
}

func components() []component {
	const extensions = "/apis/extensions.agents.x-k8s.io/v1beta1/"
	kubeconfig := "--kubeconfig=" + nodeKubeconfig
	api := []string{"/readyz"}
	node := []string{"/api/v1/nodes/" + nodeName}
	crds := []string{
		"/apis/agents.x-k8s.io/v1beta1/sandboxes",
		extensions + "sandboxclaims", extensions + "sandboxtemplates", extensions + "sandboxwarmpools",
	}
	return []component{
		{"etcd", nil, []string{
			"etcd", "--data-dir=/var/lib/etcd", "--logger=zap",
			"--unsafe-no-fsync", // the data never outlives the node
		}},
		{"containerd", nil, []string{"containerd", "--config=" + configDir + "/containerd.toml"}},
		{"kube-apiserver", nil, []string{
			"kube-apiserver", "--etcd-servers=http://127.0.0.1:2379",
			"--advertise-address=" + nodeIP, "--service-cluster-ip-range=" + serviceCIDR,
			"--tls-cert-file=" + certFile, "--tls-private-key-file=" + keyFile,
			"--client-ca-file=" + certFile, "--authorization-mode=RBAC",
			"--service-account-issuer=https://kubernetes.default.svc",
			"--service-account-key-file=" + certFile, "--service-account-signing-key-file=" + keyFile,
			"--kubelet-preferred-address-types=InternalIP", "--kubelet-certificate-authority=" + certFile,
			"--kubelet-client-certificate=" + certFile, "--kubelet-client-key=" + keyFile,
		}},
		// Its garbage collector would take half a minute to notice CRDs made later.
		{"kube-controller-manager", crds, []string{
			"kube-controller-manager", kubeconfig, "--leader-elect=false", "--secure-port=0",
			"--root-ca-file=" + certFile, "--service-account-private-key-file=" + keyFile,
			"--flex-volume-plugin-dir=/var/lib/volume-plugins",
			"--kube-api-qps=200", "--kube-api-burst=400",
		}},
		{"kube-scheduler", api, []string{
			"kube-scheduler", kubeconfig, "--leader-elect=false", "--secure-port=0",
			// It can hear that a claim is bound before its own cache has, and would then leave the pod for
			// five minutes: https://github.com/kubernetes/kubernetes/issues/93552. It looks every 30 s.
			"--pod-max-in-unschedulable-pods-duration=2s",
		}},
		{"kubelet", api, []string{"kubelet", kubeconfig, "--config=" + configDir + "/kubelet.yaml", "--node-ip=" + nodeIP}},
		{"kube-proxy", node, []string{
			"kube-proxy", kubeconfig, "--proxy-mode=nftables", "--cluster-cidr=" + podCIDR,
			"--conntrack-max-per-core=0", // that limit is the whole machine's
		}},
		{"kube-router", node, []string{
			"kube-router", kubeconfig, "--service-cluster-ip-range=" + serviceCIDR,
			"--run-firewall=true", "--run-router=false", "--run-service-proxy=false", "--enable-cni=false",
		}},
		{"agent-sandbox-controller", crds, []string{"agent-sandbox-controller", kubeconfig, "--extensions", "--leader-elect=false"}},
		{"provisioner", api, []string{self, ProvisionerCommand}},
	}
}
