#!/usr/bin/env bats
# What torchtitan holds, against the peaks of its 0.4 under `stagecut check`, which takes too long here.
load planning

@test "in one round of interleaving, a stage holds its own blocks' gradients, dense or with experts" {
    jq '.num_hidden_layers = 8' "$ROOT/profiles/models/deepseek-v3.json" >short.json
    while read -r split first last; do
        explain short.json --for torchtitan --seq-len 4096 --dp 4 --pp 2 --cp 4 --ep 2 --zero 3 --chunks 2 \
            --recompute full --global-batch 8 --reserve 0 --split "$split" |
            holds "[.stages[0, 1].peak_bytes / 1073741824] | (.[0] | near($first; 0.01)) and (.[1] | near($last; 0.01))"
    done <<<$'2,3,2,3 96.13 117.97\n4,2,2,2 99.18 123.33'
}
