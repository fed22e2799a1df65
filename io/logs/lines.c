#include "io/logs/readers.h"

#include "base/alloc.h"
#include "base/limits.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

bool sc_log_next_line(sc_log_line *line)
{
    if (!*line->rest)
        return false;
    const size_t length = strcspn(line->rest, "\n");
    snprintf(line->text, sizeof line->text, "%.*s", (int)length, line->rest);
    line->rest += length + (line->rest[length] == '\n');
    line->number++;
    line->n_words = 0;
    sc_strip_colours(line->text);
    /* mpirun --tag-output leaves no blank after its label. */
    char *label = strstr(line->text, "<stdout>:"), *rest = NULL;
    for (char *word = strtok_r(label ? strchr(label, ':') + 1 : line->text, " \t", &rest);
         word && line->n_words < SC_MAX_WORDS; word = strtok_r(NULL, " \t", &rest))
        line->words[line->n_words++] = word;
    return true;
}

const char *sc_log_word(const sc_log_line *line, int at)
{
    return at >= 0 && at < line->n_words ? line->words[at] : "";
}

int sc_log_find(const sc_log_line *line, const char *word)
{
    for (int at = 0; at < line->n_words; at++)
        if (strcmp(line->words[at], word) == 0)
            return at;
    return -1;
}

double sc_log_real(const sc_log_line *line, int at)
{
    const char *word = sc_log_word(line, at);
    char *end;
    const double value = strtod(word, &end);
    return isdigit((unsigned char)word[0]) && !*end && value <= (double)SC_MAX_WORK_BYTES ? value
                                                                                          : -1;
}

int64_t sc_log_whole(const sc_log_line *line, int at)
{
    const char *word = sc_log_word(line, at);
    return word[strspn(word, "0123456789")] ? -1 : (int64_t)sc_log_real(line, at);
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
