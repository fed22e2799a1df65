#!/usr/bin/env bats
# A hundred kills at seeded moments; kills.py says what must hold after each.
load ../helpers

@test "after a kill of tune, the files are whole and no trial lives on" {
    python3 "$BATS_TEST_DIRNAME/kills.py" "$BUILD" tune 50
}

@test "after a kill of profile, the profile has all that it had" {
    [ -e "$BUILD/tests/mpi/scripted.so" ] || skip "this build has no MPI"
    ASAN_OPTIONS=detect_leaks=0 python3 "$BATS_TEST_DIRNAME/kills.py" "$BUILD" profile 50
}
