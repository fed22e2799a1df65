#!/usr/bin/env bash
# What health says of many clusters of mock GPUs, each profiled in full with its own seed.
# usage: healthy_clusters.sh [NODESxGPUS:FIRST-LAST...], where the range is of seeds
# DOUBLE_SLOW_NVLINK in the environment plants a fault; see tests/cuda/doubles/fabric.h.
set -euo pipefail
build=$(realpath "${STAGECUT_BUILD:-$(dirname "$0")/../../build}")
cd "$(mktemp -d)"
trap 'rm -rf "$PWD"' EXIT
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_pml=ob1
export LD_LIBRARY_PATH=$build/tests/cuda/doubles

[ $# -gt 0 ] || set -- 1x8:1-50 2x8:1-5 2x4:1-15 4x2:1-10 3x2:1-20
for clusters; do
    IFS=x: read -r nodes per_node seeds <<<"$clusters"
    echo "$nodes x $per_node GPUs:"
    DOUBLE_GPUS=$((nodes * per_node)) DOUBLE_GPUS_PER_NODE=$per_node \
        mpirun --oversubscribe --bind-to none --mca btl self,vader -np $((nodes * per_node)) \
        "$build/tests/cluster/seeded_clusters" "$build/libstagecut-cuda.so" "$seeds" "" |
        sort | uniq -c
done
