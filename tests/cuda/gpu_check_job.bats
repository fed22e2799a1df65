#!/usr/bin/env bats
# The second half of scripts/gpu-check on the mocks. bundle.bats trains in the real PyTorch.
# shellcheck disable=SC2016  # The commands' own shells expand these.
load check

# trained STATUS ROW...: a Python whose comparison ends so. A row is "seconds bytes" as predicted
# for a step that took 1 s and 1e9 bytes, or "-" for a layout that failed.
trained() {
    printf '%s\n' "${@:2}" | jq -Rn '{rows: [inputs | {layout: "a layout"} + if . == "-" then
        {predicted_s: 1, trained_s: null, predicted_bytes: 1, trained_bytes: null, error: "out of memory"}
        else split(" ") | map(tonumber) |
        {predicted_s: .[0], trained_s: 1, predicted_bytes: .[1], trained_bytes: 1e9, error: null} end]}' >rows.json
    command_that python 'case $1 in
        -c) ;;
        */compare_training.py) echo "$@" >asked; for last; do :; done
            mkdir "$last"; cp rows.json "$last/comparison.json"; exit '"$1"' ;;
        *) exec python3 "$@" ;;
        esac'
    export PYTHON=python
}

@test "both models are profiled and planned, and three microbatch sizes trained" {
    trained 0 "1.07 1.02e9" "0.93 0.98e9" "1 1e9"
    run -0 --separate-stderr check job
    row "profile-8b +mock +llama-3-8b was profiled in [0-9]+ s.*the target is 180 s"
    row "train +mock +time is up to 7.0% off, and memory 2.0%"
    row "  a layout +0.930 +1.000 +-7.0% +0.913 +0.931 +-2.0%"
    grep -E "llama-3.2-1b.h5 .*microbatch 1 .*microbatch 2 .*microbatch 4 --device cuda" asked
    holds '.plans[0] | .gpus == 1 and .job.target == "pytorch"' out/llama-3.2-1b.plan.json
    holds '.plans[0] | .gpus == 8 and .fits' out/llama-3-8b.plan.json
    stagecut show out/llama-3-8b.h5 --json | holds '.devices[0] | .synthetic and .backend == "cuda"'
}

@test "training misses beyond 8% in time or 3% in memory, and fails with one layout" {
    trained 0 "1 1e9" "0.91 1e9"
    run -1 --separate-stderr check train
    row "train +MISS +time is up to 9.0% off"
    trained 0 "1 1.04e9"
    run -1 --separate-stderr check train
    row "train +MISS .* memory 4.0%"
    trained 1 "1 1e9" -
    run -1 --separate-stderr check train
    row "train +FAIL +only 1 of 2 layouts"
    row "  a layout +out of memory"
    # All three runs are kept.
    [ "$(grep -c '^train' out/summary.txt)" -eq 3 ]
    [ "$(tar -tzf out/logs.tar.gz | grep -c train.log)" -eq 3 ]
}

@test "a profile that fails or is slow does not stop the next part" {
    trained 0 "1 1e9"
    DOUBLE_QUIRK=wrong-deep-heads run -1 --separate-stderr check job
    row "profile-8b +FAIL .*failed its self-check at 'attention"
    row "train +mock"
    GPU_CHECK_PROFILE_SECONDS=-1 run -1 --separate-stderr check profile-8b
    row "profile-8b +MISS"
}
