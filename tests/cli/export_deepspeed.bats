#!/usr/bin/env bats
# DeepSpeed and PyTorch, as far as it needs neither; tests/referee lets them run the exports.
# shellcheck disable=SC2016  # jq has variables of its own.
load ../helpers

PARAMETERS=8030261248 # of Llama 3 8B
LLAMA=(llama-3-8b --hardware h100-sxm --reserve 0 --global-batch 16)
explained() { stagecut explain "$@" --json | tee plan.json; }
deepspeed() { explained "${LLAMA[@]}" --for deepspeed "$@"; }

@test "on short sequences the optimizer's step is DeepSpeed's peak" {
    # Weights 2, gradients 2, state 12, and two fp32 copies of the gradients.
    deepspeed --gpus 1 --seq-len 16 | holds ".peak_bytes | near(24 * $PARAMETERS; 1e-6)"
    # On a quarter: state 12, gradients 2, their flat copy 2 and its cast 4.
    deepspeed --gpus 4 --zero 2 --seq-len 16 | holds ".peak_bytes | near((2 + 20 / 4) * $PARAMETERS; 0.002)"
}

@test "ZeRO-3 holds a block's experts three times in its first step" {
    buffers() {
        explained "$1" --for deepspeed --hardware h100-sxm --gpus 256 --global-batch 256 --zero 3 \
            --seq-len 16 --recompute full "${@:2}" | jq '.ranks[0].memory_bytes.buffers'
    }
    experts=$((2 * 256 * 3 * 7168 * 2048)) # DeepSeek-V3's, in bytes; the bucket is 2% of them
    buffers deepseek-v3 | holds ". / $experts | near(3; 0.01)"
    buffers deepseek-v3 --lora 8 --lora-targets o_proj | holds ". / $experts | near(2; 0.02)"
}

@test "on one GPU the search tries ZeRO, which holds less there" {
    stagecut plan qwen3-4b --hardware h100-sxm --gpus 1 --global-batch 8 --for deepspeed --json |
        holds '.plans[0].zero == 3'
}

@test "a fine-tuning job that ran in 80 GiB fits with its fused loss" {
    echo '{"model_type": "qwen2", "hidden_size": 5120, "intermediate_size": 27648,
        "num_hidden_layers": 64, "num_attention_heads": 40, "num_key_value_heads": 8,
        "vocab_size": 152064, "max_position_embeddings": 32768}' >config.json
    job=(config.json --hardware a100-80gb --for deepspeed --seq-len 8192 --gpus 8 --zero 3
        --global-batch 16 --recompute full)
    explained "${job[@]}" | holds '.fits | not'
    explained "${job[@]}" --loss fused --grad-precision bf16 | holds .fits
}

@test "the settings reach DeepSpeed's JSON, and those that it lacks are refused" {
    deepspeed --gpus 8 --zero 1 >/dev/null
    stagecut export plan.json | holds 'has("data_types") | not'
    deepspeed --gpus 8 --zero 1 --grad-precision fp32 >/dev/null
    stagecut export plan.json | holds '.data_types.grad_accum_dtype == "fp32" and
        .communication_data_type == "fp32" and .bf16.immediate_grad_update'
    deepspeed --gpus 8 --zero 3 --master-weights none >/dev/null
    stagecut export plan.json | holds '.bf16 | .bf16_master_weights_and_grads and .bf16_optimizer_states'
    refused 2 "need --zero 1, 2 or 3" deepspeed --gpus 8 --grad-precision fp32
    refused 2 "needs --zero 1, 2 or 3" deepspeed --gpus 8 --master-weights none
    refused 2 "go only together" deepspeed --gpus 8 --zero 2 --moment-precision bf16
    refused 2 "whole logits" deepspeed --gpus 8 --pp 2 --loss fused
    refused 2 "--loss" deepspeed --gpus 8 --loss chunked
    refused 2 "over all of dp" deepspeed --gpus 8 --zero 2 --shard-size 4
}

@test "a script with Hugging Face's Trainer gets the Trainer's flags, and any other DeepSpeed's" {
    deepspeed --gpus 8 --zero 3 >/dev/null
    stagecut export plan.json -o run
    launched() { bash -c 'torchrun() { echo "$*"; }; . run/launch.sh'; }
    echo 'parser = HfArgumentParser(ModelArguments)' >trainer.py
    echo 'deepspeed.initialize(args=args)' >own.py
    [[ $(TRAIN_SCRIPT=trainer.py launched) == *" --deepspeed $PWD/run/ds_config_trainer.json "*" --bf16 true "* ]]
    [[ $(TRAIN_SCRIPT=own.py launched) == *" --deepspeed_config $PWD/run/ds_config.json" ]]
    [[ $(TRAIN_SCRIPT=own.py HF_TRAINER=1 launched) == *" --gradient_accumulation_steps 2 "* ]]
    [[ $(TRAIN_SCRIPT=trainer.py HF_TRAINER=0 launched) == *" --deepspeed_config "* ]]
    holds '.optimizer.params.lr == "auto"' run/ds_config_trainer.json
    holds '[.. | select(. == "auto")] == []' run/ds_config.json
}

@test "each family gets an attention that transformers has for it" {
    job=(--hardware h100-sxm --gpus 1 --global-batch 1 --for pytorch)
    explained gemma-2-9b "${job[@]}" >/dev/null
    stagecut export plan.json | grep -x 'ATTENTION = "flex_attention"'
    echo '{"model_type": "bloom"}' >bloom.json
    refused 2 "--attention standard" stagecut explain bloom.json "${job[@]}"
}

@test "a PyTorch stage keeps a buffer for each microbatch of the step" {
    job=(llama-3-8b --hardware h100-sxm --gpus 4 --pp 4 --split "9,8,8,9" --for pytorch --seq-len 1024)
    { explained "${job[@]}" --global-batch 8 && explained "${job[@]}" --global-batch 72; } | jq -s . |
        holds '[range(4) as $s | .[1].stages[$s].peak_bytes - .[0].stages[$s].peak_bytes] ==
            ([1, 2, 2, 1] | map(. * 64 * 1024 * 4096 * 2))'
}

@test "hpZ adds a copy of the weights to each group, which then gathers inside its node" {
    job=(llama-3-8b --for deepspeed --hardware h100-sxm --gpus 32 --zero 3 --global-batch 256
        --bandwidth "1000TB/s,1GB/s")
    stagecut explain "${job[@]}" --json >all.json
    stagecut explain "${job[@]}" --shard-size 8 --json >groups.json
    parameters=$(stagecut show llama-3-8b --json | jq .parameters)
    holds ".peak_bytes - $(jq .peak_bytes all.json) | near(2 * $parameters / 8; 1e-6)" groups.json
    # Of 8 microbatches' 16 gathers and 8 reductions, one gather and the reductions still cross.
    holds ".step_s / $(jq .step_s all.json) | near(9 / 24; 0.01)" groups.json
    stagecut export groups.json -o run
    stagecut review run --model llama-3-8b --hardware h100-sxm --gpus 32 --no-advice --json |
        holds '.current.settings.shard_size == 8'
}

@test "compiled modules are faster, and are taken to hold as much" {
    for framework in deepspeed transformers pytorch; do
        job=(qwen3-4b --for "$framework" --hardware h200 --gpus 1 --global-batch 1)
        stagecut explain "${job[@]}" --json >plain.json
        stagecut explain "${job[@]}" --compile yes --json >plan.json
        holds ".step_s < 0.95 * $(jq .step_s plain.json)" plan.json
        holds ".peak_bytes | near($(jq .peak_bytes plain.json); 0.001)" plan.json
        stagecut export plan.json -o "$framework"
        stagecut review "$framework" --model qwen3-4b --hardware h200 --no-advice --json |
            holds '.current.settings.compile == "yes"'
    done
}
