#!/usr/bin/env bats
# The emulator's checks can fail: each bug that plant_bugs.cmake puts into the norms is caught.
load cuda

# with BUG TEST: runs that test of the conformance suite on the planted kernels.
with() {
    PLANTED=$1 CASES="rmsnorm" LD_LIBRARY_PATH=$DOUBLES "$BUILD/tests/cuda/planted" "$2"
}

# caught BUG WORDS [TEST]
caught() {
    run ! with "$1" "${3:-the_order_*}"
    [[ $output == *"$2"* ]]
}

@test "with no bug switched on, the copy passes" {
    run -0 with none "the_order_*"
    [[ $output == *"1 test(s) run"* ]]
}

@test "a missing barrier before a read gives wrong numbers" {
    caught second-barrier "and the CPU gives"
}

@test "a missing barrier before a write gives wrong numbers" {
    caught first-barrier "and the CPU gives" "groups_*"
}

@test "a reduction that stops early gives wrong numbers" {
    caught short-reduction "and the CPU gives"
}

@test "overruns of global and of shared memory are caught" {
    caught overrun heap-buffer-overflow
    caught shared-overrun "insufficient space"
}

@test "a misaligned pack is caught" {
    caught misaligned "misaligned address"
}

@test "a thread group that skips a shuffle is caught" {
    caught divergence "a lane is missing from a shuffle"
}
