# Shared by the command-line tests: `load ../helpers`. Each test runs in its own empty folder.
# shellcheck disable=SC2154  # bats sets status, output and stderr.
bats_require_minimum_version 1.5.0
set -o pipefail # Or `stagecut ... | holds` would pass whatever the status of stagecut.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
BUILD=${STAGECUT_BUILD:-$ROOT/build}
PATH=$BUILD:$PATH

setup() {
    cd "$BATS_TEST_TMPDIR" || return
}

# Skips the test without the published measurements and model files.
need_data() {
    [ -d "${STAGECUT_TEST_DATA:-}" ] || skip "set STAGECUT_TEST_DATA to the reference data"
}

# refused STATUS WORDS COMMAND...: it fails with that status and one line that has those words.
refused() {
    run "-$1" --separate-stderr "${@:3}"
    echo "stderr: $stderr"
    [[ $stderr == *"$2"* ]]
    [ "$(grep -v '^stagecut: warning: ' <<<"$stderr" | grep -c '^stagecut: ')" -eq 1 ]
    [ -z "$output" ]
}

# overriding COMMAND...: runs it with only the last value of each flag, for wrappers with defaults.
overriding() {
    local words=()
    while (($#)); do
        if [[ $1 == -[-a-z]?* || $1 == -o ]] && [[ ${2:--} != -* && " ${*:3} " == *" $1 "* ]]; then
            shift 2
        else
            words+=("$1") && shift
        fi
    done
    "${words[@]}"
}

# holds FILTER [FILE]: the jq filter is true of the JSON in FILE or on standard input.
holds() {
    local json
    json=$(cat "${2:--}")
    [ -n "$json" ] && jq -e "def near(\$x; \$share): (. - \$x | fabs) <= \$share * (\$x | fabs); $1" \
        <<<"$json" >/dev/null && return
    printf 'not true: %s\n%s\n' "$1" "$(jq -c . <<<"$json" | head -c 3000)"
    return 1
}
