# shellcheck shell=bash
# Bash completion for rdmabrokerctl and rdmabrokerd. Commands, options and the kinds of their
# values are read from --help, and names from the daemon.

# The first column of the help's table under a heading that starts with $1.
_rdmabroker_terms() {
	sed -n "/^$1.*:\$/,/^\$/s/^  \\([a-z][^ ]*\\).*/\\1/p"
}

_rdmabroker_options() {
	sed -n 's/^  \(--[a-z-]*\).*/\1/p'
}

# What the help calls the value of the option $1; nothing if it takes none.
_rdmabroker_value_of() {
	[[ $1 =~ ^--[a-z-]+$ ]] && sed -n "s/^  $1 \\([^ ][^ ]*\\).*/\\1/p"
}

# Offers the lines of its input. A name may hold any character, so none is ever expanded.
_rdmabroker_offer() {
	local line typed=${cur#[\"\']} quoted
	while IFS= read -r line; do
		printf -v quoted %q "$line"
		[[ $line =~ ^[[:alnum:]_,.:-]+$ || $typed != "$cur" ]] && quoted=$line
		[[ $typed != "$cur" && $line == *[\"\'\$\`\\!]* ]] && continue
		[[ $quoted == "$typed"* ]] && COMPREPLY+=("$quoted")
	done
	__ltrim_colon_completions "$cur"
}

# Offers the choices on its input as the next item of a list with commas.
_rdmabroker_offer_item() {
	local item
	_rdmabroker_offer < <(while read -r item; do echo "${cur%"${cur##*,}"}$item"; done)
}

# The names in the listing $1, from the daemon and domain that the command line gives.
_rdmabrokerctl_names() {
	timeout 2 "$program" "${scope[@]}" "$1" --json 2>/dev/null |
		grep -oE '"name": ?"([^"\\]|\\["\\/])+"' | sed -E 's/^"name": ?"//; s/"$//; s/\\(.)/\1/g' |
		sort -u
}

_rdmabrokerctl_value() {
	case $1=$2 in
	--domain=* | *=DOMAIN) _rdmabroker_offer < <(_rdmabrokerctl_names domains) ;;
	--device=*) _rdmabroker_offer < <(_rdmabrokerctl_names devices) ;;
	*=DIR) _filedir -d ;;
	*=FILE) _filedir ;;
	*=FLAGS) _rdmabroker_offer_item < <(_rdmabroker_terms FLAGS <<<"$help" && echo none) ;;
	*=*\|*) _rdmabroker_offer <<<"${2//|/$'\n'}" ;;
	esac
}

# $1 counts from 0 after the command.
_rdmabrokerctl_operand() {
	local usage kind
	read -ra usage <<<"${help%%--*}"
	kind=$(tr -d '[]' <<<"${usage[$1 + 3]}")
	case $command=$kind in
	create=*) ;;
	domain=create*) _rdmabroker_offer <<<"${kind//|/$'\n'}" ;;
	domain=NAME) [[ $prev == create ]] || _rdmabroker_offer < <(_rdmabrokerctl_names domains) ;;
	*=NAME* | *REGION*) _rdmabroker_offer < <(_rdmabrokerctl_names regions) ;;
	*=FILE) _filedir ;;
	*=DOMAIN) _rdmabroker_offer < <(_rdmabrokerctl_names domains) ;;
	*=CODE) _rdmabroker_offer < <("$program" explain | sed -n 's/^ *[0-9][0-9]* \([^ ]*\).*/\1/p') ;;
	esac
}

# Hands over to the completion of the program that `run` starts, which is the word $1.
_rdmabrokerctl_program() {
	local i=1
	while ((i < COMP_CWORD)) && [[ ${COMP_WORDS[i++]} != run ]]; do :; done
	while ((i < COMP_CWORD)) && [[ ${COMP_WORDS[i]} != "$1" ]]; do ((i++)); done
	_command_offset "$i"
}

_rdmabrokerctl() {
	local cur prev words cword split program=$1 help command='' operands=0 scope=() word value i
	_init_completion -s -n : || return
	help=$("$program" --help 2>/dev/null) || return

	for ((i = 1; i < cword; i++)); do
		word=${words[i]}
		case $word in
		--runtime-dir=* | --domain=*) scope+=("$word") ;;
		--runtime-dir | --domain) ((++i < cword)) && scope+=("$word" "${words[i]}") ;;
		-o) ((i++)) ;;
		-?*) [[ $(_rdmabroker_value_of "$word" <<<"$help") ]] && ((i++)) ;;
		*)
			if [[ $command == run ]]; then
				_rdmabrokerctl_program "$word"
				return 0
			elif [[ $command ]]; then
				((operands++))
			elif [[ $word != help ]]; then
				command=$word
				help=$("$program" "$command" --help 2>/dev/null) || return
			fi
			;;
		esac
	done

	value=$(_rdmabroker_value_of "$prev" <<<"$help")
	if [[ $value || $split == true ]]; then
		_rdmabrokerctl_value "$prev" "$value"
	elif [[ $cur == -* ]]; then
		_rdmabroker_offer < <(_rdmabroker_options <<<"$help")
	elif [[ $command == run ]]; then
		_rdmabrokerctl_program "$cur"
	elif [[ $command ]]; then
		_rdmabrokerctl_operand "$operands"
	else
		_rdmabroker_offer < <(_rdmabroker_terms '.*[Cc]ommands' <<<"$help")
	fi
	return 0
}

_rdmabrokerd() {
	# shellcheck disable=SC2034 # _init_completion sets them all
	local cur prev words cword split
	_init_completion -s || return
	case $prev in
	--config | --check-config) _filedir ;;
	--runtime-dir) _filedir -d ;;
	--datapath) _rdmabroker_offer <<<$'auto\ndirect\nrelay' ;;
	--device) _rdmabroker_offer < <(command ls /sys/class/infiniband 2>/dev/null; echo local) ;;
	*) _rdmabroker_offer < <("$1" --help 2>/dev/null | _rdmabroker_options) ;;
	esac
	return 0
}

complete -F _rdmabrokerctl rdmabrokerctl
complete -F _rdmabrokerd rdmabrokerd
