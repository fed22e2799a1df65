/* What a trial's log says: its metric, its peak memory, and how it went wrong. */
#ifndef SC_TUNE_LOG_H
#define SC_TUNE_LOG_H
#include "base/hash.h"
#include "tune/reading.h"

#include <stdbool.h>

#define SC_MEGATRON_METRIC "elapsed time per iteration \\(ms\\):"
#define SC_MEGATRON_MEMORY "max reserved"

/* Starts as {0}; the owner frees `samples`. */
typedef struct {
    bool cut_short; /* set by the owner: the writer was ended, so a last line may be half of one */
    /* The samples' unit, where the log writes one of time after its numbers. The owner may set it;
     * otherwise it is that of the first such number. */
    double unit_ns;
    sc_numeral *samples;
    int n_samples;
    char decimal_mark; /* of the file that gave them */
    double peak_mib;
    const char
        *too_slow; /* a pattern that passed its limit, after which nothing was read; or NULL */
    bool mentions_memory;        /* running out of it, perhaps as a warning */
    bool out_of_memory, crashed; /* whatever the exit status says */
    char last_error[160];        /* the last line that names one, or empty */
    char ambiguous[160];         /* a line with a number on both sides of the pattern, or empty */
} sc_trial_log;

/* A file as it was before a trial, which may append to it, write it anew or leave it. */
typedef struct {
    int64_t size, changed_ns;
    sc_id hash;
} sc_log_mark;

sc_log_mark sc_log_mark_of(const char *path);

/* Adds what a file has said since the mark, which may be {0}. Only the first file with samples
 * gives any. */
void sc_log_scan(sc_trial_log *log, const char *path, sc_log_mark since, const sc_pattern *metric,
                 const sc_pattern *memory);

typedef enum {
    SC_AVERAGE_AFTER_FIRST, /* FlagScale's */
    SC_AVERAGE_TAIL         /* Paddle's: the last, or from the tenth on, or the last ten */
} sc_average;

double sc_log_metric(const sc_trial_log *log, sc_average average); /* 0 if there is none */

/* When steps appeared in a log that is being written. Starts as {0}. */
typedef struct {
    int n_samples, arrivals;
    double first_s, last_s;
} sc_pace;

void sc_pace_observe(sc_pace *pace, int n_samples, double now_s);

/* Whether the next step is not yet overdue. `slack_s` is how late a step may have been seen. */
bool sc_pace_is_steady(const sc_pace *pace, double now_s, double slack_s);

#endif
