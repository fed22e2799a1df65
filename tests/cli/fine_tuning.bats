#!/usr/bin/env bats
# Hugging Face's Trainer, as far as it needs no Python; tests/frameworks has its parsers.
# shellcheck disable=SC2016  # jq has variables of its own.
load ../helpers

PARAMETERS=8030261248 # of Llama 3.1 8B
LLAMA=(llama-3.1-8b --for transformers --global-batch 8)
explained() { stagecut explain "${LLAMA[@]}" --hardware h100-sxm --reserve 0 "$@" --json | tee plan.json; }
part() { explained --seq-len 16 "${@:2}" | jq ".ranks[0].memory_bytes.$1 / $PARAMETERS"; }

@test "a model that one card cannot train gets advice, with which it can" {
    job=("${LLAMA[@]}" --hardware rtx-4090 --gpus 1)
    run -3 --separate-stderr stagecut plan "${job[@]}" --json
    mapfile -t offers < <(jq -r '.advice[] | select(.fits) | .flags' <<<"$output")
    [[ ${offers[*]} == *--lora* ]]
    for flags in "${offers[@]}"; do
        # shellcheck disable=SC2086  # several flags
        overriding stagecut plan "${job[@]}" $flags --json >plan.json
        stagecut export plan.json >/dev/null
    done
}

@test "a model that FSDP shards only with master weights is advised to take them" {
    run -3 --separate-stderr stagecut plan glm-4.5-air --hardware h200 --gpus 32 --global-batch 64 \
        --for transformers --json
    holds 'any(.advice[]; .fits and .flags == "--master-weights fp32")' <<<"$output"
}

@test "DDP keeps a second copy of the gradients, and FSDP no 16-bit shard beside its master" {
    [ "$(part buffers --gpus 1)" = 0 ]
    [ "$(part buffers --gpus 2)" = 2 ]
    [ "$(part weights --gpus 4 --zero 3)" = 0.5 ]
    [ "$(part weights --gpus 4 --zero 3 --master-weights fp32)" = 0 ]
}

@test "each ZeRO stage is exported for the engine that runs it" {
    exported() { explained "$@" >/dev/null && stagecut export plan.json --json; }
    exported --gpus 1 | holds '.files["accelerate.yaml"] | test("distributed_type: \"NO\"")'
    exported --gpus 2 | holds '.files["accelerate.yaml"] | test("MULTI_GPU")'
    exported --gpus 2 --zero 2 --offload optimizer | holds '.files["ds_config.json"] | fromjson |
        .zero_optimization | .stage == 2 and .offload_optimizer.device == "cpu"'
    exported --gpus 2 --zero 3 --offload optimizer,weights | holds '.files |
        (.["accelerate.yaml"] | test("fsdp_offload_params: true")) and (.["launch.sh"] | test("sync_each_batch"))'
}

@test "accelerate starts on each node the ranks that were planned there" {
    stagecut explain gpt2 --for transformers --hardware h100-sxm --gpus 11 --global-batch 11 --json >plan.json
    stagecut export plan.json -o run
    for node in 0 1; do
        NODE_RANK=$node MASTER_ADDR=127.0.0.1 TRAIN_SCRIPT=t bash -c 'accelerate() { echo "$*"; }; . run/launch.sh'
    done >launched
    # It divides that figure by the nodes.
    [ "$(grep -o 'num_processes [0-9]*' launched | xargs)" = "num_processes 16 num_processes 6" ]
}

@test "settings that the Trainer cannot combine are refused with the reason" {
    while IFS='|' read -r words flags; do
        # shellcheck disable=SC2086  # several flags
        refused 2 "$words" explained --gpus 2 $flags
    done <<'END'
runs no pipeline|--pp 2
need --zero 1, 2 or 3|--master-weights fp32
fp16 needs --master-weights fp32|--precision fp16
use --zero 0 or 3|--lora 8 --zero 2
but nf4|--lora 8 --quantize int8 --zero 3
int8 moments need --zero 0|--moment-precision int8 --zero 3
type of the stepped weights|--grad-precision fp32
needs --zero 1 or 2|--offload optimizer --zero 3
give --offload optimizer,weights|--offload weights --zero 3
needs --recompute full|--offload activations
what DPO needs|--method dpo --loss fused
END
}

@test "published runs of the Trainer: memory within 5%, or 10% if quantised, and time within 8%" {
    need_data
    runs=$STAGECUT_TEST_DATA/recent/runs/fms.csv
    stagecut predict "$runs" --json >predicted.json
    jq -R 'split(",")' "$runs" | jq -s --slurpfile all predicted.json '.[0] as $keys |
        [.[1:], $all[0].runs] | transpose | map((.[0] | [$keys, .] | transpose | map({(.[0]): .[1]}) | add) + .[1])' |
        holds 'def mean(f): map(f | fabs) | add / length;
            map(select(.status == "ok")) as $ran |
            def memory($quantised): $ran | map(select(.features | test("quantize") == $quantised)) |
                mean(.peak_bytes / (.mem_bytes | tonumber) - 1);
            memory(false) < 0.05 and memory(true) < 0.1 and
            ($ran | mean(.step_s / (.iter_s | tonumber) - 1)) < 0.08 and
            mean(if .fits == (.status == "ok") then 1 else 0 end) >= 0.95'
}

@test "each technique of torchtune's table lowers our memory, as it did theirs" {
    need_data
    stagecut predict "$STAGECUT_TEST_DATA/recent/runs/torchtune.csv" --json |
        holds '[.runs[].peak_bytes] | length == 9 and . == (unique | reverse)'
}
