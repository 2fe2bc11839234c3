#!/usr/bin/env bash
# Runs clang-format, clang-tidy, ruff, mypy and shellcheck, and checks the whole layout with layers.sh.
#
# Usage: tests/lint.sh [FILE or FOLDER...]    (default: the whole project)
set -euo pipefail

paths=()
for path in "$@"; do paths+=("$(realpath -e "$path")"); done
cd "$(dirname "$0")/.."
readonly BUILD=build-lint
failed=()

# Prints the project's files under `paths` that match a pattern, new ones included.
files() {
    git ls-files --cached --others --exclude-standard --deduplicate -- "${paths[@]}" |
        grep -E "$1" | while read -r file; do [[ ! -f $file ]] || echo "$file"; done
}

# check PATTERN COMMAND...: runs the command on the files that match, if there are any.
check() {
    local matches
    mapfile -t matches < <(files "$1")
    ((${#matches[@]} == 0)) || "${@:2}" "${matches[@]}" || failed+=("$2")
}

python_tool() {
    "$(tests/venv.sh)/$1" "${@:2}"
}

ruff() { python_tool ruff check --quiet "$@" && python_tool ruff format --quiet --diff "$@"; }
mypy() { python_tool mypy --no-error-summary "$@"; }

tidy() {
    cmake -B "$BUILD" -G Ninja -DCHARGEONCE_TESTS=ON >/dev/null &&
        printf '%s\n' "$@" | xargs -n 4 -P "$(nproc)" clang-tidy --quiet -p "$BUILD" 2>&1 |
        sed -E '/^[0-9]+ warnings? generated/d'
}

check '\.[ch]$' clang-format --dry-run -Werror
tests/layers.sh || failed+=(layers)
check '\.py$' ruff
check '^(perf|deploy)/.*\.py$' mypy
check '\.(sh|bash)$|^\.ci/run$' shellcheck --external-sources
check '\.c$' tidy

if ((${#failed[@]})); then
    echo "lint failed: ${failed[*]}" >&2
    exit 1
fi
echo "lint passed"
