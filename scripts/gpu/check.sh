# shellcheck shell=bash
# The check of a GPU: its arguments, time limits, logs and table. parts.sh has what it runs.
# scripts/gpu-check and a bundle's `check` set these, source it, and call read_arguments and run_check:
#   scripts        the source's scripts folder
#   programs       the folder of stagecut-gpu-check and the plug-in
#   stagecut       the command
#   carried        a folder of libraries that the programs need, or nothing
#   default_parts, out   what to run and where to write, unless the arguments say
# shellcheck disable=SC2154
# shellcheck source=libraries.sh
source "$scripts/gpu/libraries.sh"
# shellcheck source=parts.sh
source "$scripts/gpu/parts.sh"

HALF_SECONDS=${GPU_CHECK_SECONDS:-520} # which leaves time to pack the logs within 9 minutes
SPARED_SECONDS=$((HALF_SECONDS / 25))  # for each later part, however long the earlier ones hang

usage() {
    cat <<TEXT
usage: ${0##*/} [PART...] [-o FOLDER] [--case NAME]... [--plugin FILE]

Checks stagecut on the first visible GPU, and ends with a table. It changes no setting of the GPU.
A PART is a half, which takes under 9 minutes, or one of its parts (default: ${default_parts[*]}):

  backend   ${BACKEND_PARTS[*]}
  job       ${JOB_PARTS[*]}

  -o FOLDER      for the table, profiles, plans and one archive of logs ($out)
  --case NAME    of a precision's cases, only those whose names start with that
  --plugin FILE  another build of libstagecut-cuda.so

PYTHON names an interpreter that has PyTorch. The status is 1 if a part fails, misses its target or
is skipped.
TEXT
}

refuse() {
    echo "${0##*/}: $1" >&2
    exit 2
}

is_among() { [[ $1 != *' '* && " ${*:2} " == *" $1 "* ]]; }

# Sets backend_parts, job_parts, cases, plugin and out.
read_arguments() {
    local asked=() part
    backend_parts=() job_parts=() cases=() plugin=$programs/libstagecut-cuda.so
    while [ $# -gt 0 ]; do
        case $1 in
        -h | --help) usage && exit ;;
        --*=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" && continue ;;
        -o | --output | --case | --plugin)
            [ -n "${2:-}" ] || refuse "$1 needs a value; see --help"
            case $1 in
            --case) cases+=("$2") ;;
            --plugin) plugin=$(realpath -qe -- "$2") || refuse "--plugin: there is no file $2" ;;
            *) out=$2 ;;
            esac
            shift
            ;;
        *)
            is_among "$1" backend job "${BACKEND_PARTS[@]}" "${JOB_PARTS[@]}" ||
                refuse "there is no part or flag '$1'; choose backend (${BACKEND_PARTS[*]}) or job (${JOB_PARTS[*]})"
            asked+=("$1")
            ;;
        esac
        shift
    done
    [ ${#asked[@]} -gt 0 ] || asked=("${default_parts[@]}")
    out=$(realpath -m -- "$out")
    if is_among train "${asked[@]}" && [ ! -e "$out/$TRAINED_MODEL.h5" ]; then
        asked+=(profile-1b)
    fi
    for part in "${BACKEND_PARTS[@]}"; do
        if is_among "$part" "${asked[@]}" || is_among backend "${asked[@]}"; then backend_parts+=("$part"); fi
    done
    for part in "${JOB_PARTS[@]}"; do
        if is_among "$part" "${asked[@]}" || is_among job "${asked[@]}"; then job_parts+=("$part"); fi
    done
}

# Each run logs into a folder of its own, beside those of the earlier runs in the archive. They lie
# open under $out while it runs, so that they outlast even a kill.
open_logs() {
    unpacked=$(mkdir -p -- "$out" && mktemp -d "$out/logs-XXXXXX") ||
        refuse "cannot write in $out; choose another folder with -o"
    if [ -e "$out/logs.tar.gz" ] && ! tar -xzf "$out/logs.tar.gz" -C "$unpacked"; then
        rm -r "$unpacked"
        refuse "$out/logs.tar.gz is damaged; move it away, or choose another folder with -o"
    fi
    logs=$(mktemp -d "$unpacked/$(date -u +%Y%m%d-%H%M%S)-XXX")
}

pack_logs() {
    tar -czf "$unpacked.tar.gz" -C "$unpacked" . && mv "$unpacked.tar.gz" "$out/logs.tar.gz" &&
        rm -r "$unpacked"
}

# step SECONDS COMMAND...: runs it for at most that long, into the part's log. Sets `answer` to its
# standard output, and on a failure `finding` to the reason.
step() {
    local left=$((deadline - SECONDS)) status=0
    local limit=$(($1 < left ? $1 : left))
    answer='' finding="ran out of time before it began"
    [ $limit -gt 0 ] || return 124
    echo "\$ ${*:2}" >>"$log"
    timeout --kill-after 5 $limit "${@:2}" >"$logs/answer" 2>>"$log" </dev/null &
    child=$!
    wait $child || status=$? # In the background, so that a signal is handled at once.
    child=
    answer=$(<"$logs/answer")
    cat "$logs/answer" >>"$log" && rm "$logs/answer"
    case $status in
    0) finding= ;;
    124) finding="ran out of time after $limit s" ;;
    *) finding="ended with status $status: $(tail -n 1 "$log" | cut -c -300)" ;;
    esac
    return $status
}

# run_part NAME FUNCTION: adds its row, and fails unless that is a pass. The function sets `finding`,
# and either fails or may set `verdict`.
run_part() {
    part=$1 log=$logs/$1.log verdict=pass finding='' details=''
    echo "== $part, at $SECONDS s" >&2
    : >>"$log"
    "$2" || verdict=FAIL
    [[ $verdict != pass || -z $on_mocks ]] || verdict=mock
    add_row
    if is_among "$part" gpu "${BACKEND_PARTS[@]}"; then
        grep '^  ' "$log" >&2 # each kernel's share, and each case that failed
    fi
    is_among "$verdict" pass mock
}

add_row() {
    rows+=("$(printf '%-10s %-5s %s' "$part" "$verdict" "$finding")${details:+$'\n'$details}")
    is_among "$verdict" pass mock || unpassed+=("$part")
    printf '%s\n' "${rows[-1]}" >>"$log"
}

# run_half PART...
run_half() {
    while [ $# -gt 0 ]; do
        deadline=$((half_ends - ($# - 1) * SPARED_SECONDS))
        unrun=("${unrun[@]:1}")
        run_part "$1" "$(function_for "$1")"
        shift
    done
}

finish() {
    trap '' INT TERM HUP
    {
        printf '\n%-16s finding, after %d s, at %s\n' check $SECONDS "$(date -u '+%F %R UTC')"
        printf '%s\n' "${rows[@]}"
        [ -z "$on_mocks" ] || echo "These are mocks of a GPU: no figure here is a measurement, and no GPU has passed."
        [ ${#unpassed[@]} -eq 0 ] || echo "Not passed: ${unpassed[*]}"
        [ ${#unrun[@]} -eq 0 ] || echo "Not run: ${unrun[*]}"
    } | tee -a "$out/summary.txt" "$logs/summary.txt"
    pack_logs && echo "The logs are in $out/logs.tar.gz." >&2 && [ ${#unpassed[@]} -eq 0 ]
    exit
}

interrupt() {
    [ -z "$child" ] || { kill "$child" && wait "$child"; }
    verdict=FAIL finding="stopped by a signal" details='' && add_row
    finish
}

# run_check BUILD-FUNCTION: that may be empty. It does not return. What comes
# before the halves counts in the first.
run_check() {
    rows=() unpassed=() unrun=("${backend_parts[@]}" "${job_parts[@]}") on_mocks='' child='' part=driver
    open_logs
    trap interrupt INT TERM HUP
    find_libraries "$carried"
    half_ends=$HALF_SECONDS deadline=$HALF_SECONDS
    run_part driver check_driver || finish
    [ -z "$1" ] || run_part build "$1" || finish
    run_part libraries check_libraries # A build without one of them can still show the rest.
    run_part gpu check_gpu || finish
    run_half "${backend_parts[@]}"
    [ ${#backend_parts[@]} -eq 0 ] || half_ends=$((SECONDS + HALF_SECONDS))
    run_half "${job_parts[@]}"
    finish
}
