#!/usr/bin/env bats
# `energy` on Perseus tables and frequency files.
# shellcheck disable=SC2016,SC2154  # jq has its own names, and bats sets others.
load ../helpers
load serving

STEP=(--microbatch-count 2 --idle-power 50)

@test "only instructions off the critical path slow down" {
    two_stages
    stagecut energy table.csv "${STEP[@]}" --json >out.json
    # 1 + 4 x 2 + 1 seconds, in which the first stage works for 4 or 6 and the second for 8.
    holds '.baseline == {time_s: 10, energy_j: (4 * 300 + 4 * 600 + 8 * 50)}' out.json
    holds '.chosen.time_s == 10 and .chosen.energy_j == 2 * 300 + 2 * 200 + 4 * 600 + 6 * 50' out.json
    holds '.chosen.stages[0] == [["forward", 1410], ["forward", 705], ["backward", 705], ["backward", 1410]]' out.json
    holds '.frontier[-1].energy_j == 4 * 200 + 4 * 400 + 16 * 50' out.json
    run -0 stagecut energy table.csv "${STEP[@]}"
    [[ $output == *"Saves 7.50%"* ]]
    stagecut energy table.csv "${STEP[@]}" --slowdown 10% --json | holds '.chosen | .time_s == 11 and .energy_j == 3650'
}

@test "the published tables meet their targets, and the bounds are a linear programme's" {
    need_data
    # The bounds are from HiGHS.
    while read -r model slowdown least_saved bound; do
        stagecut energy "$STAGECUT_TEST_DATA/peers/perseus/stage_profile/$model+a100_sxm_bf16.csv" \
            --microbatch-count 12 --idle-power 83.64 --slowdown "$slowdown" --json |
            holds "(.chosen.bound_j | near($bound; 2e-5)) and (.chosen.energy_j | near($bound; 0.01))
                and .chosen.time_s <= .baseline.time_s * (1 + $slowdown / 100)
                and .chosen.energy_j <= .baseline.energy_j * (1 - $least_saved / 100)"
    done <<<$'gpt3-175b 0 15.3 6160.4\nbloom 0 11.6 6428.2\ngpt3-175b 5 20.9 5748.3\nbloom 5 20.9 5708.4'
}

@test "-o writes a file for each point, the fastest last, and a table that reads back" {
    two_stages
    chmod 600 table.csv
    stagecut energy table.csv "${STEP[@]}" -o out/clocks --json >out.json
    [ "$(stat -c %a out/clocks/* | sort -u)" = 600 ]
    files=(out/clocks/freqs_pipeline_*.py)
    holds "(.frontier | length) == ${#files[@]} and .chosen.file == \"${files[-1]}\"" out.json
    [ "$(sed -n 2p "${files[-1]}")" = "[('forward', 1410), ('forward', 705), ('backward', 705), ('backward', 1410)]," ]
    [[ $(tail -n 2 "${files[-1]}") == *"total cost: 2700"*"total cost with P2P: 3700" ]]
    cmp table.csv out/clocks/stage_profile.csv
    refused 2 "already; choose another folder" stagecut energy table.csv "${STEP[@]}" -o out/clocks
    refused 2 "table.csv" stagecut energy table.csv "${STEP[@]}" -o table.csv
}

@test "rows for each rank combine: the slowest time, and all joules" {
    printf '%s\n' rank,dp_rank,pp_rank,tp_rank,stage,instruction,frequency,time,energy \
        0,0,0,0,0,forward,900,1,10 0,0,0,0,0,backward,900,2,20 \
        1,0,0,1,0,forward,900,1.5,11 1,0,0,1,0,backward,900,1,21 >ranks.csv
    stagecut energy ranks.csv --microbatch-count 2 --idle-power 5 --json | holds '.baseline == {time_s: 7, energy_j: 124}'
    sed -i '$d' ranks.csv
    refused 2 "give every rank a row" stagecut energy ranks.csv "${STEP[@]}"
}

@test "a bad table names its row" {
    two_stages
    while IFS='|' read -r edit words; do
        sed "$edit" table.csv >bad.csv
        refused 2 "$words" stagecut energy bad.csv "${STEP[@]}"
    done <<'CASES'
3s/200/-200/|line 3, column energy
3s/200/nan/|line 3, column energy
4s/,1,/,inf,/|line 4, column time
4s/,1,/,0,/|line 4: its time is 0
5s/backward/sideways/|line 5, column instruction
3s/^0/#REF!/|line 3, column stage
5s/705/1410/|line 5 repeats line 4
s/^1,/2,/|line 6 has stage 2, but no row has stage 1
/^1,backward/d|stage 1 (line 6) has no backward row
s/00$/00000/|line 2: 300000 J in 1 s is 3e+05 W, which no device draws; is the energy in millijoules
s/,\([124]\),\(...\)$/,\1000,\2/|ms
2s/,1,/,1000,/|line 2: 300 J in 1000 s is 0.3 W, which no device draws; is the time in ms
s/1410/1.41/|if the unit is GHz, write it as 1410
s/1410/1410000000/|if the unit is Hz, write it as 1410
1s/energy/watts/|energy
1d|needs the header
CASES
}

@test "flags that are missing or do not suit are explained" {
    two_stages
    refused 2 "add --microbatch-count" stagecut energy table.csv --idle-power 50
    refused 2 "add --idle-power" stagecut energy table.csv --microbatch-count 2
    refused 2 "above every running power in the table (300 W at most): 83640 watts" \
        stagecut energy table.csv --microbatch-count 2 --idle-power 83640
    [[ $stderr == *"milliwatts, write it as 83.64"* ]]
    refused 2 "above every running power" stagecut energy table.csv --microbatch-count 2 --idle-power 301W
    refused 2 "kW, write it as 83.64" stagecut energy table.csv --microbatch-count 2 --idle-power 0.08364
    refused 2 "--slowdown" stagecut energy table.csv "${STEP[@]}" --slowdown -1
    refused 2 "instruction 'weights'" stagecut energy table.csv "${STEP[@]}" --schedule zero-bubble
    refused 2 "'recompute' instructions, on which Zeus" stagecut energy table.csv "${STEP[@]}" --schedule varuna --serve 0
    refused 2 "flushed" stagecut energy table.csv "${STEP[@]}" --schedule 2bw
    refused 2 "change --chunks" stagecut energy table.csv "${STEP[@]}" --schedule interleaved
    refused 2 "fewer microbatches" stagecut energy table.csv --microbatch-count 99999 --idle-power 1
    refused 2 "[HOST:]PORT" stagecut energy table.csv "${STEP[@]}" --serve 70000
    stagecut explain gpt2 --hardware a100-80gb --gpus 1 --global-batch 1 --json >plan.json
    refused 2 "profile --energy" stagecut energy plan.json
    refused 2 "profile --energy" stagecut energy <(cat plan.json)
    refused 2 "'stagecut plan --json'" stagecut energy "$ROOT/tests/frozen/profile-1.1.h5"
    refused 2 "no file of this kind" stagecut energy table.csv "${STEP[@]}" -o out --report plan.json
    [ ! -e out ]
    serve table.csv "${STEP[@]}"
    refused 2 "cannot listen" stagecut energy table.csv "${STEP[@]}" --serve "${URL##*:}"
}

@test "a frequency file is data, and never code" {
    while IFS='|' read -r text words; do
        printf '%b' "$text" >freqs.py
        refused 2 "$words" stagecut energy freqs.py --serve 0
    done <<'CASES'
print('hello')|line 1 has 'print('hello')' in place of a list
[\n[('forward', 700 * 2)]]|line 2 has '* 2)]]'
[[('forward', -5)]]|a clock in MHz
[[('fast', 5)]]|in place of 'forward'
[[]]|a pair
[[('forward', 500)],|cut short
[[('forward', 500)]] + more|the file's end
[[('forward', 1.41)]]|if the unit is GHz, write it as 1410
[[('forward', 1410000)]]|if the unit is kHz, write it as 1410
[[('forward', 1410.5)]]|a clock in MHz
[[('forward', 500), ('weights', 500)]]|--all-instructions
CASES
    printf '# by hand\n([["forward", 500.0], ("backward", 600,),],)\n' >freqs.py
    refused 2 "serve them with --serve" stagecut energy freqs.py
    refused 2 "--slowdown does not apply" stagecut energy freqs.py --serve 0 --slowdown 5
}
