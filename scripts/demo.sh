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

command_demo() {
	local device='' address=''
	case $* in
	'') read -r device address < <(usable_device) || true ;;
	--guest) ;;
	-h | --help) command_help && exit ;;
	*) die "usage: ./run demo [--guest]" 2 ;;
	esac

	if (($#)); then need_packages build guest; else need_packages build; fi
	echo "Building."
	build plain
	if (($#)); then
		echo "Booting a QEMU guest with Soft-RoCE."
		in_guest "${top:?}/scripts/tour" rxe0 192.0.2.1
	elif [[ -n $device ]]; then
		echo "Using the RDMA device $device."
		natively plain "$top/scripts/tour" "$device" "$address"
	else
		echo "This machine has no active RDMA device with an IPv4 address."
		echo "Using the built-in device \"local\", which moves data in memory, on this host only."
		echo "./run demo --guest shows the same on Soft-RoCE."
		natively plain "$top/scripts/tour" local 127.0.0.1
	fi
}
