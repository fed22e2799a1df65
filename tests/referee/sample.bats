#!/usr/bin/env bats
# A sample of the benchmark, which fails on a missed target. Its models are cut down to save time.
load ../frameworks/python

sample() { "$PYTHON" "$ROOT/tests/bench/referee_sweep.py" "$1" --layouts 5 --jobs 1 --layers 8 "${@:2}"; }

@test "Megatron-LM" { sample megatron; }
@test "Megatron-LM with experts and rarer settings" { sample megatron --settings --models qwen3-30b-a3b; }
@test "torchtitan" { sample torchtitan; }
@test "torchtitan with rarer settings" { sample torchtitan --settings; }
@test "DeepSpeed" { sample deepspeed; }
@test "PyTorch" { sample pytorch; }
@test "Hugging Face's Trainer" { sample transformers; }
