/* Tests of the same operation and group, which a profile would pool as samples of one link. */
#include "io/logs/log.h"

#include <math.h>

/* Repeats on one link differ by some percent; a network and NVLink by far more than this. */
#define ALIKE_FACTOR 2.0

static bool same_link(const sc_log_test *a, const sc_log_test *b)
{
    return a != b && a->n_points > 0 && b->n_points > 0 &&
           a->facts.operation == b->facts.operation && a->facts.ranks == b->facts.ranks &&
           a->facts.nodes == b->facts.nodes;
}

static const sc_log_point *largest_of(const sc_log_test *test)
{
    return &test->points[test->n_points - 1]; /* Both benchmarks count upwards. */
}

static void keep_above(sc_log_test *test, int64_t bytes)
{
    int kept = 0;
    for (int i = 0; i < test->n_points; i++)
        if (test->points[i].bytes > bytes)
            test->points[kept++] = test->points[i];
    test->n_points = kept;
}

static void give_way(sc_log_test *test, const sc_log_test *rival, sc_notes *notes)
{
    if (!same_link(test, rival) || !rival->is_osu || rival->on_host > test->on_host)
        return;
    if (test->on_host > rival->on_host) {
        sc_notes_add(notes,
                     "the test at line %d is left out: its buffers are the host's, and another "
                     "test went from device to device",
                     test->line);
        test->n_points = 0;
    } else if (test->is_streamed && !rival->is_streamed) {
        keep_above(test, largest_of(rival)->bytes);
    }
}

void sc_log_prefer(sc_log *log, const sc_log *other, sc_notes *notes)
{
    for (int i = 0; i < log->n_tests; i++)
        for (int j = 0; j < other->n_tests; j++)
            give_way(&log->tests[i], &other->tests[j], notes);
}

sc_status sc_log_check_alike(const sc_log *log, sc_error *err)
{
    for (int later = 1; later < log->n_tests; later++)
        for (const sc_log_test *a = log->tests, *b = a + later; a < b; a++) {
            if (!a->is_osu || !b->is_osu || !same_link(a, b) ||
                largest_of(a)->bytes != largest_of(b)->bytes)
                continue;
            const double ratio = largest_of(a)->time_s / largest_of(b)->time_s;
            if (fmax(ratio, 1 / ratio) > ALIKE_FACTOR)
                return sc_fail(err, SC_ERR_INPUT,
                               "the tests at lines %d and %d differ %.1f times, so they had other "
                               "nodes, ranks or buffers; import the right one from its own file",
                               a->line, b->line, fmax(ratio, 1 / ratio));
        }
    return SC_OK;
}
