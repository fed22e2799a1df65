#!/usr/bin/env bats
# Each framework gets an interpreter of its own: their imports patch PyTorch, and do not mix.
load ../helpers

setup_file() {
    PYTHON=$("$ROOT/scripts/python-env")
    unset PYTHONDONTWRITEBYTECODE # or every test would compile PyTorch again
    export PYTHON OMP_NUM_THREADS=1 HF_HUB_OFFLINE=1 GLOO_SOCKET_IFNAME=lo
}

check() { "$PYTHON" -W ignore "$BATS_TEST_DIRNAME/$1" --buffer; }

check_older_torchtitan() {
    PYTHONPATH=${PYTHON%/bin/python}/older/torchtitan-$1 check test_torchtitan.py
}

@test "Megatron-LM" { check test_megatron.py; }
@test "torchtitan 0.4" { check test_torchtitan.py; }
@test "torchtitan 0.3" { check_older_torchtitan 0.3.0; }
@test "torchtitan 0.2" { check_older_torchtitan 0.2.2; }
@test "DeepSpeed" { check test_deepspeed.py; }
@test "nanotron" { check test_nanotron.py; }
@test "training with torch.distributed.pipelining" { check test_train_pipeline.py; }
@test "timing PyTorch modules" { check test_time_layers.py; }
@test "names in Python, TOML and YAML" { check test_names.py; }
