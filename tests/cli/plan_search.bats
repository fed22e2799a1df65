#!/usr/bin/env bats
# What `plan` ranks, and what it and `explain` refuse.
# shellcheck disable=SC2016  # The quoted programs are jq's.
load planning

# Each plan fits, keeps the batch and has every cutpoint once, in order.
sound() {
    holds "(.plans | length > 0) and all(.plans[]; .fits and .dp * .microbatch * .microbatches == $1 and
        .gpus == .dp * .tp * .pp * .cp and .gpus <= .gpus_available and
        [.stages[] | range(.first; .last + 1)] == [range($2)]) and (${3:-true})"
}

@test "plans come fastest first, and are distinct" {
    plan llama-3-70b --gpus 64 --seq-len 8192 --global-batch 256 --for megatron |
        sound 256 82 '[.plans[].step_s] == ([.plans[].step_s] | sort) and
            ([.plans[] | [.dp, .tp, .pp, .cp]] | unique | length) == 10 and .searched.rejected.memory > 0'
}

@test "explain prices a ranked plan the same" {
    plan qwen3-30b-a3b --gpus 32 --global-batch 128 --top 1 >plan.json
    read -ra flags < <(jq -r '.plans[0] | "--dp \(.dp) --tp \(.tp) --pp \(.pp) --ep \(.ep) --zero \(.zero) " +
        "--chunks \(.chunks) --microbatch \(.microbatch) --schedule \(.schedule) --recompute \(.recompute) " +
        "--split \([.stages[] | .last - .first + 1 | tostring] | join(","))" + (.settings |
        {loss, shard_size, etp, cp_kind, dispatcher, tp_overlap, ep_overlap, recompute_modules} |
        to_entries | map(" --\(.key | gsub("_"; "-")) \(.value)") | add)' plan.json)
    explain qwen3-30b-a3b --global-batch 128 "${flags[@]}" |
        holds "[.step_s, .peak_bytes] == $(jq '.plans[0] | [.step_s, .peak_bytes]' plan.json)"
}

@test "pruning loses no plan of a real model" {
    for case in "gpt2-xl --gpus 12 --global-batch 48 --seq-len 1024" \
        "mixtral-8x7b --gpus 32 --global-batch 64 --for megatron" \
        "llama-3-8b --gpus 16 --global-batch 32 --seq-len 8192 --variants"; do
        for how in "" --exhaustive; do
            # shellcheck disable=SC2086
            plan $case $how | jq '[.plans[] | [.dp, .tp, .pp, .cp, .ep, .step_s]]'
        done | jq -s . | holds '.[0] == .[1]'
    done
}

@test "a narrower search does not win" {
    cp "$BATS_TEST_DIRNAME"/search/*.json .
    while IFS='|' read -r job narrower; do
        # shellcheck disable=SC2086
        for flags in "" "$narrower"; do
            stagecut plan $job $flags --headroom 0 --top 1 --no-advice --json | jq '.plans[0].step_s'
        done | jq -s . | holds 'length == 2 and .[0] <= .[1]'
    done <<'JOBS'
gemma-2-9b --hardware l40s --gpus 6 --memory 48GiB --global-batch 64 --seq-len 4096 --for megatron|--recompute block:3
llama-2-7b --hardware l40s --gpus 8 --memory 80GiB --global-batch 8 --seq-len 2048 --for torchtitan|--chunks 4
llama-3.1-70b --hardware h100-sxm --gpus 512 --global-batch 8 --seq-len 1000000|--cp 50
tied-3b.json --hardware lab.json --for torchtitan --gpus 16 --global-batch 256 --seq-len 4096|--microbatch 16,32,64
llama-3-70b --hardware h100-sxm --gpus 128 --global-batch 512 --seq-len 8192 --for torchtitan --memory 76.7GiB --dp 4 --tp 4 --pp 8|--tp-overlap yes
llama-3-70b --hardware h100-sxm --gpus 128 --global-batch 512 --seq-len 8192 --for torchtitan --memory 76.7GiB --dp 64 --tp 2|--tp-overlap no
llama-3-8b --hardware h100-sxm --gpus 128 --global-batch 8 --seq-len 32768 --pp 1 --memory 80GiB --bandwidth 10GB/s,50GB/s --lora 16|--cp 16
nemotron-3-nano-30b-a3b --cluster h100-sxm:4,a100-80gb:2 --global-batch 1 --memory 300GiB --mean-seq-len 100 --method dpo --offload activations|--recompute block
JOBS
}

@test "bounds rule out most layouts where a tied matrix crosses a slow network" {
    plan gemma-2-9b --gpus 16 --global-batch 24 --network 1Gb/s --no-advice |
        holds '.searched | .replayed < .candidates / 20'
}

@test "awkward counts get a plan" {
    plan llama-3-8b --gpus 256 --global-batch 192 | sound 192 34
    plan llama-3-8b --gpus 7 --global-batch 512 | sound 512 34 'all(.plans[]; .tp != 7 and .dp != 7)'
    plan llama-3-8b --gpus 61 --global-batch 3 | sound 3 34
    plan deepseek-v3 --gpus 1024 --pp 8 --global-batch 1024 --top 3 | sound 1024 63
}

@test "a range gives each count its best plan, and more GPUs are never slower" {
    plan llama-3-8b --gpus 8-24 --global-batch 64 >range.json
    sound 64 34 '[.plans[].gpus_available] == [range(8; 25)] and any(.plans[]; .gpus < .gpus_available) and
        [.plans[].step_s] == ([.plans[].step_s] | sort | reverse)' <range.json
    for gpus in 11 16 23; do
        plan llama-3-8b --gpus $gpus --global-batch 64 --top 1 |
            holds ".plans[0].step_s | near($(jq ".plans[$gpus - 8].step_s" range.json); 1e-9)"
    done
}

@test "days follow from the tokens" {
    plan llama-3-8b --gpus 8 --global-batch 64 --tokens 1T --top 1 |
        holds '.plans[0] | .days / .step_s | near(1e12 / (64 * 2048) / 86400; 1e-9)'
}

@test "the table fits a terminal and says that it is an estimate" {
    run -0 stagecut plan deepseek-v3 --hardware h100-sxm --gpus 1024 --seq-len 4096 --global-batch 4096 --tokens 14T
    [[ $output == *"This is an estimate"* && $output == *Rejected:* ]]
    [ "$(wc -L <<<"$output")" -le 100 ]
}

@test "a size between two measured ones is interpolated, and says so" {
    printf '%s\n' cutpoint,microbatch,forward_s,backward_s,parameters,saved_bytes,output_bytes \
        0,1,0.002,0.004,0,0,0 0,4,0.005,0.010,0,0,0 >table.csv
    stagecut import table.csv -o table.h5
    stagecut explain table.h5 --gpus 1 --global-batch 2 --microbatch 2 --memory 1GB --json |
        holds '(.step_s | near(0.009; 1e-9)) and .sources.interpolated == 1'
    refused 2 "was not measured" stagecut explain table.h5 --gpus 1 --global-batch 8 --microbatch 8
}

@test "a user's hardware file may start from a built-in, or from nothing" {
    echo '{"base": "a100-80gb", "memory": "20GB", "reserve": "1GB"}' >gpu.json
    stagecut explain gpt2 --hardware gpu.json --gpus 1 --global-batch 1 --json |
        holds '.cluster | .memory_bytes == 20e9 and .reserve_bytes == 1e9 and .hardware.bf16_tflops == 312'
    echo '{"memory": "20GB", "bf16_tflops": 100}' >gpu.json
    refused 2 memory_bandwidth stagecut plan gpt2 --hardware gpu.json --gpus 1 --global-batch 1
    echo '{"base": "h200", "matrix_efficiency": 75}' >gpu.json
    refused 2 "from 0.001 to 1" stagecut plan gpt2 --hardware gpu.json --gpus 1 --global-batch 1
}

@test "every built-in GPU plans" {
    for file in "$ROOT"/profiles/hardware/*.json; do
        stagecut plan gpt2 --hardware "$(basename "$file" .json)" --gpus 4 --global-batch 16 --json | sound 16 14
    done
}

@test "bad requests name the cause" {
    ask=(llama-3-8b --hardware h100-sxm --gpus 8 --global-batch 64)
    refused 2 "'experts'" stagecut plan "${ask[@]}" --ep 2
    refused 2 "'batch'" stagecut explain "${ask[@]}" --microbatch 3
    refused 2 "'microbatch-groups'" stagecut explain "${ask[@]}" --pp 4 --chunks 2 --microbatch 16
    refused 2 "does not divide 8 GPUs" stagecut explain "${ask[@]}" --pp 3
    refused 2 "cannot exceed --gpus" stagecut plan "${ask[@]}" --tp 4 --pp 4
    refused 2 "34 cutpoints" stagecut plan "${ask[@]}" --split 10,10
    refused 2 "--memory" stagecut plan "${ask[@]}" --memory lots
    refused 2 "--glob" stagecut plan llama-3-8b --hardware h100-sxm --gpus 8 --glob 64
    refused 2 "--global-batch is missing" stagecut plan llama-3-8b --hardware h100-sxm --gpus 8
    refused 2 "add --hardware" stagecut plan llama-3-8b --gpus 8 --global-batch 64
    refused 2 "h100-sxm" stagecut plan llama-3-8b --hardware h100-smx --gpus 8 --global-batch 64
    refused 2 "has no fp8" stagecut plan gpt2 --hardware a40 --gpus 8 --global-batch 64 --precision fp8
    refused 2 "--gpus" stagecut plan gpt2 --hardware a40 --gpus 99999999999999999999 --global-batch 64
}

# first_step_s TABLE FLAG...: of a layer table in search/.
first_step_s() {
    [ -f "$1.h5" ] || stagecut import "$BATS_TEST_DIRNAME/search/$1.csv" -o "$1.h5" >/dev/null
    stagecut plan "$1.h5" --gpus 8 --bandwidth 100GB/s,10GB/s --no-advice --json "${@:2}" | jq '.plans[0].step_s'
}

@test "a table's uneven layers keep the laws" {
    for gib in 32 33 34 35; do
        first_step_s more-memory --global-batch 16 --memory ${gib}GiB --top 1
    done | jq -s . | holds 'length == 4 and . == (sort | reverse) and .[0] > .[3]'
    for top in 1 10; do
        first_step_s top1 --global-batch 16 --memory 16GiB --top $top
    done | jq -s . | holds 'length == 2 and .[0] == .[1]'
    for flag in --top=1 --exhaustive --chunks=3; do
        first_step_s eight-layers --global-batch 8 --memory 16GiB $flag
    done | jq -s . | holds 'length == 3 and .[0] == .[1] and .[0] <= .[2]'
}
