load ../helpers

@test "parameter counts equal those of transformers, for each key and head of every family" {
    "$("$ROOT/scripts/python-env")" "$BATS_TEST_DIRNAME/against_transformers.py" "$BUILD/stagecut"
}
