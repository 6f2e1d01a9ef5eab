# shellcheck shell=bash
# Chooses where scripts/tour runs.

# Prints "DEVICE ADDRESS" for the first active RDMA link whose interface has an IPv4 address.
usable_device() {
	local device interface address
	while read -r device interface; do
		address=$(ip -4 -brief address show dev "$interface" | awk '{ print $3 }')
		if [[ -n $address ]]; then
			echo "${device%/*} ${address%/*}"
			return
		fi
	done < <(rdma link show 2>/dev/null | sed -n 's/^link \(\S*\) .*state ACTIVE .*netdev \(\S*\).*/\1 \2/p')
}

# tour_in_guest [GUEST-OPTION...]
# shellcheck disable=SC2016 # for the guest's shell
tour_in_guest() {
	in_guest "$@" sh -c 'echo "The guest runs Linux $(uname -r)."
		exec "$0" "$(ls /sys/class/infiniband)" 192.0.2.1' "${top:?}/scripts/tour"
}

demo_here() {
	local device='' address=''
	read -r device address < <(usable_device) || true
	if [[ -n $device ]]; then
		echo "Using the RDMA device $device."
		natively plain "$top/scripts/tour" "$device" "$address"
	else
		echo "This machine has no active RDMA device with an IPv4 address."
		echo "Using the built-in device \"local\", which moves data in memory, on this host only."
		echo "./run demo --guest shows the same on Soft-RoCE."
		natively plain "$top/scripts/tour" local 127.0.0.1
	fi
}

command_demo() {
	local guest=false device='' kernel=''
	local -A titles=([rxe]=Soft-RoCE [siw]=soft-iWARP [mlx5]='a software model of a ConnectX')
	while (($#)); do
		case $1 in
		--guest) guest=true ;;
		--device=* | --kernel=*) set -- '' "${1%%=*}" "${1#*=}" "${@:2}" ;;
		--device | --kernel)
			[[ -n ${2-} ]] || die "$1 needs a value" 2
			printf -v "${1#--}" %s "$2" && shift
			;;
		-h | --help) command_help && exit ;;
		*) die "usage: ./run demo [--guest [--device KIND] [--kernel VERSION]]" 2 ;;
		esac
		shift
	done
	$guest || [[ -z $device$kernel ]] || die "--device and --kernel go with --guest" 2
	[[ -n ${titles[${device:=rxe}]-} ]] || die "--device is rxe, siw or mlx5" 2

	if $guest; then need_packages build guest; else need_packages build; fi
	echo "Building."
	build plain
	if $guest; then
		echo "Booting a QEMU guest with ${titles[$device]}."
		tour_in_guest --device "$device" ${kernel:+--kernel "$kernel"}
	else
		demo_here
	fi
}
