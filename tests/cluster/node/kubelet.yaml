apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
address: 192.0.2.1
tlsCertFile: certificate.pem
tlsPrivateKeyFile: key.pem
authentication: {x509: {clientCAFile: certificate.pem}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
clusterDNS: [198.51.100.1]
clusterDomain: cluster.local
resolvConf: ""
makeIPTablesUtilChains: false
# The rest spares the emulated processor.
healthzPort: 0
localStorageCapacityIsolation: false
evictionHard: {memory.available: "0%"}
imageGCHighThresholdPercent: 100
nodeLeaseDurationSeconds: 600
nodeStatusUpdateFrequency: 1m
runtimeRequestTimeout: 10m
cpuCFSQuota: false
