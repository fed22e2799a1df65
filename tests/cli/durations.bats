#!/usr/bin/env bats
load planning

@test "the time in all has a fitting unit" {
    table 1 1,2,1000,0,0,0 # A step of one sequence takes 3 s.
    stagecut import table.csv --seq-len 1000 -o long.h5
    job=(long.h5 --gpus 1 --global-batch 1)
    for case in "10k:30 s" "980k:49.0 min" "6M:5.00 h" "2880M:100 days"; do
        run -0 stagecut explain "${job[@]}" --tokens "${case%:*}"
        [[ $output == *" ${case#*:} in all"* ]]
        run -0 stagecut plan "${job[@]}" --tokens "${case%:*}"
        [[ $output == *"in all"*" ${case#*:} "* ]]
    done
}
