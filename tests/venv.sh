#!/usr/bin/env bash
# Prints the bin directory of a Python environment that holds tests/requirements.txt, making it
# under the user's cache directory on first use.
set -euo pipefail

requirements=$(dirname "$0")/requirements.txt
cache=${XDG_CACHE_HOME:-$HOME/.cache}/chargeonce
venv=$cache/venv-$(sha256sum <"$requirements" | cut -c 1-12)

mkdir -p "$cache"
exec 9>"$venv.lock"
flock 9
if [[ ! -f $venv/complete ]]; then
    python3 -m venv --clear "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check -r "$requirements" >&2
    touch "$venv/complete"
fi
echo "$venv/bin"
