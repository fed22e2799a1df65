#!/usr/bin/env bash
# Plans PipeDream's published graphs, and prices its optimizer's recorded plans under the same cost.
# usage: STAGECUT_TEST_DATA=FOLDER tests/bench/pipedream.sh [STAGECUT]
set -euo pipefail
stagecut=${1:-build/stagecut}
peers=${STAGECUT_TEST_DATA:?set it to the reference data}/peers
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
TIMEFORMAT='%U %S'

# Leaves the plan in $scratch/plan.json, and prints the CPU seconds.
plan() {
    { time "$stagecut" plan "$@" --for pipedream --json >"$scratch/plan.json" 2>/dev/null; } 2>&1 |
        awk '{ printf "%.3f", $1 + $2 }'
}

# Writes a recorded run as a graph with stage ids and a conf.json. An inner stage of a pipeline that
# is replicated over nodes gets the product of both counts, on consecutive ranks.
write_theirs() {
    jq -r '.stage_node_numbers | to_entries[] | "node\(.value[]) \(.key)"' <<<"$1" |
        awk 'NR == FNR { stage[$1] = $2; next }
             { print $0 (/^\t/ ? "" : " -- stage_id=" stage[$1] + 0) }' - "$2" >"$scratch/graph.txt"
    jq '(.levels["2"] // []) as $outer
        | [.levels["1"][] | .states[1] as $last
           | .replicas * ([$outer[] | select(.states[1] >= $last).replicas][0] // 1)] as $counts
        | {module_to_stage_map: ($counts | keys + [length - 1]),
           stage_to_rank_map: ($counts | keys | map(($counts[:.] | add // 0) as $first
               | {(tostring): [range($first; $first + $counts[.])]}) | add)}' \
        <<<"$1" >"$scratch/conf.json"
}

printf '%-14s %-46s %9s %6s %8s %7s %7s\n' graph flags theirs_ms hangs ours_ms their_s our_s
jq -c '.pipedream_optimizer.runs[]' "$peers/peer-results.json" | while read -r run; do
    read -r input their_s args < <(jq -r '"\(.input) \(.user_s) \(.args)"' <<<"$run")
    read -r _ first second _ inside between <<<"$args"
    case $args in
    *memory*) continue ;; # It does not count the last stage's memory, so its plans need not fit.
    *" -b 1e9"*) flags=(--gpus "$first" --bandwidth 1e9) ;;
    *) flags=(--gpus $((first * second)) --gpus-per-node "$first" --bandwidth "$inside,$between") ;;
    esac
    theirs="- -"
    if jq -e .levels <<<"$run" >/dev/null; then
        write_theirs "$run" "$peers/$input"
        theirs=$("$stagecut" explain "$scratch/graph.txt" --conf "$scratch/conf.json" "${flags[@]}" \
            --json 2>/dev/null | jq -r '"\(.step_s * 1e5 | round / 100) \(.hangs)"')
    fi
    [[ $args != *straight* ]] || flags+=(--dp 1)
    our_s=$(plan "$peers/$input" "${flags[@]}")
    printf '%-14s %-46.46s %9s %6s %8.2f %7s %7s\n' "$(basename "$input" .graph.txt)" "$args" \
        "${theirs% *}" "${theirs#* }" "$(jq '.plans[0].step_s * 1e3' "$scratch/plan.json")" \
        "$their_s" "$our_s"
done

printf '\nCPU seconds for 64 GPUs\n%-14s %9s %9s %9s %9s\n' graph "one tier" "16 GB" "two tiers" "16 GB"
for graph in "$peers"/pipedream/*.graph.txt; do
    printf '%-14s' "$(basename "$graph" .graph.txt)"
    for links in 1e9 1e10,1.25e9; do
        printf ' %9s %9s' "$(plan "$graph" --gpus 64 --bandwidth $links)" \
            "$(plan "$graph" --gpus 64 --bandwidth $links --memory 16GB)"
    done
    echo
done
