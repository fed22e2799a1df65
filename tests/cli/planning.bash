# Shared by the planner's command-line tests.
load ../helpers

# table CUTPOINTS [ROW]: imports equal cutpoints as table.h5. ROW is what follows the microbatch:
# forward_s,backward_s,parameters,saved_bytes,output_bytes,update_s.
table() {
    local i
    echo cutpoint,microbatch,forward_s,backward_s,parameters,saved_bytes,output_bytes,update_s >table.csv
    for ((i = 0; i < $1; i++)); do
        echo "$i,1,${2:-0.001,0.002,0,0,0,0}" >>table.csv
    done
    stagecut import table.csv -o table.h5 >/dev/null
}

# On H100s, as JSON.
explain() { stagecut explain "$1" --hardware h100-sxm --json "${@:2}"; }
plan() { stagecut plan "$1" --hardware h100-sxm --json "${@:2}"; }

# shellcheck disable=SC2034  # The tests use it.
STATE='(.memory_bytes | .weights + .gradients + .optimizer)'
