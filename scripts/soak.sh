# shellcheck shell=bash
# The long form of tests/soak/.

soak_help() {
	cat <<-END
		Usage: ./run soak [--guest] [--device rxe|siw|mlx5] [--clients N] [--seconds N]

		Clients work, check their data and are killed at random, in rounds of a minute. The
		default is 600 seconds, with 1000 clients on the local device, or 100 on Soft-RoCE in a
		guest. --device gives the guest another device, and RBK_TEST_DATAPATH=relay chooses the relay.
	END
}

command_soak() (
	local guest=false device=rxe clients='' seconds=600 status=0
	while (($#)); do
		case $1 in
		--clients=* | --device=* | --seconds=*) set -- '' "${1%%=*}" "${1#*=}" "${@:2}" ;;
		--clients | --seconds)
			[[ ${2-} =~ ^[1-9][0-9]{0,5}$ ]] || die "$1 needs a number" 2
			printf -v "${1#--}" %s "$2" && shift
			;;
		--device)
			[[ ${2-} ]] || die "$1 needs rxe, siw or mlx5" 2
			guest=true device=$2 && shift
			;;
		--guest) guest=true ;;
		-h | --help) soak_help && exit ;;
		*) die "unknown option $1; see ./run soak --help" 2 ;;
		esac
		shift
	done
	need_packages build tests
	if $guest; then need_packages guest; fi
	build plain

	scratch=$(mktemp -d -t rdmabroker-soak.XXXXXX)
	trap 'rm -rf "$scratch"' EXIT
	touch "$scratch/report"
	export RBK_TEST_SOAK_SECONDS=$seconds RBK_TEST_SOAK_REPORT=$scratch/report
	if $guest; then
		RBK_TEST_SOAK_CLIENTS=${clients:-100} in_guest --device "$device" --share "$scratch" \
			--timeout $((3 * seconds + 300)) integration-tests 'soak/*' &
	else
		RBK_TEST_SOAK_CLIENTS=${clients:-1000} RBK_TEST_DEVICE=local \
			natively plain integration-tests 'soak/*' &
	fi
	tail --pid=$! -f "$scratch/report"
	wait $! || status=$?
	exit "$status"
)
