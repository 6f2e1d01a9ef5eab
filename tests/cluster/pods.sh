# shellcheck shell=bash disable=SC2154 # $here and $shared are the caller's
# The tests that run on the node, in the order in which they run.

# shellcheck disable=SC2034 # for the caller
pod_tests=(daemonsets_become_ready daemon_has_one_capability example_finds_its_server_by_name
	each_pod_has_its_own_domain pods_have_no_privileges_or_devices pod_fetches_from_a_service
	metrics_name_the_pods regions_outlive_the_container regions_outlive_a_rolling_update
	regions_outlive_a_new_keeper second_guest_fetches_every_byte deleted_pod_leaves_nothing)

# No multiple of a page, a packet or a transfer chunk.
size=$((3 * 1024 * 1024 + 17))
port=7500

broker() { kubectl --namespace rdmabroker "$@"; }
example() { kubectl --namespace rdmabroker-example "$@"; }
in_pod() { example exec "$1" -- "${@:2}"; }
as_administrator() { broker exec daemonset/rdmabroker -- rdmabrokerctl "$@"; }
domain_of() { example get pod "$1" -o 'jsonpath=pod-{.metadata.uid}'; }
wait_for() { kubectl wait --timeout 10m --namespace "$1" --for "${@:2}"; }

# add_pod NAME COMMAND
add_pod() {
	sed "s/NAME/$1/; s/COMMAND/$2/" "$here/pod.yaml" | example create -f -
}

# What a peer has to know of the owner's region, and would have to learn again if it changed.
describe_region() {
	in_pod owner rdmabrokerctl regions --filter name=data --no-headings -o domain,addr,length,rkey,generation
}

is_served() {
	[[ $(rdma resource show cm_id) == *LISTEN*":$port "* ]]
}

is_registered() {
	[[ $(rdma resource show mr) == *"mrlen $size "* ]]
}

expect_same_data() {
	expect "$(<region)" describe_region
	in_pod owner rdmabrokerctl dump data | cmp - bytes
	expect hello in_pod other kv-client kv:7471 get greeting
}

restart_counts() {
	example get pods --selector '!job-name' -o 'jsonpath={..restartCount}'
}

# Neither server may need a new container to go on.
roll_daemon() {
	local old restarts
	old=$(pidof rdmabrokerd) restarts=$(restart_counts)
	broker rollout restart daemonset/rdmabroker
	broker rollout status --timeout 10m daemonset/rdmabroker
	[[ $(pidof rdmabrokerd) != "$old" ]]
	expect_same_data
	expect "$restarts" restart_counts
}

daemonsets_become_ready() {
	kubectl apply -k "$here/../../kubernetes/broker"
	wait_for rdmabroker 'jsonpath={.status.numberReady}=1' daemonset/rdmabroker{,-keeper,-metrics}
	expect '0 0 0' broker get pods -o 'jsonpath={..containerStatuses..restartCount}'
	expect '*rxe0*direct*' as_administrator devices
}

daemon_has_one_capability() {
	expect $'Uid:\t60800\t60800\t60800\t60800\nCapPrm:\t0000000000004000\nCapBnd:\t0000000000004000' \
		grep -E '^(Uid|CapPrm|CapBnd):' "/proc/$(pidof rdmabrokerd)/status"
}

example_finds_its_server_by_name() {
	kubectl apply -k "$here/../../kubernetes/example"
	wait_for rdmabroker-example condition=Complete job/kv-client
	expect hello example logs job/kv-client
}

each_pod_has_its_own_domain() {
	local owner other
	add_pod owner "rdmabrokerctl create data --size $size --access local-write,remote-read; exec rdmabrokerctl serve data --listen :$port"
	add_pod other 'exec sleep inf'
	wait_for rdmabroker-example condition=Ready pod/{owner,other}
	await is_served
	head -c "$size" /dev/urandom >bytes
	example exec --stdin owner -- rdmabrokerctl load data - <bytes
	describe_region >region
	in_pod other rdmabrokerctl create own --size 4K

	owner=$(domain_of owner) other=$(domain_of other)
	expect "$owner +(0x+([0-9a-f])|[0-9.]|[KM]|iB| )" cat region
	expect "own +( )$other" in_pod other rdmabrokerctl regions --no-headings -o name,domain
	refused no-such-region in_pod other rdmabrokerctl dump data
	refused no-such-region in_pod owner rdmabrokerctl dump own
	refused no-such-region in_pod other rdmabrokerctl dump data --owner "$owner"
	refused permission in_pod other rdmabrokerctl dump data --domain "$owner"
}

pods_have_no_privileges_or_devices() {
	local pod
	for pod in owner deployment/kv-server; do
		expect $'Uid:\t65534\t*\nCapBnd:\t0000000000000000\nNoNewPrivs:\t1\nSeccomp:\t2' \
			in_pod "$pod" grep -E '^(Uid|CapBnd|NoNewPrivs|Seccomp):' /proc/self/status
		expect /run/rdmabroker/broker.sock in_pod "$pod" \
			find /dev /run/rdmabroker -path '*infiniband*' -o -type b -o -type s
	done
}

pod_fetches_from_a_service() {
	in_pod other rdmabrokerctl get "nodes.rdmabroker:$port" - | cmp - bytes
}

metrics_name_the_pods() {
	local address
	address=$(broker get pods --selector app.kubernetes.io/name=rdmabroker-metrics -o 'jsonpath={..podIP}')
	expect "*domain=\"$(domain_of owner)\"*" curl -fsS --noproxy '*' "http://$address:9877/metrics"
}

regions_outlive_the_container() {
	local server
	server=$(pidof kv-server)
	kill -KILL "$server" "$(pgrep --full '^rdmabrokerctl serve')"
	wait_for rdmabroker-example 'jsonpath={.status.containerStatuses[0].restartCount}=1' \
		pods --selector '!job-name' --field-selector metadata.name!=other
	await is_served
	await expect 'recovered the store after a crash*listening*' example logs deployment/kv-server
	expect_same_data
}

regions_outlive_a_rolling_update() {
	roll_daemon
}

# The second keeper has only what the daemon gave it.
regions_outlive_a_new_keeper() {
	broker delete pod --selector app.kubernetes.io/name=rdmabroker-keeper
	await has_keeper
	roll_daemon
}

has_keeper() {
	expect '*"keeper_pid": [1-9]*' as_administrator status --json
}

second_guest_fetches_every_byte() {
	echo "192.0.2.1:$port" >"$shared/endpoint"
	await test -e "$shared/peer-ended"
	cmp bytes "$shared/fetched"
}

deleted_pod_leaves_nothing() {
	local owner
	owner=$(domain_of owner)
	expect "$owner" as_administrator domains --filter "name=$owner" --no-headings -o name
	is_registered
	example delete pod owner
	await expect '' as_administrator domains --filter "name=$owner" --no-headings -o name
	expect $'kv\nown' as_administrator regions --no-headings -o name
	await refused '' is_registered
}
