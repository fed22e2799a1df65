#!/usr/bin/env bats
# Plans for more nodes than were measured.
# shellcheck disable=SC2016,SC2154  # jq has variables of its own; bats sets stderr.
load planning

# Two nodes of four, and one layer with 1 GB of gradients.
two_nodes() {
    table 1 0.001,0.002,250000000,0,0,0
    printf '%s\n' operation,ranks,nodes,bytes,time_s all_reduce,8,2,1000,0.00003 \
        all_reduce,8,2,1000000000,0.05 >links.csv
    stagecut import links.csv -o table.h5
}

planned() {
    run -0 --separate-stderr stagecut "$1" table.h5 --gpus-per-node 4 --global-batch 64 --memory 80GiB --json "${@:2}"
}

@test "such a plan says so, and gives its range" {
    two_nodes
    planned plan --gpus 64
    [[ $stderr == *"links on 16 nodes are extrapolated from 2, so a step of "*" may take from "* ]]
    holds '.plans[0] | .step_range_s[0] < .step_s and .step_s < .step_range_s[1]' <<<"$output"
    planned explain --gpus 64
    [[ $stderr == *extrapolated* ]]
}

@test "where the network hardly matters, it gives no range" {
    table 1 100,200,250000000,0,0,0
    printf '%s\n' operation,ranks,nodes,bytes,time_s all_reduce,8,2,1000000000,0.05 >links.csv
    stagecut import links.csv -o table.h5
    planned explain --gpus 64
    [[ $stderr == *"extrapolated from 2, which moves this step by under 1%"* && $stderr != *"may take"* ]]
}

@test "a plan for the measured nodes, or for stated links, does not" {
    two_nodes
    for flags in "--gpus 8" "--gpus 64 --bandwidth 10GB/s"; do
        # shellcheck disable=SC2086  # The flags are words.
        planned plan $flags
        [[ $stderr != *extrapolated* ]]
        holds '.plans[0] | has("step_range_s") | not' <<<"$output"
    done
}

@test "a network that nobody measured may be twice as fast or as slow" {
    table 1 0.001,0.002,250000000,0,0,0
    planned explain --gpus 64
    [[ $stderr == *"were not measured"*"extrapolated from 1"* ]]
    holds '.ranks[0].time_s.gradients as $g |
        (.step_range_s[0] - 0.003 | near($g / 2; 1e-9)) and (.step_range_s[1] - 0.003 | near(2 * $g; 1e-9))' <<<"$output"
}

@test "real all-reduces on up to 32 times the nodes are within 22% from 2 nodes and 20% from 8" {
    need_data
    "$ROOT/tests/bench/extrapolation.sh" "$STAGECUT_TEST_DATA" | tee table
    [ "$(awk '$2 == "from" && $5 == "mean" && $6 <= ($3 == 2 ? 22 : 20) && $13 >= $15 - 1' table | wc -l)" -eq 3 ]
}
