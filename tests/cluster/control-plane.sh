# shellcheck shell=bash
# Kubernetes' control plane, on loopback. It keeps its key, store and logs in the working folder.

export KUBECONFIG=$PWD/kubeconfig KUBECACHEDIR=$PWD/kubectl-cache
declare -A servers

# start PROGRAM [ARGUMENT...]
start() {
	"$@" >>"logs/$1.log" 2>&1 &
	servers[$1]=$!
}

# await COMMAND... repeats the command until it succeeds. It gives up if a server has ended.
await() {
	local name deadline=$((SECONDS + 900))
	until "$@" >logs/await.log 2>&1; do
		for name in "${!servers[@]}"; do
			kill -0 "${servers[$name]}" 2>/dev/null && continue
			echo "$name has ended: $(tail -n 5 "logs/$name.log")"
			return 1
		done
		if ((SECONDS > deadline)); then
			echo "gave up on: $*: $(<logs/await.log)"
			return 1
		fi
		sleep 2
	done
}

# Every server and client has this one identity, an administrator's.
make_key() {
	openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -keyout key.pem \
		-out certificate.pem -subj /O=system:masters/CN=test \
		-addext subjectAltName=IP:127.0.0.1 2>logs/openssl.log
}

# write_kubeconfig PORT
write_kubeconfig() {
	cat >kubeconfig <<-END
		apiVersion: v1
		kind: Config
		clusters: [{name: test, cluster: {server: "https://127.0.0.1:$1", certificate-authority: certificate.pem}}]
		users: [{name: test, user: {client-certificate: certificate.pem, client-key: key.pem}}]
		contexts: [{name: test, context: {cluster: test, user: test}}]
		current-context: test
	END
}

# api_has PORT PATH. curl starts much sooner than kubectl.
api_has() {
	curl -fsS --noproxy '*' --cacert certificate.pem --cert certificate.pem --key key.pem \
		"https://127.0.0.1:$1$2"
}

# start_api_server PORT. Caches and fair queueing only cost time with so few clients, and no
# controller is there to take the taint off a new node.
start_api_server() {
	write_kubeconfig "$1"
	start etcd --data-dir store --listen-client-urls unix://etcd:1 --advertise-client-urls unix://etcd:1 \
		--listen-peer-urls unix://etcd:2 --initial-advertise-peer-urls unix://etcd:2 \
		--initial-cluster default=unix://etcd:2 --heartbeat-interval 500 --election-timeout 2500 \
		--logger zap --log-level error
	await test -S etcd:1
	start kube-apiserver --etcd-servers unix://etcd:1 --bind-address 127.0.0.1 --secure-port "$1" \
		--advertise-address 192.0.2.1 --endpoint-reconciler-type none \
		--service-cluster-ip-range 203.0.113.0/24 --authorization-mode RBAC --allow-privileged \
		--tls-cert-file certificate.pem --tls-private-key-file key.pem --client-ca-file certificate.pem \
		--kubelet-client-certificate certificate.pem --kubelet-client-key key.pem \
		--service-account-key-file certificate.pem --service-account-signing-key-file key.pem \
		--service-account-issuer https://kubernetes.default.svc \
		--watch-cache=false --enable-priority-and-fairness=false --profiling=false \
		--etcd-count-metric-poll-period 0 --etcd-healthcheck-timeout 1m --etcd-readycheck-timeout 1m \
		--disable-admission-plugins TaintNodesByCondition
	await api_has "$1" /readyz
}

start_controllers() {
	local options=(--kubeconfig kubeconfig --leader-elect=false --secure-port 0)
	start kube-controller-manager "${options[@]}" --root-ca-file certificate.pem --controllers \
		daemonset,deployment,replicaset,statefulset,job,endpointslice,serviceaccount,root-ca-cert-publisher,persistentvolume-binder,pvc-protection,pv-protection
	start kube-scheduler "${options[@]}"
}
