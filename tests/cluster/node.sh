# shellcheck shell=bash disable=SC2154 # $here is the caller's
# Makes the guest a Kubernetes node. Its files are in the working folder, /run/cluster.

prepare_node() {
	echo node >/proc/sys/kernel/hostname
	printf '127.0.0.1 localhost\n192.0.2.1 node\n' >/etc/hosts
	mount --make-rshared /
	mount -t cgroup2 cgroup2 /sys/fs/cgroup
	# The root is an overlay, which cannot hold the upper layer of another.
	mkdir -p /var/lib/{containerd,kubelet} /var/log
	for folder in /var/lib/{containerd,kubelet} /var/log; do mount -t tmpfs tmpfs "$folder"; done
	ip link add pods type bridge
	ip address add 198.51.100.1/24 dev pods
	ip link set pods up
}

# start_containerd IMAGE-ARCHIVE...
start_containerd() {
	local archive
	start containerd --config "$here/node/containerd.toml"
	await test -S /run/containerd/containerd.sock
	for archive; do ctr --namespace k8s.io images import "$archive" >>logs/ctr.log; done
}

start_kubelet() {
	cp "$here"/node/{kubelet.yaml,pods.conflist} .
	start kubelet --config kubelet.yaml --kubeconfig kubeconfig --node-ip 192.0.2.1
	start coredns -conf "$here/node/Corefile"
}
