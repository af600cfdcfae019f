# Bash completion for keel(1): commands and long flags. Bash completes all else as a path.
# `make docs` writes the generated blocks from the tables in src/cli.
# shellcheck shell=bash

_keel() {
	local word=$2 command='' earlier flags=() choices choice
	# BEGIN GENERATED: command-list
	local commands=(sync apply patch cp mv rm mkdir ln chmod chown touch recover inspect ls
		cat stat info export convert create resize mount umount boot)

	# END GENERATED

	COMPREPLY=()
	for earlier in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
		[[ $earlier != -- ]] || return 0
		[[ $command || $earlier == -* || $earlier == help ]] || command=$earlier
	done

	case $command in
	'')
		flags=(--help --version) ;;

	# BEGIN GENERATED: other-commands
	sync)
		flags=(--delete --exclude --include --exclude-from --include-from --layer
			--quick --force --keep-dirs --copy-labels --keep-dirlinks --owner
			--strict --unprivileged --no-space-check --dry-run --allow-untested-fs
			--lock-timeout --literal --no-glob --format --dest-format --grow
			--no-erase --sha256 --strip-components --platform --jobs --audit
			--no-sandbox --server-timeout --max-entries --max-depth --max-spool
			--json --quiet --verbose --help --version) ;;

	apply)
		flags=(--directory --any-source --max-input --dry-run --allow-untested-fs
			--lock-timeout --literal --no-glob --format --grow --no-erase --sha256
			--jobs --audit --no-sandbox --server-timeout --max-entries --max-depth
			--json --quiet --verbose --help --version) ;;

	patch)
		flags=(--directory --strip --reverse --check --fuzz --recount --max-input
			--dry-run --allow-untested-fs --lock-timeout --literal --no-glob
			--format --grow --no-erase --sha256 --jobs --audit --no-sandbox
			--server-timeout --max-entries --max-depth --json --quiet --verbose
			--help --version) ;;

	cp)
		flags=(--recursive --preserve --archive --no-dereference --dereference-args
			--append --mode --owner --target-directory --no-target-directory
			--no-clobber --force --keep-dirs --copy-labels --remove-destination
			--keep-dirlinks --strict --no-space-check --dry-run --allow-untested-fs
			--lock-timeout --literal --no-glob --format --dest-format --grow
			--no-erase --sha256 --strip-components --platform --jobs --audit
			--no-sandbox --server-timeout --max-entries --max-depth --max-spool
			--json --quiet --verbose --help --version) ;;

	mv)
		flags=(--target-directory --no-target-directory --no-clobber --force --dry-run
			--allow-untested-fs --lock-timeout --literal --no-glob --format --grow
			--no-erase --jobs --audit --no-sandbox --server-timeout --max-entries
			--max-depth --json --quiet --verbose --help --version) ;;

	rm)
		flags=(--recursive --dir --force --dry-run --allow-untested-fs --lock-timeout
			--literal --no-glob --format --grow --no-erase --jobs --audit
			--no-sandbox --server-timeout --max-entries --max-depth --json --quiet
			--verbose --help --version) ;;

	mkdir)
		flags=(--parents --mode --owner --dry-run --allow-untested-fs --lock-timeout
			--literal --no-glob --format --grow --no-erase --jobs --audit
			--no-sandbox --server-timeout --max-entries --max-depth --json --quiet
			--verbose --help --version) ;;

	ln)
		flags=(--symbolic --force --no-dereference --relative --logical --physical
			--target-directory --no-target-directory --dry-run --allow-untested-fs
			--lock-timeout --literal --no-glob --format --grow --no-erase --jobs
			--audit --no-sandbox --server-timeout --max-entries --max-depth --json
			--quiet --verbose --help --version) ;;

	chmod)
		flags=(--recursive --no-dereference --reference --changes --silent --dry-run
			--allow-untested-fs --lock-timeout --literal --no-glob --format --grow
			--no-erase --jobs --audit --no-sandbox --server-timeout --max-entries
			--max-depth --json --quiet --verbose --help --version) ;;

	chown)
		flags=(--recursive --no-dereference --dereference --reference --changes
			--silent --dry-run --allow-untested-fs --lock-timeout --literal
			--no-glob --format --grow --no-erase --jobs --audit --no-sandbox
			--server-timeout --max-entries --max-depth --json --quiet --verbose
			--help --version) ;;

	touch)
		flags=(--no-create --date --stamp --reference --no-dereference --mtime --atime
			--force --dry-run --allow-untested-fs --lock-timeout --literal --no-glob
			--format --grow --no-erase --jobs --audit --no-sandbox --server-timeout
			--max-entries --max-depth --json --quiet --verbose --help --version) ;;

	recover)
		flags=(--force --dry-run --allow-untested-fs --lock-timeout --literal --no-glob
			--format --no-erase --jobs --audit --no-sandbox --server-timeout --json
			--quiet --verbose --help --version) ;;

	inspect)
		flags=(--allow-untested-fs --lock-timeout --literal --no-glob --format --jobs
			--audit --no-sandbox --server-timeout --json --quiet --verbose --help
			--version) ;;

	ls)
		flags=(--long --recursive --all --zero --lock-timeout --literal --no-glob
			--format --sha256 --strip-components --platform --jobs --audit
			--no-sandbox --server-timeout --max-entries --max-depth --max-spool
			--json --quiet --verbose --help --version) ;;

	cat)
		flags=(--lock-timeout --literal --no-glob --format --sha256 --strip-components
			--platform --jobs --audit --no-sandbox --server-timeout --max-entries
			--max-depth --max-spool --json --quiet --verbose --help --version) ;;

	stat)
		flags=(--dereference --lock-timeout --literal --no-glob --format --sha256
			--strip-components --platform --jobs --audit --no-sandbox
			--server-timeout --max-entries --max-depth --max-spool --json --quiet
			--verbose --help --version) ;;

	info)
		flags=(--scan --lock-timeout --literal --no-glob --format --sha256
			--strip-components --platform --jobs --audit --no-sandbox
			--server-timeout --max-entries --max-depth --max-spool --json --quiet
			--verbose --help --version) ;;

	export)
		flags=(--output --type --owner --exclude --include --exclude-from
			--include-from --dry-run --lock-timeout --literal --no-glob --format
			--sha256 --strip-components --platform --jobs --audit --no-sandbox
			--server-timeout --max-entries --max-depth --max-spool --json --quiet
			--verbose --help --version) ;;

	convert)
		flags=(--type --dry-run --lock-timeout --literal --no-glob --format --sha256
			--jobs --audit --no-sandbox --server-timeout --max-spool --json --quiet
			--verbose --help --version) ;;

	create)
		flags=(--from --type --size --free --label --uuid --owner --table --part
			--exclude --include --exclude-from --include-from --strict
			--no-space-check --force --dry-run --lock-timeout --literal --no-glob
			--format --dest-format --no-erase --sha256 --strip-components --platform
			--jobs --audit --no-sandbox --server-timeout --max-entries --max-depth
			--max-spool --json --quiet --verbose --help --version) ;;

	resize)
		flags=(--dry-run --lock-timeout --literal --no-glob --format --no-erase --jobs
			--audit --no-sandbox --server-timeout --json --quiet --verbose --help
			--version) ;;

	mount)
		flags=(--rw --overlay --data --save-layer --foreground --options --lock-timeout
			--literal --no-glob --format --dest-format --no-erase --sha256
			--strip-components --platform --jobs --audit --no-sandbox
			--server-timeout --max-entries --max-depth --max-spool --json --quiet
			--verbose --help --version) ;;

	umount)
		flags=(--lock-timeout --json --quiet --verbose --help --version) ;;

	boot)
		flags=(--root --data --disk --read-only --accel --memory --kernel
			--server-timeout --format --no-sandbox --dry-run --lock-timeout --json
			--quiet --verbose --help --version) ;;

	# END GENERATED
	esac

	if [[ $word == -* ]]; then
		choices=("${flags[@]}")
	elif [[ ! $command ]]; then
		choices=("${commands[@]}")
	else
		return 0
	fi
	for choice in "${choices[@]}"; do
		[[ $choice != "$word"* ]] || COMPREPLY+=("$choice")
	done
}

complete -o default -F _keel keel
