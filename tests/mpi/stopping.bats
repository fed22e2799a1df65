#!/usr/bin/env bats
# However a job ends, it says why and keeps what it had.
# shellcheck disable=SC2154  # bats sets stderr.
load mpi

# It stopped with some of the 9 points saved, and the same command measures just the others.
finishes() {
    local kept
    kept=$(stagecut show p.h5 --json | jq '[.layers[] | select(.cutpoint | IN(0, 1, 7))] | length')
    [ "$kept" -gt 0 ]
    [ "$kept" -lt 9 ]
    scripted 1 "" --add-to-existing --json | holds ".reused == $kept and .measured + .reused == 9"
    shown '(.layers | length) == 24 and (.runs | length) == 2'
}

@test "SIGTERM, SIGINT and SIGUSR1 stop cleanly with status 75" {
    for name in TERM INT USR1; do
        rm -f p.h5
        run -75 --separate-stderr scripted 1 "fault_rank=0 fault_work=8 fault_signal=$(kill -l $name)"
        said "the results so far are in p.h5"
        finishes
    done
}

@test "--time-limit stops cleanly, and the JSON says that the job is not complete" {
    run -75 --separate-stderr scripted 1 "pace_s=0.2" --time-limit 0.7s --json
    said "--time-limit was reached"
    holds '.complete == false and .plans == []' <<<"$output"
    scripted 1 "" --add-to-existing --json | holds '.complete and .measured > 0'
}

@test "a signal to one rank, amid the links, stops them all with 75; the rest is measured next time" {
    # shellcheck disable=SC2016  # The ranks' shell expands these.
    STAGECUT_SCRIPT="ranks_per_host=2 fault_rank=3 fault_message=300 fault_signal=$(kill -l USR1)" \
        run -0 --separate-stderr ranks 4 sh -c '"$@"; echo $? >>statuses' sh \
        stagecut profile "$PRODUCTS" --device "$SCRIPTED" --tp 1 -o p.h5
    said "stopped early"
    [ "$(xargs <statuses)" = "75 75 75 75" ]
    run -0 scripted 4 "ranks_per_host=2" --add-to-existing
    [[ $output == *"reused 9; measured 14 link steps and reused 1."* ]]
    stagecut health p.h5 --json | holds '.links_judged == 8'
}

@test "after SIGKILL the file holds what had been saved, and the command finishes the job" {
    run -137 scripted 1 "fault_rank=0 fault_work=2 fault_signal=$(kill -l KILL)"
    shown '.layers == [] and (.devices | length) == 1'
    scripted 1 "" --add-to-existing --json | holds '.measured == 9'
}

@test "a failing device ends the job with status 1, named once, and the results are kept" {
    run -1 --separate-stderr scripted 3 "ranks_per_host=1 fault_rank=2 fault_work=6" \
        --microbatch 1-8
    said "rank 2 on $(hostname), in phase 'compute': the script broke this device"
    shown '.layers | length > 0'
}

@test "a failing transfer does so too, while its peer waits" {
    run -1 --separate-stderr scripted 3 "fault_rank=2 fault_message=20"
    said "rank 2 on $(hostname), in phase 'links': the script broke this device"
    shown '(.layers | length) == 24'
}

@test "a stopped rank ends the job with status 1, naming rank, host and phase" {
    run -1 --separate-stderr scripted 3 "fault_rank=1 fault_message=20 fault_signal=$(kill -l STOP)" \
        --timeout 4s
    said "rank 1 on $(hostname) has not answered for 3.0 s, in phase 'links'"
    shown '(.layers | length) == 24'
}

@test "so does a transfer that never arrives" {
    run -1 --separate-stderr scripted 2 "fault_rank=0 fault_message=20 fault_hangs=1" --timeout 4s
    said "in phase 'links': no answer from rank"
    said "run again with --add-to-existing"
}

@test "a file that cannot grow costs no earlier data, and leaves nothing behind" {
    scripted 1 "" --microbatch 1
    cp p.h5 before
    limited() { ulimit -f 16 && scripted 1 "" --add-to-existing; }
    run -1 --separate-stderr limited
    said "cannot save p.h5: File too large; what it held before is intact"
    cmp before p.h5
    [ "$(echo p.h5*)" = p.h5 ]
}

@test "jobs that add to one file at once all keep their results" {
    local jobs=()
    for size in 1 2 3 4 5 6 7 8; do
        scripted 1 "" --microbatch $size --add-to-existing &
        jobs+=($!)
    done
    for job in "${jobs[@]}"; do wait "$job"; done
    shown '(.layers | length) == 8 * 8 and (.runs | length) == 8'
    [ "$(echo p.h5*)" = p.h5 ]
}

@test "no message is left on its way when MPI ends" {
    run -0 --separate-stderr ranks 3 "$BUILD/tests/cluster/last_words"
    [ "$output" = 0 ]
}
