/* The OSU micro-benchmarks: a title, a header "# Size ...", then sizes with a mean latency or a
 * bandwidth. They never say how many ranks ran. The formats are those of its osu_util.c. */
#include "io/logs/readers.h"

#include "base/alloc.h"
#include "base/text.h"
#include "io/logs/lines.h"

#include <stdlib.h>
#include <string.h>

/* "OSU MPI-CUDA [All-to-All Personalized Exchange] Latency Test". With no name, it is a send. */
static void read_title(const sc_log_line *line, int at, sc_log_test *test)
{
    static const char *const ends[] = {"Latency", "Bandwidth", "Personalized", "", NULL};
    const char *library = sc_log_word(line, at);
    sc_text name = {0};
    while (sc_name_index(ends, sc_log_word(line, ++at)) < 0)
        sc_text_add(&name, "%s", line->words[at]);
    /* The library has an ending, as in MPI-ROCM, if either buffer is on a GPU. */
    *test = (sc_log_test){
        .facts.operation = SC_SEND, .is_osu = true, .on_host = strcmp(library, "MPI") == 0};
    if (strchr(library, '_')) /* MPI_Put and the like */
        test->unusable = SC_FOREIGN_TEST;
    else if (name.data)
        sc_log_name_test(test, name.data);
    free(name.data);
}

/* "Send Buffer on HOST (H) and Receive Buffer on DEVICE (D)" */
static void read_buffers(const sc_log_line *line, sc_log_test *test)
{
    int on_host = 0, on_device = 0;
    for (int at = 0; at < line->n_words; at++) {
        on_host += strcmp(line->words[at], "HOST") == 0;
        on_device += strcmp(line->words[at], "DEVICE") == 0;
    }
    test->on_host = on_host == 2;
    if (on_host < 2 && on_device < 2)
        test->unusable = "training sends from device to device, and it does not; run it with D D";
}

/* Gives the first column's unit, in seconds or bytes a second. */
static double read_header(const sc_log_line *line, sc_log_test *test)
{
    static const struct {
        const char *name;
        double value;
    } units[] = {{"(us)", 1e-6}, {"(ms)", 1e-3}, {"MB/s", 1e6}, {"GB/s", 1e9}};
    /* Of tests both ways, of several pairs, beside compute, and of scattered data. */
    static const char *const foreign[] = {"Bi-Bandwidth", "Messages/s", "Overall(us)", "Transmit"};
    test->is_osu = true;
    for (int i = 0; i < SC_COUNT(foreign); i++)
        if (sc_log_find(line, foreign[i]) >= 0)
            test->unusable = SC_FOREIGN_TEST;
    for (int at = 0; at < line->n_words; at++)
        for (int i = 0; i < SC_COUNT(units); i++)
            if (strstr(line->words[at], units[i].name)) {
                test->is_streamed = units[i].value > 1;
                return units[i].value;
            }
    if (!test->unusable)
        test->unusable = "its header has no unit that we know; it should have (us) or (MB/s)";
    return 1;
}

/* With -T, one title stands over a table for each datatype. */
static void continue_test(sc_log *log)
{
    if (log->n_tests == 0)
        return;
    sc_log_test same = log->tests[log->n_tests - 1];
    same.points = NULL;
    same.n_points = 0;
    *sc_log_heading(log) = same;
}

static void read_result(const sc_log_line *line, int first, double unit, sc_log *log)
{
    const int64_t bytes = sc_log_whole(line, first);
    const double value = sc_log_real(line, first + 1) * unit;
    if (bytes < 0 || value < 0 || !strchr(line->words[first + 1], '.'))
        return;
    const bool is_rate = log->tests[log->n_tests - 1].is_streamed;
    const double time_s = is_rate && value > 0 ? (double)bytes / value : value;
    if (sc_log_find(line, "Fail") >= 0)
        sc_log_lose(&log->failed, line->number);
    else if (time_s == 0 || time_s > 1e6)
        sc_log_lose(&log->unreadable, line->number);
    else
        sc_log_add_point(log, line->number, (sc_log_point){bytes, time_s});
}

void sc_log_read_osu(const char *text, sc_log *log)
{
    int first = -1; /* words of a launcher's label, once a header has shown them */
    double unit = 0;
    for (sc_log_line line = {.rest = text}; sc_log_next_line(&line);) {
        const int mark = sc_log_find(&line, "#");
        const char *heading = mark < 0 ? "" : sc_log_word(&line, mark + 1);
        if (strcmp(heading, "OSU") == 0) {
            read_title(&line, mark + 2, sc_log_heading(log));
            log->kind = "OSU log";
            first = -1;
        } else if (strcmp(heading, "Send") == 0 && sc_log_find(&line, "Buffer") >= 0) {
            read_buffers(&line, sc_log_heading(log));
        } else if (strcmp(heading, "Datatype:") == 0) {
            continue_test(log);
        } else if (strcmp(heading, "Size") == 0) {
            unit = read_header(&line, sc_log_heading(log));
            log->kind = "OSU log";
            first = mark;
        } else if (strcmp(heading, "size") == 0) { /* nccl-tests follows. */
            first = -1;
        } else if (first >= 0) {
            read_result(&line, first, unit, log);
        }
    }
}
