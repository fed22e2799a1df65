# Shared by the plug-in's command-line tests. doubles/doubles.h lists the mocks' rates and settings.
# shellcheck disable=SC2034,SC2154  # The tests use these names, and mpi.bash sets others.
load ../mpi/mpi

DOUBLES=$BUILD/tests/cuda/doubles

# on_mocks RANKS [FLAG...]: profiles $MODEL, by default the products, into p.h5. Each rank first
# runs $EACH_RANK, with its number in $RANK.
on_mocks() {
    # shellcheck disable=SC2016  # The rank's own shell expands these.
    LD_LIBRARY_PATH=$DOUBLES ranks "$1" bash -c 'RANK=$OMPI_COMM_WORLD_RANK; eval "$0"; exec "$@"' \
        "${EACH_RANK:-}" stagecut profile "${MODEL:-$PRODUCTS}" -o p.h5 "${@:2}"
}

need() {
    [ -e "$DOUBLES/lib$1.so" ] || skip "this build has no $1"
}
