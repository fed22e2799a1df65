#!/usr/bin/env bash
# Profiles a small model on two ranks, rehearses ten layouts, and prints predicted against measured.
# Wall time is measured, so it needs two idle cores.
# usage: tests/bench/rehearsals.sh [RATE]
# With a RATE such as 20mbit, the ranks are two hosts of tests/cluster on a link of that rate (as root).
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
PATH=${STAGECUT_BUILD:-$root/build}:$root/tests/cluster:$PATH
work=$(mktemp -d /tmp/stagecut.XXXXXX)
export CLUSTER=$work/cluster
trap 'cluster down; rm -rf "$work"' EXIT
cd "$work"

launch=(mpirun -np 2) sizes="n_embd: 256, n_layer: 8, vocab_size: 2048" size=2 count=8 steps=5
if [ $# -gt 0 ]; then
    cluster up 2
    cluster limit n1 "$1"
    cluster limit n2 "$1"
    # Little to compute, and much to send: large microbatches, and a long table of positions.
    launch=(cluster on login mpirun --host "n1,n2") size=16 count=4 steps=1
    sizes="n_embd: 64, n_layer: 2, vocab_size: 256, n_positions: 16384"
fi
layouts=("--dp 2" "--dp 2 --zero 1" "--dp 2 --zero 3" "--tp 2" "--pp 2" "--pp 2 --recompute full"
    "--pp 2 --schedule "{gpipe,"interleaved --chunks 2",zero-bubble,"varuna --recompute full"})

jq -n "{model_type: \"gpt2\", n_head: 4, $sizes}" >model.json
"${launch[@]}" stagecut profile model.json --seq-len 128 --microbatch $size --tp 1,2 -o p.h5 >&2
printf '%-44s %11s %10s %10s %12s\n' layout "predicted s" "measured s" "time error" "memory error"
for layout in "${layouts[@]}"; do
    # shellcheck disable=SC2086  # several flags
    stagecut explain p.h5 --global-batch $((size * count)) --microbatch $size $layout --json >plan.json
    "${launch[@]}" stagecut rehearse plan.json --steps $steps --json 2>log </dev/null >out.json ||
        { cat log >&2 && exit 1; }
    read -ra figures < <(jq -r '[.predicted_s, .measured_s, 100 * (.predicted_s / .measured_s - 1),
        100 * (.predicted_peak_bytes / .measured_peak_bytes - 1)] | @tsv' out.json)
    printf '%-44s %11.3f %10.3f %+9.1f%% %+11.1f%%\n' "$layout" "${figures[@]}"
done
echo "Load average: $(cut -d' ' -f1-3 /proc/loadavg)"
