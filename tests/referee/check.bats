#!/usr/bin/env bats
# shellcheck disable=SC2016,SC2154  # jq has variables of its own, and bats sets stderr.
load ../frameworks/python

@test "the counter of live bytes" { check test_memory.py; }

@test "a plan that fits passes, with tensors that add up to the peak" {
    echo '{"model_type": "llama", "num_hidden_layers": 4}' >config.json
    stagecut plan config.json --for pytorch --hardware h100-sxm --gpus 2 --pp 2 --global-batch 4 \
        --json >plans.json
    stagecut check plans.json --python "$PYTHON" --json | jq -s . - plans.json | holds '
        .[1].plans[0] as $plan | .[0] | .reserve_bytes as $reserve |
        .launches and .fits and [.ranks[].rank] == [0, 1] and
        .predicted_peak_bytes == $plan.peak_bytes and
        (.peak_bytes - $reserve | near($plan.peak_bytes - $reserve; 0.03)) and
        all(.ranks[]; ([.tensors[].bytes] | add) + $reserve == .peak_bytes)'
}

@test "a plan that was promised too little memory fails, and shows what fills it" {
    echo '{"model_type": "llama", "num_hidden_layers": 2}' >config.json
    stagecut explain config.json --for pytorch --hardware h100-sxm --gpus 1 --global-batch 1 \
        --bytes-per-parameter 1 --memory 4GiB --reserve 0 --json >plan.json
    holds .fits plan.json
    run -3 --separate-stderr stagecut check plan.json --python "$PYTHON"
    [[ $stderr == *"does not fit: PyTorch needs"* ]]
    # Adam's two moments of the embedding and of the head
    [[ $output == *"1000 MiB"*" 4  bfloat16[32000, 4096]"*"Adam"* ]]
}

@test "a plan that the framework refuses fails, with the framework's own words" {
    echo '{"model_type": "llama", "num_hidden_layers": 2, "pad_token_id": 99999}' >config.json
    stagecut explain config.json --for pytorch --hardware h100-sxm --gpus 1 --global-batch 1 --json >plan.json
    run -1 --separate-stderr stagecut check plan.json --python "$PYTHON" --json
    [[ $stderr == *"PyTorch does not run this plan"*"num_embeddings"* ]]
    holds '(.launches or .fits | not) and (.error.traceback | test("modeling_llama"))' <<<"$output"
}

@test "DeepSpeed's ZeRO-3 trains adapters on experts that it does not know" {
    sed 's/"num_hidden_layers": *[0-9]*/"num_hidden_layers": 3/' \
        "$ROOT/profiles/models/glm-4.5-air.json" >config.json
    stagecut explain config.json --for deepspeed --hardware h100-sxm --gpus 8 --global-batch 8 \
        --seq-len 512 --zero 3 --lora 8 --recompute full --json >plan.json
    stagecut check plan.json --python "$PYTHON" --json | holds '.launches and .fits'
}
