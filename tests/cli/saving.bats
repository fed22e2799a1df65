#!/usr/bin/env bats
# How every command writes a user's file.
# shellcheck disable=SC2016,SC2317  # the inner shell's variables; `each` calls the checks.
load ../helpers

JOB=(gpt2 --hardware h100-sxm --gpus 2 --global-batch 4 --for deepspeed --top 1)

# each CHECK: calls it with a file and the command that writes it, for each kind of file.
each() {
    stagecut plan "${JOB[@]}" --json >plan.json
    printf 'operation,ranks,nodes,bytes,time_s\nall_reduce,2,1,1000000,0.001\n' >links.csv
    "$1" out/page.html stagecut explain plan.json --report out/page.html
    "$1" out/trace.json stagecut explain plan.json --trace out/trace.json
    "$1" out/cluster.json stagecut calibrate plan.json --step-time "$(jq '.plans[0].step_s' plan.json)s" -o out/cluster.json
    "$1" out/launch.sh stagecut export plan.json -o out
    "$1" out/p.h5 stagecut import links.csv -o out/p.h5
}

@test "a link stays one, also while it dangles" {
    check() {
        mkdir -p out
        ln -s "../far/$1" "$1"
        for _ in dangling whole; do
            "${@:2}"
            [ -L "$1" ]
            [ -s "far/$1" ]
        done
    }
    each check
}

@test "a file that is replaced keeps its mode, and under root its owner and group" {
    check() {
        "${@:2}"
        [[ $1 != *.sh ]] || echo '# mine' >>"$1"
        chmod 760 "$1"
        [ "$(id -u)" -ne 0 ] || chown 1234:5678 "$1"
        local before
        before=$(stat -c '%a %u %g' "$1")
        "${@:2}"
        [ "$(stat -c '%a %u %g' "$1")" = "$before" ]
    }
    each check
    [ "$(tail -1 out/launch.sh.1) $(stat -c %a out/launch.sh.1)" = "# mine 760" ]
}

@test "a read-only file is not replaced" {
    check() {
        "${@:2}"
        [[ $1 != *.sh ]] || echo '# mine' >>"$1"
        chmod 444 "$1"
        local before
        before=$(ls -Ai out)
        refused 2 "$1 is read-only" "${@:2}"
        [ "$(ls -Ai out)" = "$before" ]
    }
    each check
}

@test "a limit on the size of files gives an error, and leaves nothing" {
    check() {
        # Through a pipe, since the limit holds for the file of errors too.
        run -1 bash -c 'set -o pipefail; (ulimit -f 0 && exec "$@") 2>&1 | cat' - "${@:2}"
        [[ $output == *"File too large"*"ulimit -f"* ]]
        [ -z "$(find . -path './out/*')" ]
    }
    each check
}

@test "what is made from a private file is private" {
    umask 022
    check() {
        chmod 600 plan.json links.csv
        "${@:2}"
        [ -z "$(find "$1" -perm /077)" ]
    }
    each check
    chmod 640 plan.json
    [ "$(id -u)" -ne 0 ] || chgrp 5678 plan.json
    stagecut explain plan.json --report team.html
    [ "$(stat -c '%a %g' team.html)" = "$(stat -c '%a %g' plan.json)" ]
}
