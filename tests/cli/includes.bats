#!/usr/bin/env bats
# Each folder includes only what the table in docs/architecture.md allows, and in no circle.
load ../helpers

# Prints the includes under the current folder that break the table.
trespasses() {
    local libraries='mpi.h=MPI hdf5.h=HDF5 jansson.h=Jansson yaml.h=libyaml cblas.h=BLAS cuda=CUDA cublas=CUDA'
    grep -rE '^\s*#\s*include' --include='*.[ch]' --include='*.cu*' src io kernels mpi |
        awk -v libraries="$libraries cudnn=CUDA nccl=CUDA nvml=CUDA" -F: '
        FILENAME != "-" {
            if (split($0, cell, "|") == 5 && cell[2] ~ /`/) {
                gsub(/[` ]/, "", cell[2]); gsub(/[`,]/, " ", cell[4])
                allowed[cell[2]] = " base " cell[4] " "
            }
            next
        }
        {
            folder = $1
            while (!(folder in allowed) && sub(/\/[^\/]*$/, "", folder)) {}
            own = folder; sub(/^src\//, "", own); sub(/\/.*/, "", own)
            used = ""
            if (match($2, /"[a-z]+\//)) used = substr($2, RSTART + 1, RLENGTH - 2)
            for (i = split(libraries, pair, " "); i; i--)
                if (split(pair[i], kv, "=") && index($2, "<" kv[1])) used = kv[2]
            if (used != "" && used != own && !index(allowed[folder], " " used " ")) print
        }' "$ROOT/docs/architecture.md" -
}

@test "every include is allowed" {
    cd "$ROOT"
    run -0 trespasses
    [ -z "$output" ]
}

@test "a layer that reaches upwards, or for MPI, is caught" {
    mkdir -p src/model io kernels mpi
    printf '#include "plan/search.h"\n#include "base/error.h"\n' >src/model/a.c
    printf '#include <mpi.h>\n#include <hdf5.h>\n' >io/b.c
    run -0 trespasses
    [ "$output" = $'src/model/a.c:#include "plan/search.h"\nio/b.c:#include <mpi.h>' ]
}

# Fails, and names them, if modules under the current folder include each other in a circle of any
# length. A module is a header with the source file of the same name.
circles() {
    grep -rE '^\s*#\s*include "' --include='*.[ch]' --include='*.cu*' src io kernels mpi |
        sed -E 's#^(src/)?([^:]*)\.[a-z]*:[^"]*"(.*)\.[a-z]*".*#\2 \3#' | tsort >/dev/null
}

@test "no modules include each other in a circle" {
    cd "$ROOT"
    circles
}

@test "a circle of two modules is caught, and one of three" {
    mkdir -p src/sim io kernels mpi
    printf '#include "sim/a.h"\n#include "sim/b.h"\n' >src/sim/a.c
    printf '#include "sim/b.h"\n#include "io/c.h"\n' >src/sim/b.c
    circles
    for file in src/sim/b.h io/c.c; do
        echo '#include "sim/a.h"' >$file
        run -1 circles
        [[ $output == *sim/a* && $output == *sim/b* ]]
        rm $file
    done
}
