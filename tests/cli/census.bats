#!/usr/bin/env bats
# .ci/census, on a small project whose tests really run under ctest.
load ../helpers

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    mkdir -p tests/{a,b} build
    touch tests/a/{a.bats,test_unit.c}
    printf '@test "%s" { %s; }\n' runs true waits 'skip "needs a GPU"' >tests/b/some.bats
    printf '%s\n' '[ RUN      ] reads' 'no data' '[  SKIPPED ] reads' '[ RUN      ] adds' '[       OK ] adds' \
        '[  SKIPPED ] 1 test(s), listed below:' '[  SKIPPED ] reads' >cmocka.log
    cat >build/CTestTestfile.cmake <<TEXT
add_test(a true)
add_test(a_unit cat $PWD/cmocka.log)
add_test(b_some $BATS_ROOT/bin/bats --tap $PWD/tests/b/some.bats)
TEXT
    ctest --test-dir build
}

@test "a skip fails it, unless it is expected" {
    run -1 "$ROOT/.ci/census" build 'no data$'
    [ "$output" = $'expected: a_unit skipped reads: no data\nUNEXPECTED: b_some skipped waits: needs a GPU' ]
    ctest --test-dir build
    "$ROOT/.ci/census" build 'no data$' GPU
}

@test "so does a suite that was not built, and a log of no tests" {
    touch tests/b/test_lost.c
    run -1 "$ROOT/.ci/census" build skipped
    [ "${lines[2]}" = "UNEXPECTED: b_lost is missing" ]
    run -1 "$ROOT/.ci/census" build skipped missing
    [ "${lines[0]}" = "UNEXPECTED: no test ran" ]
}
