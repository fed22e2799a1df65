#!/usr/bin/env bats
# What is planned side by side gives the same answer on one core as on all.
load planning

# The first of this process's cores.
one_core() { taskset -c "$(awk '/^Cpus_allowed_list/ { print $2 + 0 }' /proc/self/status)" "$@"; }

# alike STATUS ARGUMENT...: leaves the answer in all.json.
alike() {
    [ "$(env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc)" -gt 1 ] || skip "needs two cores"
    local one=0 all=0
    one_core stagecut plan "${@:2}" --json >one.json 2>one.err || one=$?
    stagecut plan "${@:2}" --json >all.json 2>all.err || all=$?
    [ "$one $all" = "$1 $1" ]
    cmp one.json all.json
    cmp one.err all.err
}

@test "advice for a job that fits" {
    alike 0 llama-3-8b --hardware h100-sxm --gpus 7 --global-batch 64 --seq-len 8190 --for deepspeed
    holds '.advice | length > 1' all.json
}

@test "advice where nothing fits" {
    alike 3 llama-3.1-8b --hardware rtx-4090 --gpus 2 --global-batch 8 --for deepspeed
    holds '.advice | length > 2' all.json
}

@test "a profile's measured links" {
    alike 0 "$ROOT/tests/frozen/profile-1.1-cluster.h5" --model products --global-batch 10-30
}

@test "a window of batches" {
    alike 0 llama-3-8b --hardware h100-sxm --gpus 24 --global-batch 100-140 --no-advice
}

@test "lists of jobs, each with a window, some without a plan" {
    alike 0 llama-3-8b --hardware h100-sxm,rtx-4090 --for megatron,deepspeed --seq-len 2048,4096 \
        --gpus 4 --global-batch 14-17
    holds '(.plans | length) == 4 and (.without_plan | length) == 4' all.json
}

@test "one long search" {
    alike 0 nemotron-3-nano-30b-a3b --hardware h100-sxm --gpus 1024 --seq-len 4096 \
        --global-batch 4096 --no-advice
}
