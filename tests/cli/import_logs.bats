#!/usr/bin/env bats
# `import` of nccl-tests and OSU output.
# shellcheck disable=SC2016,SC2154  # jq has variables of its own; bats sets stderr.
load ../helpers

# imported FILTER: true of the rows of p.h5, each as [operation, ranks, nodes, bytes, microseconds].
imported() {
    stagecut show p.h5 --json |
        holds "[.collectives[] | [.operation, .ranks, .nodes, .bytes, (.time_s * 1e8 | round) / 100]] | $1"
}

# nccl RANKS PER_NODE BUS_FACTOR: a log of 1 MB in 100 us and 1 GB in 20 ms; in place takes longer.
nccl() {
    echo "# nThread 1 nGpus 1 minBytes 1000000 maxBytes 1000000000 step: 1000(factor)"
    for ((rank = 0; rank < $1; rank++)); do
        echo "#  Rank $rank Group 0 Pid 1$rank on host$((rank / $2)) device $((rank % $2)) [0x1b] A GPU"
    done
    echo "#  size  count  type  redop  root  time  algbw  busbw #wrong  time  algbw  busbw #wrong"
    awk -v f="$3" 'BEGIN {
        printf "1000000 250000 float sum -1 100.0 10.00 %.2f 0 200.0 5.00 %.2f 0\n", 10 * f, 5 * f
        printf "1000000000 250000000 float sum -1 20000 50.00 %.2f 0 40000 25.00 %.2f 0\n", 50 * f, 25 * f
    }'
}

# osu TITLE HEADER ROW...
osu() {
    printf '%s\n' "# OSU $1 Test v7.4" "# Size  $2" "${@:3}"
}

@test "an all-reduce is known by its bus factor, and the out-of-place time is kept" {
    nccl 4 2 1.5 >log
    run -0 stagecut import log -o p.h5
    [[ $output == "log: nccl-tests log of all_reduce on 4 ranks in 2 nodes"* ]]
    imported '. == [["all_reduce", 4, 2, 1e6, 100], ["all_reduce", 4, 2, 1e9, 20000]]'
}

@test "launchers' labels, and lines of NCCL's own inside a row, change nothing" {
    for label in " 0: " "[1,0]<stdout>:" "2024-05-01T10:00:00Z pod-0 " $'\e[1;32m'; do
        rm -f p.h5
        nccl 4 2 1.5 | sed 's/ -1 100.0/ -1host0:10:10 [0] NCCL INFO Channel 00 : 0 1 2 3\n  100.0/' |
            awk -v label="$label" '{ print label $0 }' >log
        stagecut import log -o p.h5
        imported '. == [["all_reduce", 4, 2, 1e6, 100], ["all_reduce", 4, 2, 1e9, 20000]]'
    done
}

@test "a root is not taken for a time" {
    nccl 8 8 1 | sed 's/sum -1/none 3/' >log
    stagecut import log --operation broadcast -o p.h5
    imported 'map(.[4]) == [100, 20000]'
}

@test "the tests of one job are told apart, and those that plans do not use are left out" {
    {
        echo "# Collective test starting: all_gather_perf" && nccl 4 4 0.75
        echo "# Collective test starting: scatter_perf" && nccl 4 4 0.75
        osu "MPI Latency" "Latency (us)" "8 1.50"
        nccl 8 4 1.75
        nccl 2 1 0.5
    } >log
    run -0 --separate-stderr stagecut import log --operation alltoall --nodes 2 -o p.h5
    [[ $stderr == *"the test at line 17 is left out"* ]]
    imported 'map(.[:3]) | unique ==
        [["all_gather", 4, 1], ["all_reduce", 8, 2], ["all_to_all", 2, 2], ["send", 2, 2]]'
}

@test "groups that ran side by side count as one of them" {
    nccl 8 4 1.5 | sed '/Rank [1357]/s/Group 0/Group 1/' >log
    stagecut import log -o p.h5
    imported '.[0][:3] == ["all_reduce", 4, 2]'
}

@test "OSU's sizes become whole arrays, and its bandwidths times" {
    osu "MPI-CUDA Allgather Latency" "Avg Latency(us)  Min Latency(us)" "1024 10.00 9.00" >a
    osu "MPI All-to-All Personalized Exchange Latency" "Avg Latency(us)" "1024 20.00" >b
    osu "NCCL-CUDA Reduce_scatter Latency" "Avg Latency(us)" "1024 30.00" | sed 's/^/0: /' >c
    osu "MPI Bandwidth" "Bandwidth (MB/s)  Validation" "1000000 25000.00 Pass" "2000000 9.00 Fail" >d
    stagecut import a b c --ranks 16 --nodes 4 -o p.h5
    run -0 --separate-stderr stagecut import d --nodes 1 -o p.h5
    [[ $stderr == *"the first is on line 4"* ]]
    imported '. == [["all_gather", 16, 4, 16384, 10], ["all_to_all", 16, 4, 16384, 20],
        ["reduce_scatter", 16, 4, 1024, 30], ["send", 2, 1, 1e6, 40]]'
}

@test "a log that is cut off keeps its whole rows, and says so" {
    nccl 4 4 1.5 | sed '$s/ 20000.*//' >log
    run -0 --separate-stderr stagecut import log -o p.h5
    [[ $stderr == *"cut off"*"line 8"* ]]
    imported 'length == 1'
}

@test "what a log does not say, a flag must, and the figures must agree with it" {
    nccl 4 4 0.75 >unnamed
    refused 2 "give --operation" stagecut import unnamed -o p.h5
    refused 2 "for all_reduce on 4 ranks it would be 1.500" stagecut import unnamed --operation all_reduce -o p.h5
    refused 2 "--operation: " stagecut import unnamed --operation gossip -o p.h5
    refused 2 "lists 4 ranks" stagecut import unnamed --operation all_gather --ranks 2 -o p.h5
    refused 2 "correct --nodes" stagecut import unnamed --operation all_gather --nodes 5 -o p.h5
    nccl 16 8 1.875 >whole
    refused 2 "the log shows all_reduce" stagecut import whole --operation send -o p.h5
    grep -v Rank whole >unlisted
    refused 2 "give --ranks" stagecut import unlisted -o p.h5
    grep -v host1 whole >half
    refused 2 "--ranks" stagecut import half -o p.h5
    nccl 1 1 0 >alone
    refused 2 "lists one rank" stagecut import alone --operation all_reduce -o p.h5
    grep '^#' whole >failed
    refused 2 "no result lines" stagecut import failed -o p.h5
    osu "MPI Allreduce Latency" "Avg Latency(us)" "4 2.00" >collective
    refused 2 "give --ranks" stagecut import collective -o p.h5
    osu "MPI Bi-Directional Bandwidth" "Bandwidth (MB/s)" "4 2.00" >both_ways
    refused 2 "plans do not use" stagecut import both_ways -o p.h5
    [ ! -e p.h5 ]

    refused 2 "give --nodes" stagecut import half --ranks 16 -o p.h5
    stagecut import half --ranks 16 --nodes 2 -o p.h5
    imported '.[0][:3] == ["all_reduce", 16, 2]'
}

@test "results that failed validation are left out, in every way that a log shows them" {
    local edit
    for edit in '$s/ 0 40000/ 52311 40000/' '$s/ 0$/ 1.2e+06/' '$s/ 0 40000/ 3e-02 40000/' '$s/ 0 40000/ nan 40000/' \
        '$s/ 0 40000\(.*\) 0$/ 0 1.0 2.0 3.0 4.0 40000\1 7 1.0 2.0 3.0 4.0/'; do
        rm -f p.h5
        { nccl 4 4 1.5 | sed "$edit" && echo "# Out of bounds values : 1 FAILED"; } >log
        run -0 --separate-stderr stagecut import log -o p.h5
        [[ $stderr == *"1 of its results failed validation"*"line 8"* ]]
        imported '. == [["all_reduce", 4, 1, 1e6, 100]]'
    done
    nccl 4 4 1.5 | sed 's/ 0 \(200.0\|40000\)/ 2e-07 \1/' >rounded
    stagecut import rounded -o rounded.h5 --json | holds '.transfers == 2'
    echo "# Out of bounds values : 2 FAILED" >>rounded
    refused 2 "failed validation" stagecut import rounded -o p.h5
}

@test "a time of two digits does not hide the operation, and the host's time is not the GPUs'" {
    { nccl 8 4 1.75 | sed -n 1,10p && echo "4294967296 1073741824 float sum -1 1.0e+07 0.41 0.72 0 1.0e+07 0.41 0.72 0"; } >log
    stagecut import log -o p.h5
    imported '. == [["all_reduce", 8, 2, 4294967296, 1e7]]'
    rm p.h5
    nccl 4 2 1.5 | sed 's/ time / cputime /g; s/ -1 [0-9.]* / -1 7.25 /' >log
    stagecut import log -o p.h5
    imported 'map(.[4]) == [100, 20000]'
}

@test "groups count the same whatever their numbers" {
    nccl 16 8 1.75 | sed '/host0/s/Group 0/Group 7/; /host1/s/Group 0/Group 15/' >log
    stagecut import log -o p.h5
    imported '.[0][:3] == ["all_reduce", 8, 1]'
}

@test "separate jobs are not stored as one that crossed nodes" {
    nccl 4 4 1.5 >first
    sed s/host0/host1/ first >second
    paste -d '\n' first second >mixed
    cat first second >in_turn
    refused 2 "ranks repeat" stagecut import mixed --nodes 2 -o p.h5
    refused 2 "nothing crossed nodes" stagecut import in_turn --nodes 2 -o p.h5
    nccl 8 4 1.75 | sed 's/host1/host0/' >containers
    stagecut import containers --nodes 2 -o p.h5
    imported '.[0][:3] == ["all_reduce", 8, 2]'
}

@test "--nodes is for the log that does not list its hosts" {
    nccl 8 2 1.75 >listed
    osu "MPI Latency" "Latency (us)" "8 1.50" >pair
    stagecut import listed pair --nodes 2 -o p.h5
    imported 'map(.[:3]) | unique == [["all_reduce", 8, 4], ["send", 2, 2]]'
}

@test "tests whose rows look alike each need their operation" {
    { nccl 4 4 0.75 && nccl 4 4 0.75; } >log
    refused 2 "one for each" stagecut import log --operation all_gather -o p.h5
    stagecut import log --operation all_gather,reduce_scatter -o p.h5
    { nccl 2 1 0.5 && nccl 4 1 0.75; } >sweep
    stagecut import sweep --operation alltoall -o p.h5
    imported 'map(.[:2]) | unique == [["all_gather", 4], ["all_to_all", 2], ["all_to_all", 4], ["reduce_scatter", 4]]'
}

@test "nccl-tests' JSON gives its rows, and lists one GPU for each process" {
    jq -n '{version: 1, args: ["/opt/build/all_gather_perf"], nccl_version: 22803,
        config: {nthreads: 1, ngpus: 4, devices: [range(2) | {rank: (4 * .), group: 0, pid: ., hostname: "n\(.)", device: 0}]},
        results: [{size: 1e6, out_of_place: {time: 100, alg_bw: 10, bus_bw: 8.75, nwrong: null}, in_place: {time: 200}},
            {size: 1e8, out_of_place: {time: 10, alg_bw: 1e4, bus_bw: 8750, nwrong: 0}, in_place: {time: 10, nwrong: 3}},
            {size: 1e9, out_of_place: {cpu_time: 7, alg_bw: 50, bus_bw: 43.75, nwrong: 0}}]}' >results.json
    run -0 --separate-stderr stagecut import results.json -o p.h5
    [[ $stderr == *"failed validation"*"number 2"* ]]
    imported '. == [["all_gather", 8, 2, 1e6, 100], ["all_gather", 8, 2, 1e9, 20000]]'
    head -c 300 results.json >cut.json
    refused 2 "cut short" stagecut import cut.json -o p.h5
}

# buffers SEND RECEIVE MB/S
buffers() {
    osu "MPI-CUDA Bandwidth" "Bandwidth (MB/s)" "1000000 $3.00" |
        sed "1a # Send Buffer on $1 (${1:0:1}) and Receive Buffer on $2 (${2:0:1})"
}

@test "OSU's sends from device to device are never pooled with other buffers'" {
    buffers HOST HOST 12000 >host
    buffers HOST DEVICE 11000 >mixed
    buffers DEVICE DEVICE 2000 >device
    osu "MPI Bandwidth" "Bandwidth (MB/s)" "1000000 12000.00" >plain
    cat host mixed device plain >all
    for files in all "device host"; do
        rm -f p.h5
        read -ra files <<<"$files"
        stagecut import "${files[@]}" --nodes 2 -o p.h5
        imported '. == [["send", 2, 2, 1e6, 500]]'
    done
    refused 2 "run it with D D" stagecut import mixed --nodes 2 -o p.h5
    refused 2 "give --nodes" stagecut import device -o p.h5
    buffers DEVICE DEVICE 200000 | cat - device >two_links
    refused 2 "differ 100.0 times" stagecut import two_links --nodes 2 -o p.h5
}

@test "OSU's latencies stand where it also streamed messages, and each datatype keeps its title" {
    {
        osu "MPI Latency" "Latency (us)" "8 2.00" "# Datatype: MPI_INT." "# Size Latency (ms)" "16 0.003"
        osu "MPI Bandwidth" "Bandwidth (MB/s)" "8 40.00" "1000000 10000.00"
    } >log
    stagecut import log --nodes 2 -o p.h5
    imported 'map(.[3:]) == [[8, 2], [16, 3], [1e6, 100]]'
}

@test "every published log gives its published rows, but for one that failed validation" {
    need_data
    local comm=$STAGECUT_TEST_DATA/comm count=0
    while IFS=, read -r file tool operation ranks nodes _ _ listed _; do
        local flags=() each=1
        case $tool:$operation in
        nccl-tests:all_reduce) ;;
        nccl-tests:*) flags=(--operation "$operation") ;;
        osu:*All-to-All*) operation=alltoall ranks=8 each=8 ;;
        osu:*) operation=sendrecv ranks=2 ;;
        esac
        [ "${listed:-0}" -gt 0 ] || flags+=(--ranks "$ranks")
        [ -n "$nodes" ] || flags+=(--nodes 2)
        rm -f p.h5
        stagecut import "$comm/logs/$file" "${flags[@]}" -o p.h5
        wrong=$(awk '/ float / && $(NF - 4) ~ /^[1-9][0-9]*$/ { print $(NF - 12) }' "$comm/logs/$file")
        expected=$(awk -F, -v file="$file" -v each=$each -v wrong="${wrong:--1}" '
            $1 == file && $2 != wrong && ($2 > 0 || file ~ /^osu/) {
            printf "[%.0f, %.9g],", $2 * each, $3 == "" ? $2 / $9 : $3 }' "$comm/points.csv")
        operation=${operation/alltoall/all_to_all}
        imported "[${expected%,}] as \$e | length == (\$e | length) and all([., \$e] | transpose[];
            .[0][:3] == [\"${operation/sendrecv/send}\", $ranks, ${nodes:-2}] and
            .[0][3] == .[1][0] and (.[0][4] - .[1][1] | fabs) < 0.006)"
        count=$((count + 1))
    done < <(tail -n +2 "$comm/index.csv")
    [ $count -eq "$(find "$comm/logs" -type f | wc -l)" ]
}

@test "a log is read though a line of it looks like a table's headings" {
    { echo "# Collective test starting: all_reduce_perf" && nccl 4 2 1.5; } | tr -s ' ' '\t' >tabs.log
    stagecut import tabs.log -o p.h5
    imported '. == [["all_reduce", 4, 2, 1000000, 100], ["all_reduce", 4, 2, 1000000000, 20000]]'
}
