# A frequency server for one test, on a free port of loopback.
# shellcheck disable=SC2034  # The tests use URL.

# serve ARGUMENT...: sets URL. The results go to served.json, and the log to server.log.
serve() {
    : >server.log
    stagecut energy "$@" --serve 0 --json >served.json 2>server.log 3>&- &
    server=$!
    until URL=$(grep -o 'http://127.0.0.1:[0-9]*' server.log); do
        kill -0 "$server"
        sleep 0.02
    done
}

stop_serving() {
    [ -n "${server:-}" ] || return 0
    kill "$server"
    wait "$server"
    server=
}

teardown() { stop_serving; }

# Two stages, of which the first has time to spare: at 705 MHz it is as slow as the second.
two_stages() {
    cat >table.csv <<'TABLE'
stage,instruction,frequency,time,energy
0,forward,1410,1,300
0,forward,705,2,200
0,backward,1410,1,300
0,backward,705,2,200
1,forward,1410,2,600
1,forward,705,4,400
1,backward,1410,2,600
1,backward,705,4,400
TABLE
}
