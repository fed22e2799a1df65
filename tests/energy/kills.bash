# Kills sweeps on the mocks at seeded moments. The mocks log each lock and reset of a clock.
# shellcheck disable=SC2016,SC2154  # The inner shell expands those, and mpi.bash sets others.
load ../mpi/mpi

# Prints the GPUs whose last line in the log is a lock.
locked_gpus() { awk '{ mhz[$1] = $2 } END { for (gpu in mhz) if (mhz[gpu]) print gpu }' clocks.log; }

# within SECONDS COMMAND...: waits until it succeeds.
within() {
    local deadline=$((SECONDS + $1))
    until "${@:2}"; do
        [ $SECONDS -lt $deadline ]
        sleep 0.005
    done
}

has_logged() { [ "$(wc -l <clocks.log)" -ge "$1" ] || [ -e ended ]; }
all_free() { [ -z "$(locked_gpus)" ]; }

# sweep RANKS: each rank leads a process group, as under Slurm and MPICH, and notes its id.
sweep() {
    DOUBLE_CLOCK_LOG=clocks.log LD_LIBRARY_PATH=$BUILD/tests/cuda/doubles \
        OMPI_MCA_odls_base_sigkill_timeout=0 ranks "$1" \
        sh -c 'echo $$ >"pid.${OMPI_COMM_WORLD_RANK:-0}"; exec "$@"' - "${LEADER[@]}" \
        stagecut profile "$PRODUCTS" -o p.h5 --device cuda --only compute --tp 1 --microbatch 4 \
        --energy --sweep-clocks >log 2>&1 || true
    touch ended
}

# kill_sweep rank|group|peer: leaves `locked` at 1 if a clock was locked at the kill.
kill_sweep() {
    local n_ranks=1 LEADER=(setsid) victim
    [ "$1" != peer ] || n_ranks=2 LEADER=()
    cd "$(mktemp -d -p "$BATS_TEST_TMPDIR")" || return
    : >clocks.log
    sweep $n_ranks 3>&- &
    local job=$!
    within 120 has_logged $((1 + RANDOM % (12 * n_ranks)))
    sleep "0.00$((RANDOM % 10))"
    # Stopped, the ranks are seen as the kill finds them, and no handler of theirs can run.
    mapfile -t pids < <(cat pid.*)
    kill -STOP "${pids[@]}" || true
    locked=$(all_free && echo 0 || echo 1)
    victim=${pids[RANDOM % n_ranks]}
    [ "$1" != group ] || victim=-$victim
    kill -KILL -- "$victim" || true
    # As MPICH's launcher does when one rank has crashed.
    [ "$1" != peer ] || kill -KILL "${pids[@]}" 2>/dev/null || true
    wait $job
    within 30 all_free
}

# seeded_kills COUNT
seeded_kills() {
    local ways=(rank group peer) while_locked=0 i
    RANDOM=1
    for ((i = 0; i < $1; i++)); do
        echo "kill $i: ${ways[i % 3]}"
        kill_sweep "${ways[i % 3]}"
        while_locked=$((while_locked + locked))
    done
    echo "# $while_locked of $1 kills found a clock locked, and none left one so" >&3
}
