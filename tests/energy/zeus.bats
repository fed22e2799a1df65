#!/usr/bin/env bats
# Zeus's own client, unchanged, against our server. scripts/python-env installs it on first use.
# shellcheck disable=SC2154  # serving.bash sets URL.
load ../mpi/mpi
load serving

# train FREQUENCY-FILE: two stages with two microbatches, which should get those clocks.
train() {
    python=$("$ROOT/scripts/python-env")
    env -u PYTHONDONTWRITEBYTECODE no_proxy=127.0.0.1 PYTHONPATH="${python%/bin/python}/zeus" \
        timeout 300 "$python" -W ignore "$BATS_TEST_DIRNAME/zeus_client.py" "$URL" "$1"
    grep -q 'dp2+pp2+tp1+PointSolution3D+test: served 4 ranks' server.log
}

@test "Zeus's client follows the served clocks, which are the file's as Python reads it" {
    two_stages
    stagecut energy table.csv --microbatch-count 2 --idle-power 50 -o out --json >out.json
    serve "$(jq -r .chosen.file out.json)"
    train "$(jq -r .chosen.file out.json)"
}

@test "Zeus's client runs what is served for a zero-bubble plan" {
    [ -d "$BUILD/tests/cuda/doubles" ] || skip "this build has no CUDA mocks to sweep"
    LD_LIBRARY_PATH=$BUILD/tests/cuda/doubles ranks 1 stagecut profile "$PRODUCTS" -o p.h5 \
        --device cuda --only compute --tp 1 --microbatch 4 --energy --sweep-clocks
    stagecut explain p.h5 --bandwidth 100GB/s --microbatch 4 --gpus 2 --pp 2 --global-batch 8 \
        --schedule zero-bubble --json >plan.json
    serve plan.json -o out
    train "$(jq -r .chosen.file served.json)"
}
