#!/usr/bin/env bash
# usage: bare_root.sh COMMAND...
# Runs it under `env -i`, as a rented container would: with loopback alone, and without MPI, HDF5,
# our other libraries, OpenBLAS, the CUDA toolkit or the folders in $HIDDEN. It needs root.
set -euo pipefail
[ "${1:-}" = --inside ] || exec unshare --mount --net "$0" --inside "$@"
ip link set lo up

# without FOLDER PATTERN...: puts a folder of links to all its other files in its place.
without() {
    local real links pattern
    real=$(mktemp -d -p "$BATS_TEST_TMPDIR") links=$(mktemp -d -p "$BATS_TEST_TMPDIR")
    mount --bind -o ro "$1" "$real"
    find "$real" -mindepth 1 -maxdepth 1 -type l -exec cp -P -t "$links" {} +
    find "$real" -mindepth 1 -maxdepth 1 ! -type l -exec ln -s -t "$links" {} +
    for pattern in "${@:2}"; do
        find "$links" -name "$pattern" -delete
    done
    mount --bind "$links" "$1"
}

for folder in /usr/local/cuda* ${HIDDEN:-}; do
    [ ! -d "$folder" ] || mount -t tmpfs none "$folder"
done
without "/usr/lib/$(cc -print-multiarch)" '*mpi*' '*pmix*' 'libopen-*' 'libhwloc*' '*hdf5*' 'libsz*' \
    'libaec*' 'libcurl*' 'libjansson*' 'libyaml*' 'libevent*' '*blas*' 'libgfortran*' 'libcu[dB]*' \
    'libcublas*' 'libnccl*' 'libnvidia*' 'libuchardet*' 'libutf8proc*'
exec env -i "${@:2}"
