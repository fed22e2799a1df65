#include "io/logs/results.h"

#include "base/alloc.h"
#include "base/text.h"

#include <ctype.h>
#include <string.h>

/* In lower case, without marks and without nccl-tests' ending. The caller frees it. */
static char *letters_of(const char *name)
{
    char *letters = sc_strdup(name), *to = letters;
    for (; *name && strncmp(name, "_perf", 5) != 0; name++)
        if (isalpha((unsigned char)*name))
            *to++ = (char)tolower((unsigned char)*name);
    *to = '\0';
    return letters;
}

sc_status sc_operation_parse(const char *name, sc_collective *out, sc_error *err)
{
    char *given = letters_of(name);
    int found = strcmp(given, "sendrecv") == 0             ? SC_SEND
                : strcmp(given, "bcast") == 0              ? SC_BROADCAST
                : strcmp(given, "reducescatterblock") == 0 ? SC_REDUCE_SCATTER
                                                           : -1;
    for (int i = 0; i < SC_N_COLLECTIVES; i++) {
        char *ours = letters_of(sc_collective_names[i]);
        found = strcmp(given, ours) == 0 ? i : found;
        free(ours);
    }
    free(given);
    if (found < 0)
        SC_TRY(sc_name_parse(sc_collective_names, name, &found, err));
    *out = (sc_collective)found;
    return SC_OK;
}

sc_log_test *sc_log_heading(sc_log *log)
{
    if (log->n_tests == 0 || log->tests[log->n_tests - 1].n_points > 0)
        SC_APPEND(log->tests, log->n_tests, (sc_log_test){.facts.operation = SC_UNKNOWN_OPERATION});
    return &log->tests[log->n_tests - 1];
}

void sc_log_name_test(sc_log_test *test, const char *name)
{
    sc_error ignored;
    name = strrchr(name, '/') ? strrchr(name, '/') + 1 : name;
    test->unusable = sc_operation_parse(name, &test->facts.operation, &ignored) == SC_OK
                         ? NULL
                         : SC_FOREIGN_TEST;
}

static sc_log_test *last_test(sc_log *log)
{
    return log->n_tests ? &log->tests[log->n_tests - 1] : sc_log_heading(log);
}

void sc_log_add_point(sc_log *log, int line_number, sc_log_point point)
{
    sc_log_test *test = last_test(log);
    if (test->n_points == 0)
        test->line = line_number;
    SC_APPEND(test->points, test->n_points, point);
}

void sc_log_see_factor(sc_log *log, double factor, double margin)
{
    sc_log_test *test = last_test(log);
    if (test->margin == 0 || margin < test->margin) {
        test->factor = factor;
        test->margin = margin;
    }
}

void sc_log_fail_test(sc_log *log)
{
    sc_log_test *test = last_test(log);
    if (test->n_points > 0)
        test->unusable = "it failed validation; mend the fault, and run it again";
}

void sc_log_lose(sc_log_losses *losses, int line_number)
{
    if (losses->count++ == 0)
        losses->first_line = line_number;
}
