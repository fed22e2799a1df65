#!/usr/bin/env bats
# Installed copies, run from another folder with nothing of the source or the build in sight.
load ../mpi/mpi

# works PREFIX
works() {
    [ -s "$1/share/man/man1/stagecut.1" ]
    [ -s "$1/share/bash-completion/completions/stagecut" ]
    mkdir elsewhere
    cd elsewhere || return
    PATH=$1/bin:${PATH//$BUILD:/}
    [ "$(command -v stagecut)" = "$1/bin/stagecut" ]
    ranks 2 stagecut profile gpt2 --device cpu --seq-len 16 --microbatch 1 --cutpoints 1 --only compute
    stagecut show profiles/gpt2.h5 --json | holds '(.devices | length) == 2 and .layers[0].forward_s > 0'
}

works_when_moved() {
    mv "$1" moved
    run -1 grep -rlF "$BUILD" moved
    works "$PWD/moved"
    [ ! -e "$BUILD/libstagecut-cuda.so" ] || [[ $(stagecut --version) != *"no CUDA plug-in"* ]]
}

# In a mount namespace: what dpkg changes goes to memory, and the checkout is covered.
install_package() {
    local folder
    mkdir changes
    mount -t tmpfs none changes
    for folder in usr var; do
        mkdir -p changes/$folder/{upper,work}
        mount -t overlay none "/$folder" \
            -o "lowerdir=/$folder,upperdir=$PWD/changes/$folder/upper,workdir=$PWD/changes/$folder/work"
    done
    mount -t tmpfs none "$BUILD"
    mount -t tmpfs none "$ROOT"
    dpkg --install "$1"
    works /usr
    dpkg --remove stagecut
    [ ! -e /usr/bin/stagecut ]
}

pack() {
    command -v dpkg-shlibdeps || skip "dpkg-dev is not installed"
    [ -d "$BATS_FILE_TMPDIR/packages" ] || cpack --config "$BUILD/CPackConfig.cmake" -B "$BATS_FILE_TMPDIR/packages"
    cp "$BATS_FILE_TMPDIR"/packages/*.{deb,tar.gz} .
}

@test "cmake --install is relocatable" {
    cmake --install "$BUILD" --prefix prefix --strip
    works_when_moved prefix
}

@test "the tarball holds the Debian package's files" {
    pack
    dpkg-deb --extract ./*.deb unpacked
    mkdir tarball
    tar -xf ./*.tar.gz -C tarball --strip-components 1
    diff -r unpacked/usr tarball
    works_when_moved tarball
}

@test "the Debian package names what it needs, installs, works and goes again" {
    pack
    [[ $(dpkg-deb --field ./*.deb Depends) == *libhdf5*libopenmpi* ]]
    unshare --mount true || skip "installing needs root and a mount namespace"
    export -f install_package works ranks holds
    ROOT=$ROOT BUILD=$BUILD unshare --mount bash -ec 'install_package ./*.deb'
}

@test "a clone's quickstart builds and plans, and once installed the clone is not needed" {
    git clone --quiet --depth 1 "file://$ROOT" clone || skip "this is no git checkout"
    # Unoptimised, without CUDA and on the scripted backend, to be quick.
    STAGECUT_BUILD=build STAGECUT_CMAKE_OPTIONS="-DCMAKE_BUILD_TYPE=None -DSTAGECUT_CUDA=OFF -DSTAGECUT_TESTS=OFF" \
        OMPI_MCA_btl=self,vader OMPI_MCA_oob_tcp_if_include=lo \
        clone/scripts/quickstart --device "$SCRIPTED" --json </dev/null | holds '.measured > 0 and .plans[0].fits'
    cmake --build clone/build --parallel "$(nproc)"
    cmake --install clone/build --prefix prefix
    rm -rf clone
    works "$PWD/prefix"
}
