#!/usr/bin/env bats
# The bundle on a bare machine: its driver is a mock, and so are the libraries in its wheels.
# shellcheck disable=SC2016,SC2154  # The commands' own shells expand these; bats sets stderr.
load check

# wheel NAME LIBRARY...: as PyTorch's wheels lay NVIDIA's libraries out.
wheel() {
    mkdir -p "site/nvidia/$1/lib"
    for library in "${@:2}"; do
        cp "$DOUBLES/lib$library".so.* "site/nvidia/$1/lib"
    done
}

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    [ -e "$DOUBLES/libcudnn.so" ] && [ -e "$DOUBLES/libnccl.so" ] || return 0
    command_that cmake true
    PATH=$PWD/bin:$PATH STAGECUT_BUILD=$BUILD "$ROOT/scripts/gpu-bundle" bundle.tar.gz
    mkdir "any place" driver
    tar -xzf bundle.tar.gz -C "any place"
    cp "$DOUBLES"/lib{cuda.so.1,nvidia-ml.so.1,double_core.so,cuda_emulat*.so} driver
    wheel cu13 cudart cublasLt
    wheel cudnn cudnn
    wheel nccl nccl
    BUNDLE="$PWD/any place/stagecut-gpu" TORCH=$("$ROOT/scripts/python-env")
    export BUNDLE TORCH
}

# bare [NAME=VALUE...] COMMAND...: where neither our libraries nor our source or build are.
bare() {
    HIDDEN="$BUILD $ROOT/src $ROOT/scripts $ROOT/profiles" "$ROOT/tests/cuda/bare_root.sh" "$@"
}

# rented [NAME=VALUE...] COMMAND...: the same, with a driver and with PyTorch's wheels.
rented() {
    bare LD_LIBRARY_PATH="$BATS_FILE_TMPDIR/driver" PYTHON="$TORCH" \
        PYTHONPATH="${SITE:-$BATS_FILE_TMPDIR/site}" "$@"
}

need_root() {
    unshare --mount --net true || skip "this needs mount and network namespaces"
}

@test "it is under 45 MB, and needs nothing of the machine but the C runtime" {
    [ "$(stat -c %s "$BATS_FILE_TMPDIR/bundle.tar.gz")" -lt 45000000 ]
    LD_LIBRARY_PATH=$BUNDLE/lib ldd "$BUNDLE"/bin/stagecut{,-mpi} | grep ' => ' | grep -vF "$BUNDLE" >outside
    run -1 grep -vE '^\s+lib(c|m|mvec|resolv|gcc_s|stdc\+\+)\.so' outside
}

@test "the program plans, and profiles without mpirun, where it could not start unaided" {
    need_root
    run -127 bare "$BUNDLE/bin/stagecut" --version
    ln -s "$BUNDLE/stagecut" link
    bare ./link plan gpt2 --hardware h100-sxm --gpus 8 --global-batch 64 --json | holds '.plans != []'
    rented ./link profile llama-3-8b -o p.h5 --gpus 8 --global-batch 64 --json | holds '.plans != []'
    shown '.devices[0].backend == "cuda"'
}

@test "the check runs both halves, and calls nothing on mocks a pass or a measurement" {
    need_root
    rented DOUBLE_CLOCK_LOG="$PWD/clocks" "$BUNDLE/check" backend --case rope --case linear -o out
    run -0 --separate-stderr rented DOUBLE_CLOCK_LOG="$PWD/clocks" "$BUNDLE/check" job -o out
    output=$(<out/summary.txt)
    row "libraries +pass +$BATS_FILE_TMPDIR/site/nvidia/cu13/lib "
    for part in bf16 fp16 fp32 fp8 kernels products fp8-speed profile-1b profile-8b; do
        row "$part +mock"
    done
    row "block +mock .*ran on the CPU"
    row "train +mock .*a tiny model trained on the CPU"
    [ "$(row "  --gpus 1 --microbatch [124] +[0-9.]+ +[0-9.]+ +[-+]" | wc -l)" -eq 3 ]
    [ "$(row "These are mocks" | wc -l)" -eq 2 ]
    [ ! -e clocks ]
    [ "$(find out -type f | wc -l)" -le 8 ]
    tar -tzf out/logs.tar.gz >packed
    grep kernels.log packed
    grep layout-3/train.log packed
}

@test "without a GPU, cuDNN or NCCL the check says so" {
    need_root
    run -1 --separate-stderr bare "$BUNDLE/check" -o out
    row "driver +FAIL +this machine has no GPU"
    for library in cuDNN NCCL; do
        cp -r "$BATS_FILE_TMPDIR/site" "site-$library"
        rm "site-$library/nvidia/${library,,}"/lib/*
        SITE=$PWD/site-$library run -1 --separate-stderr rented "$BUNDLE/check" -o out
        row "libraries +FAIL +no $library;"
        row "  Searched .*$PWD/site-$library/nvidia/${library,,}/lib, .*/usr/local/cuda/lib64"
    done
}

@test "a trainer that the bundle starts keeps its own libraries" {
    "$BUNDLE/stagecut" plan gpt2 --hardware h100-sxm --gpus 1 --global-batch 8 --top 1 --json >plan.json
    run env -u LD_LIBRARY_PATH "$BUNDLE/stagecut" tune plan.json -o trials -- \
        sh -c 'echo "[$LD_LIBRARY_PATH]" >"$0"' "$PWD/seen"
    [ "$(<seen)" = "[]" ]
}

# The real CMake configures the source that the bundle carries, beside a toolkit that has neither
# library. In place of a build, it gets the plug-in that has neither.
@test "a build on the machine finds cuDNN and NCCL in the wheels, and then in CUDNN_ROOT" {
    local toolkit
    toolkit=$(realpath "$(dirname "$(sed -n 's/^CMAKE_CUDA_COMPILER:[A-Z]*=//p' "$BUILD/CMakeCache.txt")")/..")
    [ -e "$toolkit/include/cudnn_graph.h" ] && [ -e "$toolkit/include/nccl.h" ] ||
        skip "this toolkit has no headers of cuDNN and NCCL to copy into the wheels"
    for folder in bin include lib64; do
        mkdir -p "toolkit/$folder"
        find "$toolkit/$folder/" -mindepth 1 -maxdepth 1 ! -name '*cudnn*' ! -name '*nccl*' \
            -exec ln -s -t "toolkit/$folder" {} +
    done
    ln -s "$toolkit"/{nvvm,targets} toolkit
    cp -r "$BATS_FILE_TMPDIR/site" .
    mkdir site/nvidia/{cudnn,nccl}/include
    cp "$toolkit"/include/cudnn* site/nvidia/cudnn/include
    cp "$toolkit/include/nccl.h" site/nvidia/nccl/include
    cp -r site/nvidia/cudnn newer
    command_that cmake '[ "$1" = --build ] ||
        exec '"$(command -v cmake)"' "$@" -DCMAKE_FIND_USE_CMAKE_SYSTEM_PATH=OFF
        cp '"$BUILD"'/stagecut-gpu-check "$2"; cp '"$DOUBLES"'/liblean.so "$2/libstagecut-cuda.so"'
    build_there() {
        LD_LIBRARY_PATH=$DOUBLES STAGECUT_BUILD=$PWD/built PATH=$PWD/bin:$PATH CUDACXX=$PWD/toolkit/bin/nvcc \
            PYTHON=$TORCH "$BUNDLE/source/scripts/gpu-check" fp32 --case silu
    }
    run -1 --separate-stderr build_there
    row "  The plug-in was built without cuDNN, which is not in $PWD/toolkit, .*site-packages/nvidia/cudnn"
    PYTHONPATH=$PWD/site run build_there
    grep -x "CUDNN_LIBRARY:FILEPATH=$PWD/site/nvidia/cudnn/lib/libcudnn.so.9" built/CMakeCache.txt
    grep -x "NCCL_INCLUDE_DIR:PATH=$PWD/site/nvidia/nccl/include" built/CMakeCache.txt
    PYTHONPATH=$PWD/site CUDNN_ROOT=$PWD/newer run build_there
    grep -x "CUDNN_LIBRARY:FILEPATH=$PWD/newer/lib/libcudnn.so.9" built/CMakeCache.txt
}
