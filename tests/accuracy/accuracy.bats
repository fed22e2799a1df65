#!/usr/bin/env bats
load ../helpers

# worse OLD NEW: prints the cells of NEW's tables that exceed OLD's by more than rounding.
worse() {
    awk -F' *[|] *' '/^[|] [a-z].*%/ {
        for (i = 3; i < NF; i++)
            if (FNR == NR) old[$2, NF, i] = $i
            else if ($i ~ /%/ ? $i + 0 > old[$2, NF, i] + 0.11 : $i != old[$2, NF, i]) print $2, old[$2, NF, i], $i
    }' "$1" "$2"
}

# beyond BOUNDS TABLES: prints each bound that its figure exceeds, or that has no figure.
beyond() {
    awk -F' *[|] *' 'FNR == NR {
            if (/^[|] (Set|Fits)/) split($0, heading)
            else for (i = 3; i < NF; i++) figure[$2, heading[i]] = $i
            next
        }
        /^[a-z]/ {
            bound = $4 == "" ? $3 : $4
            if (figure[$1, $2] !~ /%$/ || figure[$1, $2] + 0 > bound + 0) print $1 ", " $2 ": " figure[$1, $2]
        }' "$2" "$1"
}

measure() {
    need_data
    [ -e "$BATS_FILE_TMPDIR/now.md" ] || "$ROOT/scripts/accuracy" "$STAGECUT_TEST_DATA" >"$BATS_FILE_TMPDIR/now.md"
    cp "$BATS_FILE_TMPDIR/now.md" .
}

# The next test is only a ratchet, which scripts/accuracy --write can loosen.
@test "every figure is within its aim, or within the bound for an aim that is not met" {
    measure
    run -0 beyond "$BATS_TEST_DIRNAME/aims.txt" now.md
    [ -z "$output" ]
}

@test "a figure beyond its bound is seen, and so is one that is gone" {
    printf '%s\n' '| Set | Time | Memory |' '| a | 5.1% | 9.0% |' '| b | 4.0% |  |' >now.md
    printf '%s\n' 'a | Time | 5' 'a | Memory | 8 | 10' 'b | Time | 4' 'b | Memory | 3' >aims.txt
    [ "$(beyond aims.txt now.md)" = $'a, Time: 5.1%\nb, Memory: ' ]
}

@test "no figure is worse than docs/evidence.md says" {
    measure
    sed -n '/^<!-- tables -->$/,/^<!-- end -->$/p' "$ROOT/docs/evidence.md" >stated.md
    [ "$(grep -c % now.md)" -eq "$(grep -c % stated.md)" ]
    run -0 worse stated.md now.md
    [ -z "$output" ]
}

@test "a figure that got worse is seen" {
    echo '| megatron | 10 | 2.0% | 9.0% |' >old.md
    echo '| megatron | 10 | 2.3% | 8.0% |' >new.md
    [ "$(worse old.md new.md)" = "megatron 2.0% 2.3%" ]
}
