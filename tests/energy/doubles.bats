#!/usr/bin/env bats
# The real CUDA plug-in on the mocks, whose power curve is in cuda/doubles/power.h.
# shellcheck disable=SC2016,SC2154  # jq has its own names, and bats sets others.
load kills
load serving

export DOUBLE_CLOCK_LOG=clocks.log
WATTS='def watts: 100 + 200 * pow(. / 1410; 3);'

# on_gpus RANKS COMMAND...
on_gpus() { LD_LIBRARY_PATH=$BUILD/tests/cuda/doubles ranks "$1" stagecut "${@:2}" --device cuda; }

profile() {
    on_gpus "$1" profile "$PRODUCTS" -o p.h5 --only compute --tp 1 --microbatch 4 --json "${@:2}"
}

column() { h5dump -m %.17g -y -w 0 -d "energy/$1" p.h5 | sed -n '/DATA {/,/}/{//!p}' | tr -d ' \n' | jq -R 'split(",") | map(tonumber)'; }

# The energy table's rows, as [work, clock_mhz, time_s, energy_j, window_s].
rows() { for name in work clock_mhz time_s energy_j window_s; do column $name; done | jq -s transpose; }

# One sweep, on two ranks, serves the tests that only read it.
setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    profile 2 --energy --sweep-clocks >out.json
}

use_sweep() { cp "$BATS_FILE_TMPDIR"/p.h5 .; }

explain() { stagecut explain p.h5 --bandwidth 100GB/s --microbatch 4 --json "$@"; }

@test "joules follow the known curve through the coarse counter, until they have kept rising" {
    cd "$BATS_FILE_TMPDIR"
    rows >rows.json
    holds 'all(.[4] >= 1) and (map(select(.[0] == 0)) | length == 1 and (.[0][3] | near(60; 0.05)))' rows.json
    holds "$WATTS"' map(select(.[0] != 0)) |
        all(((if .[1] == 0 then 1410 else .[1] end) | watts) as $w | .[3] / .[2] | near($w; 0.03))' rows.json
    # Energy is least at 888 MHz, and five steps of 30 MHz follow, or a few more in the noise.
    holds 'map(.[1]) | unique | .[0] == 0 and .[1] <= 780 and .[1] >= 570 and .[1:] == [range(.[1]; 1411; 30)]' rows.json
    for gpu in 0 1; do
        [ "$(grep "^$gpu " clocks.log | tail -n 1)" = "$gpu 0" ]
    done
}

@test "clocks are never touched unasked, and a second run measures nothing" {
    profile 1 --energy | holds '.energy_measured > 3'
    rows | holds 'all(.[1] == 0)'
    explain --gpus 1 --global-batch 4 >plan.json
    run -0 --separate-stderr stagecut energy plan.json --json
    [[ $stderr == *"no locked clocks"* ]]
    holds "(.frontier | length) == 1 and (.baseline.energy_j | near($(jq .energy_j plan.json); 1e-9))" <<<"$output"
    profile 1 --energy --add-to-existing | holds '.energy_measured == 0'
    [ ! -e clocks.log ]
}

@test "clocks are not swept under a power limit that Zeus would lift" {
    DOUBLE_QUIRK=power-cap refused 2 "nvidia-smi --power-limit=400" profile 1 --energy --sweep-clocks
    [ ! -e p.h5 ]
    [ ! -e clocks.log ]
}

@test "no permission is found before measuring, and a dead counter stores nothing" {
    DOUBLE_QUIRK=no-permission refused 2 "no permission to lock GPU clocks" profile 1 --energy --sweep-clocks
    [ ! -e p.h5 ]
    DOUBLE_QUIRK=stuck-counter run -1 --separate-stderr profile 1 --energy
    said "the energy counter stood still"
    explain --gpus 1 --global-batch 4 | holds 'has("energy_j") | not'
}

@test "a signal in mid-sweep gives the clock back, and keeps only whole results" {
    ulimit -c 0
    for name in HUP ABRT TERM; do
        rm -f clocks.log
        DOUBLE_SIGNAL=$(kill -l $name) run profile 1 --energy --sweep-clocks --add-to-existing
        [ "$status" -eq "$([ $name = TERM ] && echo 75 || echo $((128 + $(kill -l $name))))" ]
        [ "$(tail -n 2 clocks.log)" = $'0 1380\n0 0' ]
    done
    rows | holds 'map(.[1]) | unique == [0, 1410]'
}

@test "no clock stays locked after SIGKILL" {
    DOUBLE_SIGNAL=$(kill -l KILL) run -137 profile 1 --energy --sweep-clocks
    within 30 all_free
    [ "$(tail -n 2 clocks.log)" = $'0 1380\n0 0' ]
    seeded_kills 3
}

@test "no clock is locked without a watchdog" {
    DOUBLE_FAIL=nvmlDeviceGetHandleByUUID refused 2 "after a kill did not start" profile 1 --energy --sweep-clocks
    [ ! -e clocks.log ]
}

@test "a plan's joules are its busy time at 300 W and the rest at 60 W" {
    use_sweep
    for flags in "--pp 2" "--pp 4 --schedule zero-bubble" "--pp 4 --schedule varuna" \
        "--pp 2 --schedule interleaved --chunks 2 --recompute full"; do
        # shellcheck disable=SC2086
        explain --gpus 4 --global-batch 32 $flags >plan.json
        holds '(.dp * (.pp * .step_s * 60 + ([.ranks[].time_s | .compute + .recompute + .update] | add) * 240)) as $j
            | .energy_j | near($j; 0.03)' plan.json
        # Time goes as 1 / clock, and the top clock is the device's own.
        stagecut energy plan.json --json | holds "$(jq .step_s plan.json) as \$s | $(jq .energy_j plan.json) as \$j |
            (.baseline.time_s | near(\$s; 1e-3)) and (.baseline.energy_j | near(\$j; 0.02))
            and .chosen.time_s <= .baseline.time_s and .chosen.energy_j < 0.98 * .baseline.energy_j"
    done
    run -0 stagecut plan p.h5 --gpus 4 --global-batch 32 --bandwidth 100GB/s
    [[ $output == *J/step* ]]
}

@test "a zero-bubble plan is served as forward and backward passes, unless the trainer has more" {
    use_sweep
    explain --gpus 2 --global-batch 16 --pp 2 --schedule zero-bubble >plan.json
    serve plan.json
    stop_serving
    stagecut energy plan.json --schedule 1f1b --json | cmp - served.json
    serve plan.json --all-instructions
    holds '.schedule == "zero-bubble" and any(.chosen.stages[][]; .[0] == "weights")' served.json
}

@test "a lone stage with time to spare runs where its energy is least" {
    use_sweep
    explain --gpus 1 --global-batch 4 >plan.json
    stagecut energy plan.json --slowdown 200 -o out --json >out.json
    holds '[.chosen.stages[0][][1]] | length == 2 and all(. >= 780 and . <= 1020)' out.json
    # Forward, at 900 MHz: (100 + 200 x^3) / x / 300 of the joules at the top.
    awk -F, '$2 == "forward" { j[$3] = $5 } END { print j[900] / j[1410] }' out/stage_profile.csv |
        holds "$WATTS near((900 | watts) * 1410 / 900 / 300; 0.03)"
}

@test "a rehearsal sets each instruction's clock, and reports the joules" {
    use_sweep
    explain --gpus 1 --global-batch 8 >plan.json
    echo "[[('forward', 705), ('backward', 705), ('forward', 0), ('backward', 720)]]" >freqs.py
    serve freqs.py
    on_gpus 1 rehearse plan.json --steps 20 --json --frequency-server "$URL" >out.json
    [ "$(cut -d' ' -f2 clocks.log | xargs)" = "1410 0 $(printf '705 720 %.0s' {0..20})0" ]
    # Half the clock: twice the time, at 125 W.
    holds "$(jq .step_s plan.json) as \$s | .measured_energy_j | near(2 * \$s * 125; 0.05)" out.json
    grep -q 'rank 0 reports .* J a step' server.log
    DOUBLE_QUIRK=no-permission refused 2 "no permission" on_gpus 1 rehearse plan.json --frequency-server "$URL"
}
