#!/usr/bin/env bats
# However a trial or the tuner ends, the user's files come back and no process stays.
# shellcheck disable=SC2016,SC2154  # the stand-in's variables; bats sets stderr.
load tuning

is_gone() { [ ! -e "/proc/$1/cwd" ]; } # A zombie has none, and holds nothing.

params() {
    paddle '.micro_batch_size = 2 | .run_cmd.micro_batch_size = ["a.json", "mbs"]'
    echo '{ "mbs":  0, "lr": 0.001 }' | tee before >a.json
}

@test "a trial that overruns is ended with workers in sessions of their own, and nothing else" {
    paddle '.micro_batch_size = 1'
    trainer '(setsid sleep 100 & echo $! >orphan); setsid sleep 100 & echo $! >child; wait'
    sleep 100 3>&- &
    local bystander=$!
    run -1 --separate-stderr tune job.json --gpus 1 --max-time-per-task 1s -- ./train
    kill $bystander # Fails if it is gone.
    holds '[.trials[].status] == ["timeout"]' <<<"$output"
    is_gone "$(cat child)"
    is_gone "$(cat orphan)"
}

@test "Ctrl-C, or a kill of either of the tuner's processes, ends the trial and restores the file" {
    params
    trainer 'echo $PPID >search; setsid sleep 100 & echo $! >child; wait'
    for way in "INT 75" "KILL 137" "KILL 1 search"; do
        read -r signal expected whom <<<"$way"
        rm -f child
        stagecut tune job.json --gpus 1 -- ./train 3>&- &
        local tuner=$! ended=0
        wait_for child
        holds '.mbs == 2' a.json
        if [ "$signal" = INT ]; then
            refused 2 "another tuner is writing" tune job.json --gpus 1 -- true
            refused 2 "another tuner is rewriting" tune job.json --gpus 1 -o other -- true
        fi
        kill "-$signal" "$([ -z "$whom" ] && echo $tuner || cat search)"
        wait $tuner || ended=$?
        [ $ended -eq "$expected" ]
        eventually is_gone "$(cat search)"
        is_gone "$(cat child)"
        cmp a.json before
        [ "$(echo a.*)" = a.json ]
    done
}

@test "after a kill of everything at once, the next run restores the file" {
    params
    tune job.json --gpus 1 -- sh -c 'mkdir frozen && cp a.* frozen && echo ips: 1'
    cp frozen/* .
    holds '.mbs == 2' a.json
    tune job.json --gpus 1 -- false
    cmp a.json before
    [ "$(echo a.*)" = a.json ]
}

@test "a file that the command names is never touched" {
    params
    trainer 'cmp a.json before && cmp "$1" "${2#--config=}" && echo "ips: $(jq .mbs "$1")"'
    tune job.json --gpus 1 -- ./train ./a.json --config=a.json | holds '.best.metric == 2'
    [ "$(echo a.*)" = a.json ]
}

@test "the other numbers of a JSON file reach the trial as they are" {
    params
    echo '{"mbs": 0, "clip": Infinity, "beta": 0.30000000000000004}' >a.json
    tune job.json --gpus 1 -- sh -c 'tr -d " \n" <a.json >seen; echo ips: 1'
    [ "$(cat seen)" = '{"mbs":2,"clip":Infinity,"beta":0.30000000000000004}' ]
}

@test "an edit during a trial stays, without the trial's settings" {
    edit() { # COMMAND
        rm -f a.json* job_history.csv
        params
        chmod 640 a.json
        tune job.json --gpus 1 -- sh -c "$1; echo ips: 1" >/dev/null
        [ "$(stat -c %a a.json)" = 640 ]
    }
    edit 'sed -i s/0.001/0.5/ a.json'
    holds '. == {mbs: 0, lr: 0.5}' a.json
    cmp before a.json.2
    edit 'sed s/0.001/0.5/ before | tee saved >a.json' # from an editor that had it open
    cmp saved a.json
    edit 'sed -i "s/: 2/: 16/" a.json'
    holds '.mbs == 16' a.json
    edit 'echo "half a thought" >>a.json'
    cmp before a.json
    grep "half a thought" a.json.1
}

@test "seeded kills of tune leave whole files and no trial" {
    command -v python3 || skip "there is no Python"
    python3 "$ROOT/tests/tune/kills.py" "$BUILD" tune 6
}
