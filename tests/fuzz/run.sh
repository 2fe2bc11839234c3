#!/usr/bin/env bash
# Builds and runs the libFuzzer targets under ASan and UBSan. Without a time, each makes a short,
# seeded pass from its seeds. With one, each keeps its corpus in build-fuzz/ for the next run.
#
# Usage: tests/fuzz/run.sh [SECONDS [TARGET...]]    as in: tests/fuzz/run.sh 600 amount
set -euo pipefail
cd "$(dirname "$0")/../.."

readonly BUILD=build-fuzz
readonly QUICK_RUNS=5000
readonly seconds=${1-}
targets=("${@:2}")
((${#targets[@]})) || mapfile -t targets < <(ls tests/fuzz/seeds)

cmake -B "$BUILD" -G Ninja -DCMAKE_C_COMPILER=clang -DCMAKE_BUILD_TYPE=Debug \
    -DCMAKE_C_FLAGS="-O1 -fsanitize=fuzzer-no-link" -DCHARGEONCE_TESTS=ON \
    -DCHARGEONCE_SANITIZE=ON >/dev/null
ninja -C "$BUILD" --quiet "${targets[@]/#/fuzz_}"

failed=0
for target in "${targets[@]}"; do
    if [[ -n $seconds ]]; then
        corpus=$BUILD/corpus/$target
        limit=("-max_total_time=$seconds")
    else
        corpus=$BUILD/quick/$target
        limit=(-seed=1 "-runs=$QUICK_RUNS")
        rm -rf "$corpus"
    fi
    mkdir -p "$corpus"
    log=$BUILD/$target.log
    if "$BUILD/fuzz_$target" "${limit[@]}" -dict=tests/fuzz/words.dict -max_len=4096 -timeout=60 \
        "-artifact_prefix=$BUILD/$target-" "$corpus" "tests/fuzz/seeds/$target" 2>"$log"; then
        echo "$target: $(tail -n 1 "$log")"
    else
        tail -n 40 "$log"
        failed=$((failed + 1))
    fi
done
echo "$((${#targets[@]} - failed)) passed, $failed failed"
((failed == 0))
