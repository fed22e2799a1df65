# shellcheck shell=bash
# Each framework gets an interpreter of its own: their imports patch PyTorch, and do not mix.
load ../helpers

setup_file() {
    PYTHON=$("$ROOT/scripts/python-env")
    unset PYTHONDONTWRITEBYTECODE # or every test would compile PyTorch again
    export PYTHON OMP_NUM_THREADS=1 HF_HUB_OFFLINE=1 GLOO_SOCKET_IFNAME=lo
}

check() { "$PYTHON" -W ignore "$BATS_TEST_DIRNAME/$1" --buffer; }
