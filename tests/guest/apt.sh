# shellcheck shell=bash disable=SC2154 # shares its variables with tests/guest/launch
# Downloads from a Debian release that this machine need not run. apt keeps its lists in a folder
# of ours, and uses the machine's mirrors, proxy and keys.

# mirror_of SUITE-REGEX prints the address from which this machine takes such a suite.
# shellcheck disable=SC2016 # apt expands these
mirror_of() {
	apt-get indextargets --no-release-info --format '$(RELEASE) $(COMPONENT) $(REPO_URI)' |
		awk -v suite="^($1)\$" '$1 ~ suite && $2 == "main" && !seen[$3]++ { print $3 }'
}

# sources_for SUITE prints a line for each of the machine's mirrors that may have the suite. Other
# vendors name their suites as Debian does; their lists fail the check of the signature.
sources_for() {
	local own mirror
	own="$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)|(old)*stable"
	if [[ $1 == *-security ]]; then own="($own)-security"; fi
	for mirror in $(mirror_of "$own"); do
		echo "deb [arch=$arch target=Packages signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $1 main"
	done
}

# open_suites FOLDER SUITE... fetches their lists, for private_apt.
open_suites() {
	local suite
	apt_state=$1
	mkdir -p "$apt_state/lists/partial" "$apt_state/parts"
	: >"$apt_state/status"
	for suite in "${@:2}"; do sources_for "$suite"; done >"$apt_state/sources.list"
	[[ -s $apt_state/sources.list ]] || die "apt's sources name no Debian mirror"
	# The machine's hooks would take this for an update of its own lists.
	cat >"$apt_state/apt.conf" <<-END
		#clear APT::Update;
		APT::Default-Release "";
		Dir::Etc { SourceList "$apt_state/sources.list"; SourceParts "$apt_state/parts"; };
		Dir::Etc { Preferences "$apt_state/status"; PreferencesParts "$apt_state/parts"; };
		Dir::State { Lists "$apt_state/lists"; status "$apt_state/status"; };
		Dir::Cache "$apt_state";
		Dir::Cache::pkgcache "pkgcache.bin";
	END
	private_apt get -qq update 2>"$apt_state/errors" || true
}

# private_apt get|cache ARGUMENT...
private_apt() {
	LC_ALL=C "apt-$1" -c "$apt_state/apt.conf" "${@:2}"
}

# dependencies PACKAGE REGEX prints those of its newest version's dependencies that match.
dependencies() {
	private_apt cache show "$1=$(newest_version "$1")" | sed -n 's/^Depends: //p' |
		tr ',|' '\n' | awk '{ print $1 }' | sort -u | grep -E "$2"
}

newest_version() {
	private_apt cache madison "$1" | awk 'NR == 1 { print $3 }'
}

# unpack_packages FOLDER PACKAGE... without installing them.
unpack_packages() {
	local file
	(cd "$apt_state" && private_apt get -qq download "${@:2}") 2>"$apt_state/errors" ||
		die "cannot download ${*:2}: $(<"$apt_state/errors")"
	for file in "$apt_state"/*.deb; do
		dpkg-deb -x "$file" "$1"
		rm "$file"
	done
}
