# shellcheck shell=bash
# Validates the manifests, and runs them on a real kubelet in a guest.

kubernetes_version=1.34

cluster_help() {
	cat <<-END
		Usage: ./run cluster [--validate | --image FILE]

		Builds the image, validates kubernetes/ against a kube-apiserver, and runs it on a node of
		Kubernetes $kubernetes_version in a guest. It needs micromamba, to get Kubernetes from conda-forge.

		  --validate     only validate, which needs no image or guest
		  --image FILE   use this archive of localhost/rdmabroker, and build none
	END
}

# Debian has no kubelet, and its containerd would start a server if installed.
fetch_kubernetes() (
	work=$(mktemp -d "$1.XXXXXX")
	trap 'rm -rf "$work"' EXIT
	quietly kubernetes micromamba create -y -p "$work/conda" --override-channels -c conda-forge \
		kubernetes-{server,client}="$kubernetes_version" etcd coredns
	quietly containerd env -C "$work" apt-get -qq download containerd
	dpkg-deb -x "$work"/containerd_*.deb "$work"
	mkdir -m 755 "$work/kept"
	cp "$work"/conda/bin/{coredns,etcd,kube{ctl,let,-apiserver,-controller-manager,-scheduler}} \
		"$work"/usr/bin/{containerd,containerd-shim-runc-v2,ctr} "$work/kept"
	mv -T "$work/kept" "$1" || [[ -d $1 ]]
)

# Sets kubernetes to the folder of its programs.
need_kubernetes() {
	kubernetes=${XDG_CACHE_HOME:-$HOME/.cache}/rdmabroker/kubernetes-$kubernetes_version
	[[ ! -d $kubernetes ]] || return 0
	command -v micromamba >/dev/null ||
		die "this needs micromamba on the PATH, to get Kubernetes from conda-forge"
	echo "Unpacking Kubernetes $kubernetes_version into $kubernetes"
	mkdir -p "${kubernetes%/*}"
	fetch_kubernetes "$kubernetes"
}

# pause_archive FILE writes the image whose one process holds a pod's namespaces.
pause_archive() (
	work=$(mktemp -d -t rdmabroker-pause.XXXXXX)
	trap 'rm -rf "$work"' EXIT
	tar -cf "$work/layer.tar" -C /bin busybox
	cat >"$work/config.json" <<-END
		{"os": "linux", "architecture": "$(dpkg --print-architecture)",
		 "config": {"User": "65535", "Entrypoint": ["/busybox", "sh", "-c", "trap exit TERM; sleep inf & wait"]},
		 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum <"$work/layer.tar" | cut -c-64)"]}}
	END
	echo '[{"Config": "config.json", "RepoTags": ["localhost/pause:test"], "Layers": ["layer.tar"]}]' \
		>"$work/manifest.json"
	tar -cf "$1" -C "$work" manifest.json config.json layer.tar
)

# run_cluster [IMAGE-ARCHIVE]. The node has nothing of rdmabroker but the image.
run_cluster() (
	folder=$(mktemp -d -t rdmabroker-cluster.XXXXXX)
	trap 'rm -rf "$folder"' EXIT
	if [[ -n $1 ]]; then cp "$1" "$folder/rdmabroker.tar"; else image_archive "$folder/rdmabroker.tar"; fi
	pause_archive "$folder/pause.tar"
	build plain

	options=(--link "$folder" --share "$folder" --cpus 1 --timeout 3600)
	in_guest "${options[@]}" --node 2 --memory 1G tests/cluster/peer "$folder" &
	status=0
	tests/guest/launch "${options[@]}" --node 1 --memory 5G --virtual-time \
		tests/cluster/check "$folder" "$kubernetes" || status=$?
	: >"$folder/node-ended"
	rm -rf "${logs:?}/cluster"
	if [[ -d $folder/logs ]]; then mv "$folder/logs" "$logs/cluster"; fi
	wait $! && exit "$status"
)

command_cluster() {
	local kubernetes image='' log=$logs/cluster.log status
	case $#:${1-} in
	0: | 1:--validate) ;;
	1:-h | 1:--help) cluster_help && exit ;;
	2:--image)
		[[ -f $2 ]] || die "$2 is not a file" 2
		image=$(realpath "$2")
		;;
	*) die "cluster takes --validate or --image FILE; see ./run cluster --help" 2 ;;
	esac
	if [[ ${1-} == --validate ]]; then need_packages api; else need_packages api build guest image node; fi
	need_kubernetes
	mkdir -p "$logs"
	cd "${top:?}" || exit
	# "||" would switch off "set -e" inside.
	set +e
	(
		set -e
		PATH=$kubernetes:$PATH tests/cluster/validate
		[[ ${1-} == --validate ]] || run_cluster "$image"
	) 2>&1 | tee "$log"
	status=$?
	set -e
	record_ending cluster "$status" "$log"
	echo "Finished in $SECONDS s."
	totals "$log"
}
