#!/usr/bin/env bats
# Zeus's own client, unchanged, against our server. scripts/python-env installs it on first use.
# shellcheck disable=SC2154  # serving.bash sets URL.
load ../helpers
load serving

@test "Zeus's client follows the served clocks, which are the file's as Python reads it" {
    python=$("$ROOT/scripts/python-env")
    two_stages
    stagecut energy table.csv --microbatch-count 2 --idle-power 50 -o out --json >out.json
    file=$(jq -r .chosen.file out.json)
    serve "$file"
    env -u PYTHONDONTWRITEBYTECODE no_proxy=127.0.0.1 PYTHONPATH="${python%/bin/python}/zeus" \
        timeout 300 "$python" -W ignore "$BATS_TEST_DIRNAME/zeus_client.py" "$URL" "$file"
    grep -q 'dp2+pp2+tp1+PointSolution3D+test: served 4 ranks' server.log
}
