# shellcheck shell=bash
# Checks of the source. Each prints a result line, as a test does.

# check NAME COMMAND...
check() {
	local output
	if output=$("${@:2}" 2>&1); then
		echo "ok $1"
	else
		printf 'FAIL %s\n    %s\n' "$1" "${output//$'\n'/$'\n'    }"
		return 1
	fi
}

# Works without git, as in an unpacked release.
all_sources() {
	find run .ci scripts proto lib daemon keeper client slurm tests \( -name build -o -name '.mypy_cache' \) -prune \
		-o -type f ! -name '*~' ! -name '*.pyc' -print | sort
}

# Prints c, kernel, extension, header, shell, typed, python or nothing.
language_of() {
	local first=''
	case $1 in
	tests/mlx5-model/*.c) echo kernel ;;
	client/python/*.c) echo extension ;;
	client/python/rdmabroker/*.py | *.pyi | client/python/examples/*.py) echo typed ;;
	*.c) echo c ;;
	*.h) echo header ;;
	*.sh | *.bash) echo shell ;;
	*.py) echo python ;;
	*)
		read -r first <"$1" || true
		case $first in
		'#!'*sh) echo shell ;;
		'#!'*python*) echo python ;;
		esac
		;;
	esac
}

# check_files NAME LANGUAGES COMMAND... gives the command those of $sources in the languages.
check_files() {
	local file files=()
	for file in "${sources[@]}"; do
		if [[ $(language_of "$file") =~ ^($2)$ ]]; then files+=("$file"); fi
	done
	((${#files[@]} == 0)) || check "lint/$1" "${@:3}" "${files[@]}"
}

# run_clang_tidy FOLDER FILE..., where the folder has a compile_flags.txt.
run_clang_tidy() {
	printf '%s\n' "${@:2}" | xargs -d '\n' -n 4 -P "$(nproc)" clang-tidy --quiet -p "$1" 2>&1 |
		sed '/^[0-9]* warnings\? generated\.$/d'
}

# Reads the files against the headers of the guests' default kernel.
run_clang_tidy_on_module() {
	local own common arch
	own=$(tests/guest/launch --headers) || return
	common=${own%-*}-common arch=$(ls "$own/arch")
	mkdir -p "${builds:?}/module"
	printf '%s\n' -std=gnu11 -nostdinc -w -D__KERNEL__ -DMODULE -DKBUILD_MODNAME='"model"' \
		-DCC_USING_FENTRY "-include$common/include/linux/"{kconfig,compiler_types}.h \
		-isystem{"$common/arch/$arch/include","$own/arch/$arch/include/generated"}{,/uapi} \
		-isystem{"$common/include"{,/uapi},"$own/include"{,/generated/uapi}} \
		>"$builds/module/compile_flags.txt"
	run_clang_tidy "$builds/module" "$@"
}

# Its build has the warnings as errors.
check_extension() {
	build_python
	mkdir -p "${builds:?}/extension"
	printf '%s\n' -std=gnu11 "-I${top:?}/lib" "-I$top/proto/include" "-isystem$(python_include)" \
		>"$builds/extension/compile_flags.txt"
	run_clang_tidy "$builds/extension" "$@"
}

run_mypy() {
	MYPYPATH=client/python /usr/bin/python3 -m mypy --strict --cache-dir "${builds:?}/mypy" "$@"
}

# lint [FILE...]
lint() {
	local sources=("$@") status=0
	cd "${top:?}" || exit
	if (($# == 0)); then
		mapfile -t sources < <(all_sources)
		check lint/docs scripts/check-docs || status=1
		build plain
		check lint/layout tests/layout/check "${builds:?}/plain" || status=1
	fi
	# Versions lay code out differently, and Debian 12 and 13 both have this one.
	check_files clang-format 'c|kernel|extension|header' clang-format-19 --dry-run -Werror || status=1
	check_files shellcheck shell shellcheck -x || status=1
	check_files pyflakes 'typed|python' /usr/bin/python3 -m pyflakes || status=1
	check_files mypy typed run_mypy || status=1
	build plain compile_flags.txt
	check_files clang-tidy c run_clang_tidy "${builds:?}/plain" || status=1
	check_files python-extension extension check_extension || status=1
	check_files clang-tidy-model kernel run_clang_tidy_on_module || status=1
	return "$status"
}

command_lint() {
	local file files=()
	for file; do
		[[ -f $file ]] || die "$file is not a file" 2
		files+=("$(realpath --relative-to="$top" "$file")")
	done
	need_packages build lint python
	lint "${files[@]}"
}
