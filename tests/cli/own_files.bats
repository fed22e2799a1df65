#!/usr/bin/env bats
# Hardware, calibration and model files as people write them, and Hugging Face's cache.
# shellcheck disable=SC2016,SC2088  # The product expands these.
load ../helpers

# on KEYS: explains a job on an H100 with those keys changed.
on() {
    echo "{\"base\": \"h100-sxm\", \"name\": \"ours\"${1:+, $1}}" >gpu.json
    stagecut explain gpt2 --hardware gpu.json --gpus 1 --global-batch 1 --json "${@:2}"
}

@test "null is an absent key in a hardware file and in a model of our format" {
    expected=$(on)
    for key in bf16_tflops memory launch overlap reserve chip; do
        [ "$(on "\"$key\": null")" = "$expected" ]
    done
    echo '{"input_width": 64, "cutpoints": [{"repeat": null, "ops": [{"op": "layernorm", "bias": null}]}]}' >m.json
    stagecut show m.json --json | holds '.parameters == 128'
    printf '%s\n' '```json' "$(<m.json)" '```' >pasted.json
    stagecut show pasted.json --json | holds '.parameters == 128'
}

@test "a key that is there twice, or is no text, is refused" {
    refused 2 "duplicate object key" on '"memory": "40GB", "memory": "80GB"'
    refused 2 '"chip" should be text' on '"chip": 100'
    echo '{"input_width": 64, "input_width": 32, "cutpoints": [{"ops": [{"op": "rmsnorm"}]}]}' >m.json
    refused 2 "duplicate object key" stagecut show m.json
}

@test "a figure in another unit is refused with that unit, in a calibration too" {
    for slip in memory:80=80GiB 'memory:"80MB"=80GiB' 'memory_bandwidth:"3.35GB/s"=3.35TB/s' fp8_tflops:1979e12=1979 \
        network_bandwidth:25000=25000MB/s node_latency:1=1ms launch:4=4us reserve:5=5GiB dispatch:60=60us; do
        pair=${slip%=*}
        refused 2 "write it as ${slip#*=}" on "\"${pair%:*}\": ${pair#*:}"
    done
    on '"memory": "1000GB", "network_bandwidth": 1e18' | holds '.cluster.memory_bytes == 1e12'
    jq '.factors.reserve = 5' "$ROOT/tests/frozen/calibration-1.json" >fit.json
    refused 2 "write it as 5GiB" on "" --calibration fit.json
}

@test "--hardware takes nvidia-smi's name, but not one that fits several GPUs" {
    ask=(stagecut explain gpt2 --gpus 1 --global-batch 1 --json --hardware)
    for pair in "NVIDIA H100 80GB HBM3:h100-sxm" NVIDIA\ A100-SXM4-40GB:a100-40gb "NVIDIA H100 PCIe:h100-pcie"; do
        diff <("${ask[@]}" "${pair%:*}") <("${ask[@]}" "${pair#*:}")
    done
    "${ask[@]}" "Tesla V100-SXM2-16GB" | holds '.cluster.memory_bytes | near(16 * 1073741824; 0.02)'
    refused 2 "a100-" "${ask[@]}" A100
}

# cached FOLDER REVISION LAYERS: adds a revision of a/b to a cache.
cached() {
    mkdir -p "$1/models--a--b/"{refs,"snapshots/$2"}
    echo "{\"model_type\": \"gpt2\", \"n_layer\": $3}" >"$1/models--a--b/snapshots/$2/config.json"
}

@test "the cache is found where huggingface_hub finds it" {
    unset HF_HOME HF_HUB_CACHE HUGGINGFACE_HUB_CACHE XDG_CACHE_HOME
    cached "home/h[f]*/huggingface/hub" 1a 3
    for setting in "HF_HOME=~/h[f]*/huggingface" 'HF_HUB_CACHE=$PLACE/huggingface/hub' \
        'HUGGINGFACE_HUB_CACHE=${PLACE}/huggingface/hub' "XDG_CACHE_HOME=~/h[f]*"; do
        env HOME="$PWD/home" PLACE="$PWD/home/h[f]*" "$setting" stagecut show a/b --json | holds '.cutpoints | length == 5'
    done
}

@test "of several cached revisions, only main is taken" {
    export HF_HUB_CACHE=$PWD/hub
    cached hub 1a 3 && cached hub 2b 4
    refused 2 "2 revisions, and none is main" stagecut show a/b
    printf 2b >hub/models--a--b/refs/main
    stagecut show a/b --json | holds '.cutpoints | length == 6'
}
