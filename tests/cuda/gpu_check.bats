#!/usr/bin/env bats
# The first half of scripts/gpu-check on the mocks, where every kernel runs at the speed of a copy.
# shellcheck disable=SC2016,SC2154  # The commands' own shells expand these; bats sets stderr.
load check

@test "it ends with one table, in which nothing passes on mocks" {
    run -0 --separate-stderr check fp16 fp8 kernels products fp8-speed
    row "fp16 +mock +[0-9]{3} cases"
    row "fp8 +mock"
    row "kernels +mock"
    row "products +mock +36 of 36 reach 97% of cuBLASLt; lowest 100%"
    row "fp8-speed +mock +12 of 12 reach 93% of a copy and cuBLASLt; lowest 100%"
    row "These are mocks of a GPU: no figure here is a measurement"
    [ "$(awk '$2 == "pass" { print $1 }' <<<"$output" | xargs)" = "driver build libraries" ]
    for op in embedding layernorm rmsnorm glu rope softmax dropout dispatch cross_entropy update; do
        grep -E "^  ${op}[ ,].*%" <<<"$stderr"
    done
    grep -E "^  update adamw.* in 16 bits.*%" <<<"$stderr"
}

@test "it goes on past wrong results, failed calls and missing precisions" {
    DOUBLE_FAIL=cudaMemcpyAsync DOUBLE_SM=80 \
        run -1 --separate-stderr check kernels fp8 products fp8-speed
    row "kernels +FAIL +cudaMemcpyAsync failed"
    row "fp8 +skip .*needs sm_89"
    row "products +mock"
    row "fp8-speed +skip .*needs sm_89"
    DOUBLE_QUIRK=wrong-product run -1 --separate-stderr check fp8
    row "fp8 +FAIL .*the first being 'linear'"
}

@test "a part that is skipped is no pass" {
    run -1 --separate-stderr check block
    row "block +skip +false has no torch"
    row "Not passed: block$"
}

# A norm has seven forms, and these others five. The odd attention never reaches cuDNN.
@test "the chosen cases go on in a new process after a fault or a crash" {
    DOUBLE_FAULT=layernorm_backward run -1 --separate-stderr check bf16 --case=silu --case "layernorm, by"
    row "bf16 +FAIL +7 of 12 cases fail, the first being 'layernorm, by head'"
    DOUBLE_CRASH=cudnnBackendExecute run -1 --separate-stderr check bf16 --case "attention, c" --case mul
    row "bf16 +FAIL +4 of 10 cases fail"
    [[ $stderr == *"attention, causal (wide): Killed"* ]]
    run -1 --separate-stderr check bf16 --case norm
    row "bf16 +FAIL +no case's name starts with 'norm'"
}

@test "it fails without cuDNN or NCCL, and where cuDNN fuses nothing" {
    run -1 --separate-stderr check bf16 --case silu --plugin "$DOUBLES/liblean.so"
    row "libraries +FAIL +no cuDNN, NCCL"
    row "bf16 +mock"
    DOUBLE_QUIRK=no-engine run -1 --separate-stderr check bf16 --case "attention, causal"
    row "bf16 +FAIL +1 of"
    [[ $stderr == *"cuDNN did not fuse it"* ]]
}

@test "a failure in closing the GPU is named" {
    DOUBLE_FAIL=cublasLtDestroy run -1 --separate-stderr check
    row "gpu +FAIL +closing the device: cublasLtDestroy failed"
}

@test "slow kernels miss the target" {
    DOUBLE_SLOWDOWN=1.25 run -1 --separate-stderr check kernels
    row "kernels +MISS"
}

# Beside a GEMM of 4,096 columns a cast takes 4 / 2e12 : 2 x 4096 / 800e12 = 0.195 of its time.
@test "casts at half the speed of a copy miss fp8's target" {
    DOUBLE_SLOWDOWN=2 run -1 --separate-stderr check fp8-speed
    row "fp8-speed +MISS .* lowest 86%" # 1.195 / 1.39
}

# pytorch_that_is FACTOR: a Python whose block takes our time over that.
pytorch_that_is() {
    local ours
    ours=$(LD_LIBRARY_PATH=$DOUBLES stagecut-gpu-check block | cut -f2)
    command_that python "[ \"\$1\" = -c ] || awk 'BEGIN { print $ours / $1, \"flash\" }'"
}

@test "the block must be within 5% of PyTorch's" {
    pytorch_that_is 1.04
    PYTHON=python run -0 --separate-stderr check block
    row "block +mock .* \+4.0% from PyTorch with flash attention"
    pytorch_that_is 0.94
    PYTHON=python run -1 --separate-stderr check block
    row "block +MISS .* -6.0%"
}

# timeout_that SCRIPT: it first runs that, with the limit in $3.
timeout_that() { command_that timeout "$1; exec $(command -v timeout) \"\$@\""; }

@test "the first load of NVIDIA's libraries, and of PyTorch, may each take 100 s" {
    pytorch_that_is 1
    timeout_that 'case $* in *"gpu-check gpu"* | *" python "*) [ "$3" -gt 100 ] || exit 124 ;; esac'
    PYTHON=python run -0 --separate-stderr check block
    row "block +mock .* from PyTorch"
}

@test "a part that hangs is stopped, and leaves time for those after it" {
    DOUBLE_HANG=cublasLtMatmul GPU_CHECK_SECONDS=3 run -1 --separate-stderr check products
    row "[a-z]+ +FAIL +ran out of time"
    timeout_that 'case $* in *"gpu-check bf16"*) echo "$3" >limit && exit 124 ;; esac'
    GPU_CHECK_SECONDS=100 run -1 --separate-stderr check bf16 fp16 fp32 --case silu
    [ "$(<limit)" -le $((100 - 2 * 100 / 25)) ]
    row "bf16 +FAIL +ran out of time"
    row "fp32 +mock"
}

@test "a signal ends it with the table and the logs" {
    DOUBLE_HANG=cublasLtMatmul LD_LIBRARY_PATH=$DOUBLES STAGECUT_BUILD=$BUILD PATH=$PWD/bin:$PATH \
        PYTHON=false "$ROOT/scripts/gpu-check" -o out products block 3>&- &
    until grep -qs stagecut-gpu-check out/logs-*/*/products.log; do sleep 0.1; done
    kill $!
    wait $! || [ $? -eq 1 ]
    output=$(<out/summary.txt)
    row "products +FAIL +stopped by a signal"
    row "Not run: block"
    [ "$(echo out/*)" = "out/logs.tar.gz out/summary.txt" ]
}

@test "a machine without a GPU and a failed build each end in the table" {
    DOUBLE_GPUS=0 run -1 --separate-stderr check
    row "gpu +FAIL .*sees no GPU"
    row "Not run: bf16 .* block$"
    command_that cmake false
    run -1 --separate-stderr check
    row "build +FAIL"
    if [[ $(ldconfig -p) == *libcuda.so.1* ]]; then skip "this machine has a driver"; fi
    DOUBLES=/nowhere run -1 --separate-stderr check
    row "driver +FAIL +this machine has no GPU"
    [[ $output != *build* ]]
}

@test "bad arguments are refused before anything runs" {
    touch file
    for words in everything -o "--plugin none.so" "-o file/out" --sweep-clocks; do
        # shellcheck disable=SC2086
        run -2 --separate-stderr check $words
        [[ $stderr == *"gpu-check: "* && -z $output && ! -e out ]]
    done
}
