#!/usr/bin/env bats
# Noisy points: measured again, and owned up to if they stay so.
# shellcheck disable=SC2016,SC2154  # jq has variables of its own; bats sets stderr.
load mpi

# The block alone. On one rank the works run in this order: the probe, the optimizer step, and the
# microbatch sizes from the largest down.
block() { scripted "$1" "$2" --only compute --cutpoints 1 "${@:3}"; }

BLOCK_S='(2 * 2048 * .microbatch * 4096 * 2 * 16384 / 1e14)'

@test "a steady GPU measures each point once" {
    run -0 block 1 ""
    [[ $output != *"compute again"* ]]
    run -0 scripted 1 "" --only compute --add-to-existing --global-batch 4
    [[ $output != *noisy* ]]
}

@test "a point that is out of line with its neighbours is measured again, and put right" {
    for work in 3 4 5; do
        run -0 block 1 "disturbed_work=$work" --microbatch 2,3,4 --remeasure
        [[ $output == *"compute again"* ]]
        shown "(.layers | length) == 3 and all(.layers[]; $BLOCK_S as \$s | .forward_s | near(\$s; 1e-9))"
    done
}

@test "a CPU gets three attempts, and the chance of which point was hit decides nothing" {
    # The second attempt at microbatch 2 has lost its core, and does not count.
    run -0 block 1 "is_cpu=1 disturbed_work=6" --microbatch 1,2
    [ "$(grep -c 'compute again: 3 of 3' <<<"$output")" -eq 2 ]
    shown "all(.layers[]; $BLOCK_S as \$s | .forward_s | near(\$s; 1e-9))"

    # Each round of three works is 1.001^3 slower. Both points get the mean of the three rounds.
    block 1 "is_cpu=1 drift=0.001" --microbatch 1,2 --remeasure
    shown "all(.layers[]; (pow(1.001; 5 - .microbatch) * (1 + pow(1.001; 3) + pow(1.001; 6)) / 3 *
        $BLOCK_S) as \$s | .forward_s | near(\$s; 1e-9))"
}

@test "CPU ranks wait for each other, so the slower of two attempts counts" {
    # Each rank has one work in a round, so the attempts take 1, 1.001 and 1.001^2.
    block 2 "is_cpu=1 drift=0.001" --microbatch 1
    shown "all(.layers[]; (pow(1.001; 2) * (1 + 3 * 1.001 + 5 * pow(1.001; 2)) / 9 * $BLOCK_S) as \$s |
        .forward_s | near(\$s; 1e-9))"
}

@test "a plan from points that stayed noisy says how far they could move it" {
    # Six works in a round, so each attempt is 1.01^6 slower than the one before.
    run -0 --separate-stderr scripted 1 "is_cpu=1 drift=0.01" --microbatch 1 --global-batch 1 --json
    [ "$(grep -c 'compute again: 6 of 6' <<<"$stderr")" -eq 5 ]
    [[ $stderr == *"some points stayed noisy"*"(-6% to +6%)"* ]]
    holds '.plans[0] | (pow(1.01; 6) - 1) as $gap | .step_s as $s |
        (.step_range_s[0] | near($s * (1 - $gap); 1e-9)) and
        (.step_range_s[1] | near($s * (1 + $gap); 1e-9))' <<<"$output"
}
