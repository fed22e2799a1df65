#!/usr/bin/env bats
# Runs the stagecut commands that the README and docs/ show, page by page and in order.
# shellcheck disable=SC2154  # bats sets stderr.
load ../mpi/mpi

# The commands in a page's indented or fenced blocks, without launcher, pipe or comment.
commands_of() {
    sed -e ':a; /\\$/{N; s/\\\n *//; ba}' "$1" |
        awk '/^```/ { fenced = !fenced } fenced || /^    /' |
        sed -nE 's/^ *(\$ )?((mpirun|srun) .* )?(build\/)?(stagecut [a-z].*)/\5/p' | sed -E 's/ +(#|\|) .*//'
}

# Succeeds, or fails only for want of a file that stands for the reader's own.
try() {
    local command=$1
    case $command in
    "stagecut profile "*) command=${command/ --device cuda/}" --device $SCRIPTED" ;;
    *" --serve "*) command=${command%% --serve *} ;;
    "stagecut tune "*) command=${command/ tune / tune --dry-run } ;;
    "stagecut rehearse "*) command=${command/ rehearse / rehearse --device $SCRIPTED } ;;
    esac
    echo "$command"
    run --separate-stderr timeout 200 bash -c "$command"
    echo "$stderr"
    [[ $status == [04] || $stderr == *"No such file"* || $stderr == *"no such file"* ||
        ($command == *rehearse* && $stderr == *ranks*) ]]
    [ "$status" -ne 0 ] || ran=$((ran + 1))
    find . -maxdepth 1 -type f -empty -delete # What a failed command was redirected to.
}

@test "the manual's commands work" {
    ran=0
    for page in "$ROOT"/README.md "$ROOT"/docs/*.md; do
        mkdir "$BATS_TEST_TMPDIR/${page##*/}"
        cd "$BATS_TEST_TMPDIR/${page##*/}"
        mapfile -t commands < <(commands_of "$page")
        for command in "${commands[@]}"; do
            try "$command"
        done
    done
    echo "$ran ran to the end"
    [ $ran -ge 20 ]
}

@test "every page is listed in the README, and every link leads somewhere" {
    cd "$ROOT"
    for page in docs/*.md; do
        grep -qF "($page)" README.md
    done
    while IFS=: read -r page link; do
        echo "$page: $link"
        [ -e "$(dirname "$page")/$link" ]
    done < <(grep -oP '\]\(\K(?!https?:|#)[^)#]+' README.md docs/*.md)
}
