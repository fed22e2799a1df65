/* YAML, and the logs of trials. */
#include "base/alloc.h"
#include "base/text.h"
#include "io/yaml.h"
#include "tests/testing.h"
#include "tune/log.h"

#include <stdio.h>
#include <unistd.h>

TEST(yaml_reads_as_its_json_twin_and_survives_writing)
{
    sc_error err;
    json_t *read, *again;
    json_t *twin =
        json_loads("{\"a\": {\"n\": 1000, \"on\": true}, \"b\": {\"n\": 1e-5, \"on\": true},"
                   " \"c\": [null, \"7\", \"1.2.3\", \"x: y\", 2.0]}",
                   0, NULL);
    assert_ok(sc_yaml_parse("a: &base {n: 1_000, on: Yes} # note\nb:\n  n: 1e-5\n  <<: *base\n"
                            "c: [~, '7', 1.2.3, \"x: y\", 2.0]\n",
                            &read, &err));
    assert_true(json_equal(read, twin));
    char *text = sc_yaml_text(read);
    assert_ok(sc_yaml_parse(text, &again, &err));
    assert_true(json_equal(again, twin));
    free(text);
    json_decref(again);
    json_decref(read);
    json_decref(twin);
}

TEST(hostile_yaml_is_refused)
{
    sc_error err;
    json_t *read;
    sc_text deep = {0}, wide = {0};
    sc_text_add(&deep, "a: ");
    for (int i = 0; i < 10000; i++)
        sc_text_add(&deep, "[");
    sc_text_add(&wide, "k0: &k0 x\n");
    for (int i = 1; i < 30; i++)
        sc_text_add(&wide, "k%d: &k%d [*k%d, *k%d]\n", i, i, i - 1, i - 1);
    assert_refused(sc_yaml_parse(deep.data, &read, &err), "limit of 64 levels");
    assert_refused(sc_yaml_parse(wide.data, &read, &err), "limit of 100000 values");
    assert_refused(sc_yaml_parse("a: &a [*a]", &read, &err), "no finished anchor");
    assert_refused(sc_yaml_parse("a: !!python/object/apply:f [1]", &read, &err), "never done");
    assert_refused(sc_yaml_parse("a: 1\na: 2", &read, &err), "line 2: this key is there twice");
    assert_refused(sc_yaml_parse("a: [1\nb: 2", &read, &err), "not valid YAML at line 2");
    free(deep.data);
    free(wide.data);
}

static double metric_of(const char *pattern_text, const char *text, sc_average average)
{
    sc_error err;
    sc_pattern pattern;
    sc_trial_log log = {0};
    FILE *file = tmpfile();
    assert_that(file, "no temporary file");
    fputs(text, file);
    fflush(file);
    char *path = sc_format("/proc/self/fd/%d", fileno(file));
    assert_ok(sc_pattern_compile(pattern_text, &pattern, &err));
    sc_log_scan(&log, path, (sc_log_mark){0}, &pattern, &pattern);
    const double metric = sc_log_metric(&log, average);
    sc_pattern_free(&pattern);
    free(log.samples);
    free(path);
    fclose(file);
    return metric;
}

TEST(a_pattern_that_would_take_all_memory_or_time_is_given_up)
{
    sc_pattern pattern;
    sc_error err;
    assert_refused(sc_pattern_compile("((a{1,999}b){999}c){999}", &pattern, &err), "too large");

    /* The letters can be split into groups in 2^49 ways, and none is followed by the end. */
    const char *line = "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa! 5";
    assert_ok(sc_pattern_compile("(?:a+)+$", &pattern, &err));
    assert_true(sc_pattern_match(&pattern, line, line).too_slow);
    sc_pattern_free(&pattern);

    /* The steps before such a line must not pass for the whole log. */
    char *log = sc_format("ips 4\n%s\n", line);
    assert_near(metric_of("ips|(?:a+)+$", "ips 4\n", SC_AVERAGE_TAIL), 4, 0);
    assert_near(metric_of("ips|(?:a+)+$", log, SC_AVERAGE_TAIL), 0, 0);
    free(log);
}

TEST(the_metric_is_the_number_beside_its_name)
{
    static const struct {
        const char *pattern, *line;
        double expected;
    } cases[] = {
        {SC_MEGATRON_METRIC, "iteration 3 | elapsed time per iteration (ms): 412.5 | lr", 412.5},
        {"ms/step", "loss: 2.1, speed: 33.5 ms/step, ips: 9", 33.5},
        {"tps", "\033[34mtps: \033[0m12,345  mfu: 4", 12345},
        {"ms/step", "33,5 ms/step", 33.5},
        {"took", "took 0,125", 0.125},
        {"ips", "ips=7,8,9", 7},
        {"t=(\\d{1,3}\\.\\d{2})", "t=12.345", 12.34},
        {"[[:alpha:]{+]+ps", "ips 4", 4},
        {"(?:time|took)\\s*=\\s*(\\S+?)s\\b", "step 3 took = 0.25s", 0.25},
        {"(?<=lap )(?P<t>[\\d.]+)", "3 lap 1.5 7", 1.5},
        {"(?i)(none)?(IPS)", "ips 6", 6},
        {"^ips", "ips: nan ips 3", 0},
        {"tps", "\033[1;34mtps\033(B\033[m: 1\u00a0250\033[K", 1250},
        {"ms/step", "0,5 ms/step\n1.234e+03 ms/step", 1234},
        {"rate", "{'rate': 1.5e+03, 'x': 2}", 1500},
        {"took (\\d+\\.\\d+)s", "step 7 took 0.25s", 0.25},
        {"ms/step", "step 1 100 ms/step 32768 tok/s", 100},
        {"tok/s", "step 1 100 ms/step 32768 tok/s", 32768},
        {"ms/step", "[rank 0] speed: 100 ms/step 32768 tok/s", 100},
        {"ms/step", "100ms/step 2.1 loss", 100},
        {"ips", "3.5 ips 120 ms/step", 3.5},
        {"tok/s", "step 3 tok/s 900 loss 2.1", 900},
        {"tok/s", "12:00:01 tok/s 900", 900},
        {"tok/s", "3/50 tok/s 900 done", 900},
        {"tok/s", "step 3 tok/s: 900 ms/step: 4", 900},
        {"took", "step 3 took 0.25 s", 0.25},
        {"tok/s", "step 3 tok/s 900 done", 0},
        {"ms/step", "1.234,5 ms/step", 1234.5},
        {"ms/step", "1,234.5 ms/step", 1234.5},
        {"ms/step", "1.234.567 ms/step", 1234567},
        {"ms/step", "1'234.5 ms/step", 1234.5},
        {"ms/step", "1\u202f234,5 ms/step", 1234.5},
        {"ms/step", "998,5 ms/step\n1.002 ms/step", 1002},
        {"ms/step", "0,998 ms/step\n1,002 ms/step", 1.002},
        {"ms/step", "998.5 ms/step\n1,002 ms/step", 1002},
        {"ms/step", "loss 2.5e-01,1.5e-02 ms/step", 0.015},
        {"ms/step", ".5 ms/step", 0.5},
        {"ms/step", "-5 ms/step", 0},
        {"ms/step", "step-5 ms/step", 5},
        {"ms/step", "step 3 ms/step: -5", 0},
        {"(\\d+) ms", "took -5 ms", 0},
        {"tps", "tps: 12.5k", 12500},
        {"tok/s", "step 3 | 12.5k tok/s", 12500},
        {"took", "took 900ms\ntook 1.2s", 1200},
        {"took", "took 1.2 s\ntook 900 ms", 0.9},
        {"m?s/step", "900ms/step\n2s/step", 2000},
        {"took", "took 59s\ntook 1m30.5s", 90.5},
        {"took", "took 0:01:30.5", 90.5},
        {"took", "took 1.2 min: 1.1 max: 1.3", 1.2},
        {"ips", "skips: 3, ips: 7", 7},
        {"ips", "step 3 ips: nan", 0},
        {"ips", "logging ips every 10 steps", 0},
        {"ips", "ips: nan", 0}};
    for (int i = 0; i < SC_COUNT(cases); i++)
        assert_near(metric_of(cases[i].pattern, cases[i].line, SC_AVERAGE_TAIL), cases[i].expected,
                    1e-12);
}

TEST(a_metric_says_by_its_words_whether_more_is_better)
{
    static const char *const times[] = {"ms/step", SC_MEGATRON_METRIC, "s/it", "step_time", NULL};
    static const char *const rates[] = {"tok/s:",
                                        "ips",
                                        "interval_samples_per_second",
                                        "step/s",
                                        "throughput per GPU \\(TFLOP/s/GPU\\)",
                                        NULL};
    for (int i = 0; times[i]; i++)
        assert_int_equal(sc_pattern_kind(times[i]), SC_METRIC_TIME);
    for (int i = 0; rates[i]; i++)
        assert_int_equal(sc_pattern_kind(rates[i]), SC_METRIC_RATE);
    assert_int_equal(sc_pattern_kind("tokens/step"), SC_METRIC_UNKNOWN);
    assert_int_equal(sc_pattern_kind("took"), SC_METRIC_UNKNOWN);
}

TEST(a_job_has_stalled_once_its_next_step_is_overdue)
{
    sc_pace pace = {0};
    sc_pace_observe(&pace, 5, 100);
    assert_false(sc_pace_is_steady(&pace, 100, 1)); /* all at once */
    sc_pace_observe(&pace, 6, 110);
    sc_pace_observe(&pace, 6, 115);
    sc_pace_observe(&pace, 7, 120);
    assert_true(sc_pace_is_steady(&pace, 120 + 2 * 10 + 1, 1));
    assert_false(sc_pace_is_steady(&pace, 120 + 2 * 10 + 2, 1));
}

TEST(each_tool_averages_in_its_own_way)
{
    sc_text text = {0};
    for (int n = 1; n <= 25; n++) { /* The samples are 1 to n. */
        sc_text_add(&text, "t: %d\r", n);
        assert_near(metric_of("t", text.data, SC_AVERAGE_AFTER_FIRST), n == 1 ? 1 : (2 + n) / 2.0,
                    1e-12);
        assert_near(metric_of("t", text.data, SC_AVERAGE_TAIL),
                    n < 10   ? n
                    : n < 20 ? (10 + n) / 2.0
                             : n - 4.5,
                    1e-12);
    }
    free(text.data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(yaml_reads_as_its_json_twin_and_survives_writing),
        cmocka_unit_test(hostile_yaml_is_refused),
        cmocka_unit_test(a_pattern_that_would_take_all_memory_or_time_is_given_up),
        cmocka_unit_test(the_metric_is_the_number_beside_its_name),
        cmocka_unit_test(a_metric_says_by_its_words_whether_more_is_better),
        cmocka_unit_test(a_job_has_stalled_once_its_next_step_is_overdue),
        cmocka_unit_test(each_tool_averages_in_its_own_way)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
