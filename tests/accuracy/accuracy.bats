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

@test "no figure is worse than docs/evidence.md says" {
    need_data
    "$ROOT/scripts/accuracy" "$STAGECUT_TEST_DATA" >now.md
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
