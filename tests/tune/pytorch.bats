#!/usr/bin/env bats
# Tunes a real training script, on two processes that talk over loopback.
load ../helpers

@test "the best trial is the one whose log has the shortest steps" {
    local python
    python=$("$ROOT/scripts/python-env")
    unset PYTHONDONTWRITEBYTECODE # or every trial would compile PyTorch again
    export OMP_NUM_THREADS=1 GLOO_SOCKET_IFNAME=lo
    echo '{"model_type": "gpt2", "n_embd": 64, "n_layer": 2, "n_head": 4, "n_positions": 32,
           "vocab_size": 256, "tie_word_embeddings": false}' >config.json
    stagecut plan config.json --hardware a100-80gb --for pytorch --gpus 2 --global-batch 8 \
        --microbatch 4 --recompute none --schedule 1f1b --json |
        jq '.plans |= map(select(.gpus == 2))' >plans.json
    stagecut tune plans.json --json --metric ms/step -o out -- "$python" "$BATS_TEST_DIRNAME/train.py" \
        --pp '{pp}' --microbatch '{microbatch}' --microbatches '{microbatches}' >result.json
    holds '[.trials[] | [.dp, .pp, .status]] | sort == [[1, 2, "ok"], [2, 1, "ok"]]' result.json
    read -r mean pp < <(for log in out/task_*/output.log; do
        awk '/ms\/step/ && n++ { sum += $3; pp = $2 + 0 } END { print sum / (n - 1), pp }' "$log"
    done | sort -g)
    holds ".best | .pp == $pp and (.metric | near($mean; 1e-4))" result.json
}
