#!/usr/bin/env bats
# shellcheck disable=SC2016  # The quoted programs are jq's.
load planning

@test "the trace has every pass of a 1F1B step at its time" {
    table 4
    stagecut explain table.h5 --gpus 4 --pp 4 --global-batch 8 --memory 1GB --trace t.json
    # Microbatch 0 reaches rank r after r ms, and its gradient is back on rank 0 after 10.
    holds '[.traceEvents[] | select(.ph == "X")] | length == 64 and
        ([.[] | select(.name == "forward 0") | .ts] == [0, 1000, 2000, 3000]) and
        ([.[] | select(.name == "backward 0") | .ts] == [10000, 8000, 6000, 4000]) and
        (map(.ts + .dur) | max | near(33000; 1e-6)) and
        all(group_by(.tid)[]; . as $own | all(range(1; length); $own[. - 1].ts + $own[. - 1].dur <= $own[.].ts + 1e-6))' t.json
}

@test "the terminal's timeline shows GPipe's bubbles" {
    table 2 0.001,0.001,0,1000,0,0
    run -0 stagecut explain table.h5 --gpus 2 --pp 2 --global-batch 2 --schedule gpipe --memory 4kB
    [[ $output =~ 0\ \ F{28}\.{28}B{28} && $output =~ 1\ \ \.{14}F{28}B{28}\.{14} ]]
    [[ $output =~ 0\ \ A{42}\.{42} ]]
}

@test "a page names its model and hardware, stands alone, and stays small for 16,384 GPUs" {
    stagecut plan llama-3.1-405b --hardware h100-sxm --gpus 16384 --seq-len 8192 --global-batch 65536 \
        --pp 128 --report page.html
    for words in llama-3.1-405b h100-sxm "Pipeline timeline" Memory "Time by cutpoint" Bandwidth; do
        grep -q "$words" page.html
    done
    run -1 grep -E 'https?:|src=|<script|@import|url\(|nan|inf[^o]' page.html
    [ "$(wc -c <page.html)" -lt 5000000 ]
}

@test "health draws the slow device and the links" {
    run -4 stagecut health "$ROOT/tests/frozen/profile-1.0.h5" --report page.html
    for words in "rank 3 on h1" "Links between nodes" "Links inside nodes" "test double"; do
        grep -q "$words" page.html
    done
}

@test "energy draws its frontier" {
    run -0 stagecut energy "$ROOT/tests/fuzz/seeds/perseus.csv" --microbatch-count 1 --idle-power 0 --report page.html
    # At the top clocks, 30 + 60 J; at the lowest, 20 + 40 J.
    grep -q '<td>top.*<td>90 J' page.html
    grep -q '<td>cheapest.*<td>60 J<td>-33.3%' page.html
}

@test "a picture replaces its own kind, and nothing else" {
    table 2
    cp table.h5 before.h5
    ask=(stagecut explain table.h5 --gpus 1 --global-batch 1 --memory 1GB)
    "${ask[@]}" --report page.html --trace t.json
    "${ask[@]}" --report page.html --trace t.json
    refused 2 "no file of this kind" "${ask[@]}" --report table.h5
    refused 2 "no file of this kind" "${ask[@]}" --trace page.html
    refused 2 "table.h5" "${ask[@]}" --report table.h5/page.html
    cmp table.h5 before.h5
}
