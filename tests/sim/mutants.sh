#!/usr/bin/env bash
# Shows that the simulator can fail. Removes one safeguard at a time from a copy of the sources, and
# demands that a checker reports the broken promise. The copy has no INVARIANTs to get there first.
#
# Usage: tests/sim/mutants.sh
set -euo pipefail
cd "$(dirname "$0")/../.."

copy=$(mktemp -d)
readonly copy
trap 'rm -rf "$copy"' EXIT
caught=0
missed=0

# replace FILE OLD NEW: patches the copy. OLD must stand in the file exactly once.
replace() {
    local text
    text=$(<"$1")
    if [[ $text != *"$2"* || $text == *"$2"*"$2"* ]]; then
        echo "the patch of $1 no longer applies; it needs this exactly once: $2" >&2
        exit 1
    fi
    printf '%s\n' "${text/"$2"/"$3"}" >"$copy/$1"
}

storms() {
    ninja -C "$copy/build" --quiet sim-tests >&2 &&
        CHARGEONCE_TEST_SEEDS=$1 "$copy/build/sim-tests" --filter 'storms/*' 2>&1
}

# mutant NAME PROMISE FILE OLD NEW: PROMISE is a pattern of the checkers that must notice.
mutant() {
    local report
    replace "${@:3}"
    report=$(storms 1000 | grep -oE "$2 broken: .*" | sort | sed -n 1p) || true
    cp "$3" "$copy/$3"
    printf '%-24s %s\n' "$1" "${report:-NOT CAUGHT}"
    if [[ $report ]]; then caught=$((caught + 1)); else missed=$((missed + 1)); fi
}

cp -r CMakeLists.txt core batching io deploy docs perf tests README.md "$copy"
replace core/base/base.h 'invariant_broken(#condition, __FILE__, __LINE__)' '(void)0'
cmake -S "$copy" -B "$copy/build" -G Ninja -DCHARGEONCE_TESTS=ON -DCMAKE_BUILD_TYPE=Debug \
    -DCMAKE_C_FLAGS_DEBUG=-w >/dev/null
if ! report=$(storms 50); then
    printf '%s\nthe simulator fails without a mutant\n' "$report" >&2
    exit 1
fi

mutant 'no claim before send' P2 batching/claiming.c \
    'add_claims(pipeline, op, STAGE_CLAIM, room);' \
    'add_claims(pipeline, op, STAGE_CLAIM, room);
     pipeline->lanes[LANE_CLAIM].started_at_ms = pipeline->now_ms;
     claiming_claim_done(pipeline, op);
     op->count = 0;'

mutant 'a lost claim is sent' 'P[1-4]' batching/claiming.c \
    'else if (op_row(pipeline, slot->entry.command->id))' 'else if (true)'

# The ledger holds one half of the fence, and the worker the other.
mutant 'no fence in the ledger' 'P[134]' tests/sim/statements.c \
    'change->payment->row.version == change->row.version' 'true'

mutant 'no fence in the worker' 'P[1-4]' batching/claiming.c \
    'if (op_row(pipeline, slot->entry.command->id)) {' 'if (true) {'

mutant 'no sticky doubt' P4 batching/answers.c \
    $'if (reply->resent)\n        slot->doubt = true;' 'slot->doubt = reply->resent;'

mutant 'no key window' P1 batching/resolver.c \
    'pipeline->config.key_window_ms - row->key_age_ms' 'pipeline->config.key_window_ms'

mutant 'no prefix rule' P3 batching/offset_tracker.c 'if (!oldest)' 'if (true)'

mutant 'no lease' 'the pause' batching/heartbeat.c '+ LEASE_MS' '+ 1000 * LEASE_MS'

echo "$caught of $((caught + missed)) mutants caught"
((missed == 0))
