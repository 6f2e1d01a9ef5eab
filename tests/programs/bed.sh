# shellcheck shell=bash
# What the scripts in this folder share. $RBK_TEST_DEVICE is local, or rxe0 in a guest.

device=${RBK_TEST_DEVICE:?} failed=0
work=$(mktemp -d -t rdmabroker-programs.XXXXXX)
chmod 1777 "$work"
cd "$work" || exit
export HOME=$work TMPDIR=$work RDMABROKER_DIR=$work/daemon

unprivileged=()
((EUID)) || unprivileged=(setpriv --reuid nobody --regid nogroup --clear-groups)

# await PID COMMAND... repeats the command until it works, while the process lives.
await() {
	until "${@:2}" >/dev/null 2>&1; do
		kill -0 "$1" 2>/dev/null || return
		sleep 0.05
	done
}

# Only root may open the device, so whatever works for the user has gone through the daemon.
start_daemon() {
	local user=("${unprivileged[@]}")
	if [[ $device != local ]]; then
		chmod 600 /dev/infiniband/*
		user=()
	fi
	"${user[@]}" rdmabrokerd --config /dev/null --device "$device" --runtime-dir "$RDMABROKER_DIR" \
		>daemon.log 2>&1 &
	daemon=$!
	await "$daemon" rdmabrokerctl status || { cat daemon.log && exit 1; }
	chmod a+rx "$RDMABROKER_DIR" && chmod a+rw "$RDMABROKER_DIR/broker.sock"
}

finish() {
	if [[ -n ${daemon-} ]]; then kill "$daemon" && wait "$daemon"; fi
	rm -rf "$work"
}
trap finish EXIT

# on stock|brokered COMMAND...
on() {
	if [[ $1 == stock ]]; then
		timeout -k 5 "${limit-120}" "${@:2}"
	else
		timeout -k 5 "${limit-120}" "${unprivileged[@]}" rdmabrokerctl run -- "${@:2}"
	fi
}

# check NAME COMMAND...
# shellcheck disable=SC2034 # the caller exits with it
check() {
	local start=$SECONDS lines
	lines=$(wc -l <daemon.log)
	if "${@:2}" >check.log 2>&1; then
		echo "ok $1 ($((SECONDS - start)) s)"
	else
		failed=1
		echo "FAIL $1 ($((SECONDS - start)) s)"
		{ tail -n 60 check.log && tail -n "+$((lines + 1))" daemon.log | tail -n 20; } | sed 's/^/    /'
	fi
}
