/* nccl-tests. A result is "size count type [redop] [root] time algbw busbw ...", out of place
 * first. Its columns have changed over the years, and headers get lost, so rows speak for
 * themselves. */
#include "io/logs/readers.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "base/limits.h"
#include "base/map.h"

#include <string.h>

#define KIND "nccl-tests log"
#define ROUNDING 0.005 /* of a bandwidth, in GB/s */

typedef struct {
    sc_log *log;
    sc_map hosts;
    int n_listed, n_elsewhere, last_rank; /* of the list of ranks; those in other groups */
    int64_t open_bytes;                   /* of a row whose times have not come yet, */
    int open_line;                        /* or 0 */
} reader;

static void forget_ranks(reader *r)
{
    sc_map_free(&r->hosts);
    r->n_listed = r->n_elsewhere = r->last_rank = 0;
}

/* A test that failed leaves headings with no results, which the next must not inherit. */
static void begin_test(reader *r, const char *name)
{
    sc_log_test *test = sc_log_heading(r->log);
    sc_error ignored;
    test->facts.ranks = test->facts.nodes = 0;
    if (name)
        test->is_foreign = sc_operation_parse(name, &test->facts.operation, &ignored) != SC_OK;
    r->log->kind = KIND;
    forget_ranks(r);
}

/* "Rank 3 [Group 0] Pid 7 on HOST device 3". People cut long lists short. */
static bool read_rank(reader *r, const sc_log_line *line)
{
    const int at = sc_log_find(line, "Rank"), on = sc_log_find(line, "on");
    const int64_t rank = sc_log_whole(line, at + 1);
    if (at < 0 || rank < 0 || rank >= SC_MAX_GPUS || sc_log_find(line, "Pid") < at || on < at)
        return false;
    sc_log_test *test = sc_log_heading(r->log);
    if (test->facts.ranks == 0)
        forget_ranks(r);
    r->n_listed++;
    r->last_rank = SC_MAX(r->last_rank, (int)rank);
    if (strcmp(sc_log_word(line, at + 2), "Group") == 0 && sc_log_whole(line, at + 3) > 0)
        r->n_elsewhere++; /* NCCL_TESTS_SPLIT runs equal groups side by side. */
    else
        sc_map_put(&r->hosts, sc_hash_text(sc_log_word(line, on + 1)), 0);
    test->facts.ranks = SC_MAX(r->last_rank + 1 - r->n_elsewhere, 1);
    test->facts.nodes = r->n_listed == r->last_rank + 1 ? (int)r->hosts.count : 0;
    return true;
}

static bool is_type(const char *word)
{
    static const char *const starts[] = {"float", "half", "double", "bfloat",
                                         "int",   "uint", "f8",     "fp8"};
    for (int i = 0; i < SC_COUNT(starts); i++)
        if (strncmp(word, starts[i], strlen(starts[i])) == 0)
            return true;
    return false;
}

/* Where "size count type" ends, or -1. */
static int find_row(const sc_log_line *line)
{
    for (int at = 2; at < line->n_words; at++)
        if (is_type(line->words[at]) && sc_log_whole(line, at - 1) >= 0 &&
            sc_log_whole(line, at - 2) >= 0)
            return at + 1;
    return -1;
}

/* The time is the first number that agrees with the bandwidth after it. Early releases gave the
 * busbw of an all-gather as its algbw, which is as little as half of bytes / time. */
static bool read_times(reader *r, const sc_log_line *line, int from)
{
    for (int at = from; at <= from + 2; at++) {
        const double time_us = sc_log_real(line, at), algbw = sc_log_real(line, at + 1),
                     busbw = sc_log_real(line, at + 2);
        if (time_us <= 0 || algbw < 0 || busbw < 0 || !strchr(line->words[at + 1], '.') ||
            !strchr(line->words[at + 2], '.'))
            continue;
        const double rate = (double)r->open_bytes / time_us / 1e3;
        if (algbw > 1.05 * rate + ROUNDING || algbw < 0.45 * rate - ROUNDING)
            continue;
        if (r->open_bytes == 0) /* A size too small to share out: nothing was sent. */
            return true;
        sc_log_add_point(r->log, line, (sc_log_point){r->open_bytes, time_us * 1e-6});
        sc_log_test *test = &r->log->tests[r->log->n_tests - 1];
        /* Times have two decimals, one from 100 us, and none from 10,000. */
        const double time_rounding = time_us < 100 ? 0.005 : time_us < 1e4 ? 0.05 : 0.5;
        const double margin = 2 * (ROUNDING / rate + 2 * time_rounding / time_us);
        if (test->margin == 0 || margin < test->margin) {
            test->factor = busbw / rate;
            test->margin = margin;
        }
        return true;
    }
    return false;
}

static void read_line(reader *r, const sc_log_line *line)
{
    const int after_type = find_row(line), starting = sc_log_find(line, "starting:");
    if (after_type >= 0) {
        if (r->open_line)
            sc_log_skip(r->log, r->open_line);
        r->open_bytes = sc_log_whole(line, after_type - 3);
        r->open_line = line->number;
    }
    /* A row is printed in two halves, between which NCCL may print lines of its own. */
    if (r->open_line && read_times(r, line, SC_MAX(after_type, 0))) {
        r->open_line = 0;
        r->log->kind = KIND;
    } else if (starting > 0 && sc_log_find(line, "Collective") >= 0) {
        begin_test(r, sc_log_word(line, starting + 1));
    } else if (sc_log_find(line, "nThread") >= 0) {
        begin_test(r, NULL);
    } else if (read_rank(r, line) ||
               (sc_log_find(line, "algbw") >= 0 && sc_log_find(line, "busbw") >= 0)) {
        sc_log_heading(r->log);
        r->log->kind = KIND;
    }
}

void sc_log_read_nccl(const char *text, sc_log *log)
{
    reader r = {.log = log};
    for (sc_log_line line = {.rest = text}; sc_log_next_line(&line);)
        read_line(&r, &line);
    if (r.open_line)
        sc_log_skip(log, r.open_line);
    forget_ranks(&r);
    if (!log->kind && (strstr(text, "NCCL WARN") || strstr(text, "NCCL INFO")))
        log->kind = KIND;
}
