#!/usr/bin/env bash
# Prices collectives on many nodes from the nccl-tests log of a few, beside the log of the many.
# usage: tests/bench/extrapolation.sh DATA-FOLDER
set -euo pipefail
logs=$(cd "$1/comm" && pwd)
stagecut=${STAGECUT_BUILD:-$(cd "$(dirname "$0")/../.." && pwd)/build}/stagecut
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# One layer that takes no time, so that a step is the all-reduce of its fp32 gradients.
# row CLUSTER FROM-NODES TO-NODES MIB
row() {
    local from to bytes=$(($4 << 20)) gpus=$((4 * $3))
    from=$(printf '%s_%04dgpu_all_reduce.txt' "$1" $((4 * $2)))
    to=$(printf '%s_%04dgpu_all_reduce.txt' "$1" $gpus)
    echo cutpoint,microbatch,forward_s,backward_s,parameters,saved_bytes,output_bytes >layer.csv
    echo "0,1,1e-9,1e-9,$((bytes / 4)),0,0" >>layer.csv
    rm -f p.h5
    "$stagecut" import layer.csv "$logs/logs/$from" --precision fp32 -o p.h5 >log 2>&1 ||
        { cat log >&2 && return 1; }
    "$stagecut" explain p.h5 --gpus $gpus --gpus-per-node 4 --global-batch $gpus --json 2>/dev/null |
        jq -r --arg real "$(grep "^$to,$bytes," "$logs/points.csv" | cut -d, -f3)" --arg row "$*" \
            '[$row, ($real | tonumber) / 1e3, 1e3 * (.step_s, .step_range_s[])] | join(" ")'
}

for case in "gh200_alps 2 8" "gh200_alps 2 32" "gh200_alps 2 64" "gh200_alps 8 32" \
    "gh200_alps 8 64" "a100_polaris 2 8"; do
    for mib in 256 512 1024; do
        # shellcheck disable=SC2086  # A case is three words.
        row $case $mib
    done
done | awk '
    BEGIN { print "cluster       from    to   MiB  real ms  priced   error  range" }
    {
        error = $6 / $5 - 1
        printf "%-12s %5d %5d %5d %8.2f %7.2f %+6.1f%%  %.2f-%.2f\n", $1, $2, $3, $4, $5, $6, 100 * error, $7, $8
        key = $1 " from " $2 " nodes"
        if (!count[key]++) order[++n] = key
        size = error < 0 ? -error : error
        sum[key] += size
        if (size > worst[key]) worst[key] = size
        inside[key] += $7 <= $5 && $5 <= $8
    }
    END {
        for (i = 1; i <= n; i++)
            printf "%s: mean %.1f %% worst %.1f %% in range %d of %d\n", order[i],
                100 * sum[order[i]] / count[order[i]], 100 * worst[order[i]], inside[order[i]], count[order[i]]
    }'
