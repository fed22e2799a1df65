#!/usr/bin/env bats
# Which GPU each rank gets, and which faults stop its job.
# shellcheck disable=SC2016  # The rank's own shell expands these.
load cuda

# gpus_are UUID-ENDINGS: with the ranks bound as $EACH_RANK says.
gpus_are() {
    MODEL=gpt2 on_mocks 4 --only compute --cutpoints 0 --microbatch 1 --tp 1 --remeasure
    shown "[.devices[-4:][].uuid[-2:]] == $1"
}

@test "ranks that alternate between sockets get a GPU each, as under --gpu-bind=closest" {
    EACH_RANK='export CUDA_VISIBLE_DEVICES=$((RANK % 2 * 2)),$((RANK % 2 * 2 + 1))' \
        gpus_are '["00", "02", "01", "03"]'
}

@test "so do they where a control group numbers each rank's GPUs from 0" {
    EACH_RANK='export CUDA_VISIBLE_DEVICES=0,1 DOUBLE_FIRST_GPU=$((RANK % 2 * 4))' \
        gpus_are '["00", "04", "01", "05"]'
}

@test "a kernel that faults costs only the models that use it their profile" {
    export DOUBLE_FAULT=layernorm_backward
    MODEL=gpt2 refused 1 "failed its self-check at 'layernorm'" on_mocks 1 --microbatch 1
    MODEL=llama-3.2-1b on_mocks 1 --microbatch 1 --cutpoints 1
    shown '.layers | length == 1'
}
