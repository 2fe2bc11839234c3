#!/usr/bin/env bash
# The benchmark of docs/performance.md: builds chargeonce and the baselines, starts a Kafka and a
# PostgreSQL of its own, and runs every trial three times. Run nothing else meanwhile.
#
# Usage: perf/run.sh [--rounds N] [--scale FRACTION] [TRIAL...]
#    or: perf/run.sh month [--seconds N] [--jobs N] [TRIAL...]
#    or: perf/run.sh formats [--payments N] [--rounds N]
#    or: perf/run.sh refunds COUNT [--rate N] [--latency-ms N]
# The second runs the trials of perf/month.py once, at Stripe's limits and without the baselines.
# The third compares Avro with JSON, and the fourth reversing a run with charging it.
set -euo pipefail
cd "$(dirname "$0")/.."

deploy/deps.sh benchmark
python=$(tests/venv.sh)/python
cmake -B build -G Ninja >/dev/null
ninja -C build --quiet
if [ "${1-}" = month ] || [ "${1-}" = formats ] || [ "${1-}" = refunds ]; then
    script=perf/$1.py
    shift
else
    script=perf/benchmark.py
    mvn --batch-mode --quiet -f perf/baselines/pom.xml package
    go build -C perf/baselines/batched-go -o ../target/batched-go
fi

services=$(mktemp -d)
trap 'deploy/services.sh crash "$services"; rm -rf "$services"' EXIT
printf '%s\n' 'shared_buffers = 2GB' 'max_wal_size = 16GB' >"$services/postgres.conf"
KAFKA_JVM_OPTIONS='-Xms1g -Xmx1g -XX:+UseParallelGC' deploy/services.sh start "$services" >/dev/null
eval "$(deploy/services.sh env "$services")"
"$python" "$script" "$@"
