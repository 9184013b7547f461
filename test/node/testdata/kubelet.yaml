apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
# It then runs although it cannot change the kernel's settings.
featureGates: {KubeletInUserNamespace: true}
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
authentication: {x509: {clientCAFile: /run/node/certificate}, webhook: {enabled: false}, anonymous: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupDriver: cgroupfs
enforceNodeAllocatable: []
# The machine's disk and memory are shared, and how full they are must not decide a test.
evictionHard:
  memory.available: 0%
  nodefs.available: 0%
  nodefs.inodesFree: 0%
  imagefs.available: 0%
  imagefs.inodesFree: 0%
imageGCHighThresholdPercent: 100
failSwapOn: false
makeIPTablesUtilChains: false
volumePluginDir: /run/node/plugins
clusterDNS: [10.99.0.1]
clusterDomain: cluster.local
