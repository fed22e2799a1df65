/* The OSU micro-benchmarks: a title, a header "# Size ...", then sizes with a mean latency in
 * microseconds or a bandwidth in MB/s. They never say how many ranks ran. */
#include "io/logs/readers.h"

#include <stdlib.h>
#include <string.h>

/* "OSU MPI-CUDA [All-to-All Personalized Exchange] Latency Test". With no name, it is a send. */
static void read_title(const sc_log_line *line, int library, sc_log_test *test)
{
    static const char *const ends[] = {"Latency", "Bandwidth", "Personalized", "", NULL};
    sc_text name = {0};
    sc_error ignored;
    for (int at = library + 1; sc_name_index(ends, sc_log_word(line, at)) < 0; at++)
        sc_text_add(&name, "%s", line->words[at]);
    *test = (sc_log_test){.facts.operation = SC_SEND, .is_osu = true};
    test->is_foreign =
        strchr(sc_log_word(line, library), '_') || /* MPI_Put and the like */
        (name.data && sc_operation_parse(name.data, &test->facts.operation, &ignored) != SC_OK);
    free(name.data);
}

static bool shows_bandwidth(const sc_log_line *line)
{
    for (int at = 0; at < line->n_words; at++)
        if (strstr(line->words[at], "MB/s"))
            return true;
    return false;
}

void sc_log_read_osu(const char *text, sc_log *log)
{
    int first = -1; /* words of a launcher's label, once a header has shown them */
    bool is_bandwidth = false;
    for (sc_log_line line = {.rest = text}; sc_log_next_line(&line);) {
        const int mark = sc_log_find(&line, "#");
        const char *heading = mark < 0 ? "" : sc_log_word(&line, mark + 1);
        const int64_t bytes = sc_log_whole(&line, first);
        const double value = sc_log_real(&line, first + 1);
        if (strcmp(heading, "OSU") == 0) {
            read_title(&line, mark + 2, sc_log_heading(log));
            log->kind = "OSU log";
            first = -1;
        } else if (strcmp(heading, "Size") == 0) {
            sc_log_heading(log)->is_osu = true;
            log->kind = "OSU log";
            is_bandwidth = shows_bandwidth(&line);
            first = mark;
        } else if (strcmp(heading, "size") == 0) { /* nccl-tests follows. */
            first = -1;
        } else if (bytes >= 0 && value >= 0 && strchr(line.words[first + 1], '.')) {
            const double time_us = is_bandwidth && value > 0 ? (double)bytes / value : value;
            if (time_us == 0 || time_us > 1e12 || sc_log_find(&line, "Fail") >= 0)
                sc_log_skip(log, line.number);
            else
                sc_log_add_point(log, &line, (sc_log_point){bytes, time_us * 1e-6});
        }
    }
}
