# shellcheck shell=bash
# Finds PyTorch and NVIDIA's libraries on a machine that stagecut was not built on. It is sourced.

# Sets `python`: $PYTHON, else the first that has PyTorch, else python3. Containers keep theirs
# under /opt, which a bare environment does not have on its PATH. Nothing is imported, since that
# can take a minute on a cold disk.
find_python() {
    python=${PYTHON:-}
    [ -z "$python" ] || return 0
    for python in python3 /opt/*/{,venv/,.venv/}bin/python3; do
        has_package torch && return
    done
    python=python3
}

has_package() {
    "$python" -c 'import importlib.util, sys; sys.exit(not importlib.util.find_spec(sys.argv[1]))' \
        "$1" 2>/dev/null
}

# find_libraries [OUR-FOLDER]: sets `python`; `folders`, where NVIDIA's libraries may be, in order;
# and `library_path`, which is ours and those of them that exist. The system's come last, through
# the dynamic linker itself. The wheels come before a toolkit, so that we time the very libraries
# that PyTorch trains with.
# shellcheck disable=SC2034  # The callers read them.
find_libraries() {
    local root site folder
    find_python
    IFS=: read -ra folders <<<"${LD_LIBRARY_PATH:-}"
    for root in "${CUDNN_ROOT:-}" "${CUDNN_HOME:-}" "${NCCL_ROOT:-}" "${NCCL_HOME:-}"; do
        [ -z "$root" ] || folders+=("$root"/lib{64,})
    done
    while read -r site; do
        [ ! -d "$site" ] || folders+=("$site"/nvidia/*/lib)
    done < <("$python" -c 'import sys; print(*sys.path, sep="\n")' 2>/dev/null)
    # The last is where Kubernetes mounts the driver.
    folders+=("${CUDA_HOME:-/usr/local/cuda}/lib64" /usr/local/nvidia/lib64)
    library_path=${1:-}
    for folder in "${folders[@]}"; do
        [ ! -d "$folder" ] || library_path+=${library_path:+:}$folder
    done
}
