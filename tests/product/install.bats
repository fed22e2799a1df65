#!/usr/bin/env bats
# Installed copies, moved elsewhere, and run with nothing of the source or the build in sight.
load ../mpi/mpi

# works PREFIX
works() {
    mv "$1" moved
    mkdir elsewhere
    cd elsewhere || return
    PATH=$BATS_TEST_TMPDIR/moved/bin:${PATH//$BUILD:/}
    [ -s ../moved/share/man/man1/stagecut.1 ] && [ -s ../moved/share/bash-completion/completions/stagecut ]
    run -1 grep -rlF "$BUILD" ../moved
    ranks 2 stagecut profile gpt2 --device cpu --seq-len 16 --microbatch 1 --cutpoints 1 --only compute
    stagecut show profiles/gpt2.h5 --json | holds '(.devices | length) == 2 and .layers[0].forward_s > 0'
    [ ! -e "$BUILD/libstagecut-cuda.so" ] || [[ $(stagecut --version) != *"no CUDA plug-in"* ]]
}

@test "cmake --install is relocatable" {
    cmake --install "$BUILD" --prefix prefix --strip
    works prefix
}

@test "the Debian package names what it needs, and the tarball holds the same files" {
    command -v dpkg-shlibdeps || skip "dpkg-dev is not installed"
    cpack --config "$BUILD/CPackConfig.cmake" -B packages
    [[ $(dpkg-deb --field packages/*.deb Depends) == *libhdf5*libopenmpi* ]]
    dpkg-deb --extract packages/*.deb unpacked
    mkdir tarball
    tar -xf packages/*.tar.gz -C tarball --strip-components 1
    diff -r unpacked/usr tarball
    works unpacked/usr
}
