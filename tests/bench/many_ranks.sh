#!/usr/bin/env bash
# How the profiler and its file scale: a generated profile of 16,384 ranks, and 32 real ranks.
set -euo pipefail
build=$(realpath "${STAGECUT_BUILD:-$(dirname "$0")/../../build}")
PATH=$build:$build/tests/cluster:$PATH
cd "$(mktemp -d)"
trap 'rm -rf "$PWD"' EXIT

# timed LABEL COMMAND...: health's status 4 is no failure.
timed() {
    local TIMEFORMAT="  $1: %R s, of which the CPU worked %U + %S s"
    time "${@:2}" >log 2>&1 || [ $? -eq 4 ] || { cat log && exit 1; }
}

for ranks in 1024 4096 16384; do
    echo "$ranks generated ranks: $(generate_profile $ranks $ranks.h5)"
    stat -c %s $ranks.h5 | awk '{ printf "  file: %.1f MB\n", $1 / 1e6 }'
    timed health stagecut health $ranks.h5
    timed "plan, one layout" stagecut plan $ranks.h5 --global-batch $ranks --tp 8 --pp 8 \
        --microbatch 1 --zero 1 --schedule 1f1b
    timed plan stagecut plan $ranks.h5 --global-batch $ranks
done

echo "32 real ranks on $(nproc) cores:"
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
timed "GPT-2 and all 992 links" mpirun --oversubscribe --bind-to none -np 32 \
    stagecut profile gpt2 --device cpu --seq-len 128 --microbatch 1 -o real.h5
grep ', in \|measured' log
