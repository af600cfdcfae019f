# Bash completion for keel(1). Commands and flags come from --help, and all else is a path.
# shellcheck shell=bash

_keel() {
	local keel=${1/#\~\//$HOME/} word=$2 command='' earlier choices

	COMPREPLY=()
	for earlier in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
		[[ $earlier != -- ]] || return 0
		[[ $command || $earlier == -* || $earlier == help ]] || command=$earlier
	done

	if [[ $word == -* && $command ]]; then
		choices=$("$keel" help "$command" 2>/dev/null |
			sed -En 's/^  (-.,|   ) (--[a-z-]+).*/\2/p')
	elif [[ $word == -* ]]; then
		choices='--help --version'
	elif [[ ! $command ]]; then
		choices=$("$keel" --help 2>/dev/null | sed -En '/^Commands:/,/^$/s/^  ([a-z]+).*/\1/p')
	else
		return 0
	fi
	mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

complete -o default -F _keel keel
