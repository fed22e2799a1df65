#!/usr/bin/env bats
load cuda

@test "gpu-check's PyTorch block runs forward and backward, here on the CPU" {
    run -0 --separate-stderr "$("$ROOT/scripts/python-env")" "$ROOT/scripts/gpu-check-block.py" \
        --device cpu --tokens 4
    [[ $output =~ ^[0-9.]+\ (flash|unfused)$ ]]
}
