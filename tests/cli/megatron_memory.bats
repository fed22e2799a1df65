#!/usr/bin/env bats
# What Megatron-LM holds, against closed forms and its own tests' peaks. tests/referee runs its code.
load planning

@test "bf16 gradients make Qwen3-8B fit on 16 GPUs, with 36.2 GiB of state" {
    explain qwen3-8b --for megatron --seq-len 4096 --gpus 16 --zero 1 --global-batch 1024 \
        --grad-precision bf16 | holds ".fits and (.ranks[0] | $STATE / 1073741824 | near(36.2; 2e-3))"
}

@test "with few tokens the step is the peak, where 16-bit gradients get an fp32 copy" {
    job=(llama-3-8b --for megatron --seq-len 16 --gpus 4 --global-batch 4 --reserve 0)
    rest='.peak_bytes - .ranks[0].memory_bytes.buffers'
    explain "${job[@]}" --precision fp16 | holds "$rest | near(8030261248 * 20; 1e-6)"
    explain "${job[@]}" --grad-precision bf16 --zero 1 | holds "$rest | near(8030261248 * (4 + 16 / 4); 1e-6)"
}

@test "Transformer Engine keeps a placeholder gradient for each shape of matrix" {
    attention='4096 * (6144 + 4096)' mlp='3 * 4096 * 14336'
    for model in llama-3-8b:128256 mixtral-8x7b:32000; do # Of eight experts, one counts.
        explain "${model%:*}" --for megatron --seq-len 4096 --gpus 8 --global-batch 8 |
            holds ".ranks[0].memory_bytes.buffers | near(2 * ($attention + $mlp + 4096 * ${model#*:}); 1e-3)"
    done
}

@test "a tied matrix's gradient is summed beside the placeholder, not into it" {
    explain llama-3.2-1b --for megatron --seq-len 16 --gpus 1 --global-batch 1 |
        holds '.ranks[0].memory_bytes.working | near(2 * 2 * 2048 * 128256; 1e-3)'
}

@test "a layer of many small experts has four copies of its routed rows at once" {
    explain qwen3-30b-a3b --for megatron --seq-len 16384 --gpus 32 --pp 4 --ep 4 --chunks 1 --global-batch 64 \
        --dispatcher alltoall --recompute none |
        holds '.ranks[0].memory_bytes.working == 4 * 16384 * 8 * 2048 * 2'
}

@test "its loss holds 6 bytes for each logit, and held 10 before 0.21" {
    for version in 0.21 0.19; do
        explain llama-3.2-1b --for megatron --seq-len 8192 --gpus 1 --global-batch 1 --framework-version $version |
            jq '.ranks[0].memory_bytes.working / (8192 * 128256) + 4'
    done | jq -s . | holds '. == [6, 10]'
}

@test "the peaks of its own tests are predicted within 4% on average" {
    need_data
    table=$STAGECUT_TEST_DATA/recent/runs/mcore.csv
    awk -F, 'NR == 1 { while ($++n != "mem_bytes"); next } { print $n }' "$table" >measured
    stagecut predict "$table" --json | jq --slurpfile measured measured \
        '[[.runs[].peak_bytes], $measured] | transpose | map(select(.[0]) | .[0] / .[1] - 1 | fabs) | add / length' |
        holds '. < 0.04'
}

@test "without ep, all-gathers hold fewer copies of a token than all-to-alls" {
    jq '.num_hidden_layers = 4 | .vocab_size = 2048' "$ROOT/profiles/models/qwen3-30b-a3b.json" >config.json
    for dispatcher in alltoall allgather; do
        stagecut explain config.json --for megatron --hardware h100-sxm --gpus 2 --global-batch 2 \
            --seq-len 32768 --zero 1 --dispatcher $dispatcher --json | jq '.peak_bytes - .cluster.reserve_bytes'
    done | jq -s . | holds '(.[0] | near(45.036 * 1073741824; 0.01)) and
        (.[1] | near(43.504 * 1073741824; 0.01))' # Megatron-LM's own, by tests/referee/judge.py
}
