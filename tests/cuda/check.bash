# Shared by the tests of scripts/gpu-check and of the bundle.
# shellcheck disable=SC2154  # bats sets output, and cuda.bash the others.
load cuda

# command_that NAME SCRIPT: puts it in ./bin, which comes first on the PATH of `check`.
command_that() {
    mkdir -p bin
    printf '#!/bin/sh\n%s\n' "$2" >"bin/$1"
    chmod +x "bin/$1"
}

# Other tests are using the build folder, so nothing may be built in it now.
setup() {
    cd "$BATS_TEST_TMPDIR" || return
    need cudnn
    need nccl
    command_that cmake true
}

# check [ARGUMENT...]: on the mocks, into ./out. Its Python has no PyTorch, unless PYTHON is set.
check() {
    LD_LIBRARY_PATH=$DOUBLES STAGECUT_BUILD=$BUILD PYTHON=${PYTHON:-false} PATH=$PWD/bin:$PATH \
        "$ROOT/scripts/gpu-check" -o out "$@"
}

# row PATTERN: the table has such a row.
row() { grep -E "^$1" <<<"$output"; }
