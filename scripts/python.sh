# shellcheck shell=bash
# The Python package: a copy that is built against the plain build, and its tests.

python_package=${builds:?}/plain/python

python_include() {
	/usr/bin/python3 -c 'import sysconfig; print(sysconfig.get_path("include"))'
}

# From a copy of the source, because pip builds in place.
install_python_package() (
	stage=$builds/plain/stage
	sources=("${top:?}"/client/python/{pyproject.toml,setup.py,native,rdmabroker})
	# Other stages may be using it, so only a change of its source replaces it.
	[[ -d $python_package/rdmabroker && -z $(find "${sources[@]}" "$top/lib/rdmabroker.h" \
		-type f ! -name '*.pyc' -newer "$python_package") ]] && exit
	copy=$(mktemp -d -t rdmabroker-python.XXXXXX)
	trap 'rm -rf "$copy"' EXIT
	cp -r "${sources[@]}" "$copy"
	rm -rf "$python_package"
	PKG_CONFIG_SYSROOT_DIR=$stage PKG_CONFIG_PATH=$stage$(library_folder)/pkgconfig \
		CFLAGS="-O2 -g1 -Wall -Wextra -Wconversion -Wshadow -Werror -isystem $(python_include)" \
		quietly build-python /usr/bin/python3 -m pip --isolated install --no-index \
		--no-build-isolation --target "$python_package" "$copy"
)

build_python() {
	build plain
	locked plain install_python_package || exit
}

python_suite=(env "PYTHONPATH=$python_package" tests/python/run)

python_on_local() {
	build_python
	RBK_TEST_DEVICE=local RBK_TEST_ONCE=1 natively plain "${python_suite[@]}" auto
}

python_in_guests() {
	local status=0
	build_python
	# Compiling is slow under emulation.
	/usr/bin/python3 -m compileall -q client/python/tests
	in_guest --cpus 1 "${python_suite[@]}" direct relay || status=1
	in_guest --cpus 1 --device siw "${python_suite[@]}" relay || status=1
	in_guest --cpus 1 --device mlx5 "${python_suite[@]}" direct && return "$status"
}
