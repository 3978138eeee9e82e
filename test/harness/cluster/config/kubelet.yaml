apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://{{.ContainerdSocket}}
tlsCertFile: {{.CertFile}}
tlsPrivateKeyFile: {{.KeyFile}}
authentication:
  x509:
    clientCAFile: {{.CertFile}}
cgroupDriver: cgroupfs
cgroupRoot: /{{.Cgroup}}
failSwapOn: false
oomScoreAdj: 0
resolvConf: ""
clusterDNS: [{{.NodeIP}}]
clusterDomain: {{.Domain}}
volumePluginDir: /var/lib/volume-plugins
# An image that was collected could not be pulled again.
imageGCHighThresholdPercent: 100
# The default is a share of the disk, which a developer's may already exceed.
evictionHard:
  memory.available: 100Mi
