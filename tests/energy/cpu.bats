#!/usr/bin/env bats
# Profiling and rehearsing where there is no clock to lock, and perhaps no counter.
# shellcheck disable=SC2016,SC2154  # jq has its own names, and bats sets others.
load ../mpi/mpi
load serving

export STAGECUT_POWERCAP=powercap

tiny_model() {
    echo '{"model_type": "gpt2", "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2,
           "vocab_size": 64}' >model.json
}

@test "without a counter, times are stored and joules are not" {
    run -0 --separate-stderr scripted 1 "" --only compute --microbatch 1 --energy --json --global-batch 2
    [[ $stderr == *"energy cannot be read, so no joules will be stored"* ]]
    holds '.measured == 3 and .energy_measured == 0 and (.plans[0] | has("energy_j") | not)' <<<"$output"
    echo "$output" >plan.json
    refused 2 "not planned from a profile with joules" stagecut energy plan.json
}

@test "a sweep that cannot be done is refused before anything is measured" {
    tiny_model
    profile=(stagecut profile model.json --device cpu -o p.h5)
    refused 2 "need --energy" "${profile[@]}" --sweep-clocks
    refused 2 "leave out --only links" "${profile[@]}" --energy --only links
    refused 2 "only every 100 ms" "${profile[@]}" --energy --energy-window 50ms
    refused 2 "powercap has no RAPL counter" "${profile[@]}" --energy --sweep-clocks
    mkdir -p powercap/intel-rapl:0
    echo package-0 >powercap/intel-rapl:0/name
    echo 1000 | tee powercap/intel-rapl:0/{max_energy_range_uj,energy_uj}
    refused 2 "only a GPU's clock" "${profile[@]}" --energy --sweep-clocks
    [ ! -e p.h5 ]
}

@test "a rehearsal on CPUs fetches its lists, and says that it sets no clock" {
    tiny_model
    two_stages
    stagecut explain model.json --hardware a100-80gb --precision fp32 --seq-len 8 --gpus 2 --pp 2 \
        --global-batch 2 --microbatch 1 --json >plan.json
    rehearse=(ranks 2 stagecut rehearse plan.json --device cpu --steps 1 --json --frequency-server)
    serve table.csv --microbatch-count 2 --idle-power 50
    run -0 --separate-stderr "${rehearse[@]}" "$URL/"
    [[ $stderr == *"fetched but not set"*"no joules will be reported"* ]]
    holds '.measured_s > 0 and (has("measured_energy_j") | not)' <<<"$output"
    grep -q 'dp1+pp2+tp1.*served 2 ranks' server.log
    stop_serving

    serve table.csv --microbatch-count 3 --idle-power 50
    run -2 --separate-stderr "${rehearse[@]}" "$URL"
    said "serve clocks for 2 microbatches under 1f1b"
}

@test "a frequency server's address must be a URL" {
    tiny_model
    stagecut explain model.json --hardware a100-80gb --precision fp32 --seq-len 8 --gpus 1 \
        --global-batch 1 --json >plan.json
    refused 2 "write http://HOST:PORT" stagecut rehearse plan.json --device cpu --frequency-server 7787
}
