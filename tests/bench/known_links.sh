#!/usr/bin/env bash
# Four hosts with links of 100 Mbit/s: what the profiler measures, how long it takes, and how soon
# it names a host that falls silent. It needs root.
set -euo pipefail
root=$(realpath "$(dirname "$0")/../..")
PATH=$(realpath "${STAGECUT_BUILD:-$root/build}"):$root/tests/cluster:$PATH
cd "$(mktemp -d)"
export CLUSTER=$PWD/cluster
trap 'cluster down; rm -rf "$PWD"' EXIT
cluster up 4
for node in n1 n2 n3 n4; do cluster limit $node 100mbit; done

links() {
    cluster on login mpirun --host n1,n2,n3,n4 stagecut profile gpt2 --device cpu --only links "$@"
}

TIMEFORMAT="A profile of the links takes %R s."
time links -o all.h5 >log 2>&1
stagecut show all.h5 --json | jq -r '[.links | group_by([.from, .to])[] | max_by(.bytes) |
    .bytes * 8e-5 / .time_s | round / 10] |
    "Its \(length) links measure from \(min) to \(max) Mbit/s, where TCP can carry 95.6."'

: >log
links -o cut.h5 --timeout 10s >log 2>&1 &
until grep -q '^links: 1 of' log; do sleep 0.1; done
cluster mute n3
TIMEFORMAT="With --timeout 10s, the launcher returns %R s after a link is cut."
time wait $! || echo "Its status is $?."
grep '^stagecut: ' log
