#!/bin/sh
# Run every linter, on the given files or else on all. Needs a configured build/.
set -eu
cd "$(dirname "$0")/.."

if [ $# -gt 0 ]; then
	files=$(printf '%s\n' "$@")
else
	files=$(git ls-files --cached --others --exclude-standard)
fi
status=0

# check PATTERN [XARGS-OPTION...] COMMAND...: run the command on the files that match.
check() {
	pattern=$1
	shift
	printf '%s\n' "$files" | grep -E "$pattern" | xargs -r "$@" || status=1
}

check '\.[ch]$' clang-format --dry-run --Werror
check '\.(ba)?sh$|^\.ci/run$' shellcheck
check '\.py$' flake8
files=$(printf '%s\n' "$files" | grep -Ev '(^|/)test_[^/]*\.py$') || true
# mypy refuses two modules named conftest in one run.
check '^tests/conftest\.py$' mypy
files=$(printf '%s\n' "$files" | grep -vx 'tests/conftest\.py') || true
check '\.py$' mypy
# Without carets, clang does not count the warnings that it hid in system headers.
check '\.c$' -n 4 -P "$(nproc)" clang-tidy -p build --quiet --extra-arg=-fno-caret-diagnostics

[ $status = 1 ] || echo "lint: clean"
exit $status
