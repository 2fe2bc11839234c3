#!/usr/bin/env bash
# The benchmark of docs/performance.md: builds chargeonce and the baselines, starts a Kafka and a
# PostgreSQL of its own, and runs every trial three times. Run nothing else meanwhile.
#
# Usage: perf/run.sh [--rounds N] [--scale FRACTION] [TRIAL...]
#    or: perf/run.sh postgres [--rounds N] [--scale FRACTION]
#    or: perf/run.sh month [--seconds N] [--jobs N] [TRIAL...]
#    or: perf/run.sh commands [ROWS...]
#    or: perf/run.sh books [ROWS]
#    or: perf/run.sh console [--rounds N] [ROWS...]
#    or: perf/run.sh formats [--payments N] [--rounds N]
#    or: perf/run.sh refunds COUNT [--rate N] [--latency-ms N]
#    or: perf/run.sh migrate [--rows N] [--from 7|24]
#
#   postgres  only the three trials that compare PostgreSQL's CPU a charge with the Go peer's
#   month     the trials of perf/month.py, once, at Stripe's limits and without the baselines
#   commands  times every other command against charging
#   books     times the reports on a large month
#   console   times the console, and what its use costs charging
#   formats   compares Avro with JSON
#   refunds   compares refunding a run with charging it
#   migrate   times how long the upgrade of a released ledger stops charging
set -euo pipefail
cd "$(dirname "$0")/.."

readonly BUILD=${CHARGEONCE_TEST_BUILD:-build}

build_go_peer() { go build -C perf/baselines/batched-go -o ../target/batched-go; }

deploy/deps.sh benchmark
python=$(tests/venv.sh)/python
cmake -B "$BUILD" -G Ninja >/dev/null
ninja -C "$BUILD" --quiet
case ${1-} in
month | commands | books | console | formats | refunds | migrate)
    script=perf/$1.py
    shift
    ;;
postgres)
    script=perf/benchmark.py
    set -- "${@:2}" go-fasthttp new both
    build_go_peer
    ;;
*)
    script=perf/benchmark.py
    mvn --batch-mode --quiet -f perf/baselines/pom.xml package
    build_go_peer
    ;;
esac

services=$(mktemp -d)
trap 'deploy/services.sh crash "$services"; rm -rf "$services"' EXIT
printf '%s\n' 'shared_buffers = 2GB' 'max_wal_size = 16GB' >"$services/postgres.conf"
KAFKA_JVM_OPTIONS='-Xms1g -Xmx1g -XX:+UseParallelGC' deploy/services.sh start "$services" >/dev/null
eval "$(deploy/services.sh env "$services")"
"$python" "$script" "$@"
