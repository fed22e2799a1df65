#include "tune/log.h"

#include "base/alloc.h"
#include "base/arith.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum { MAX_LINE = 8192, MAX_SAMPLES = 1 << 20 };
enum { MAX_MIB = 1 << 22 }; /* 4 TiB: a reading above it is in another unit, and is not used */
enum { OVERDUE = 2 };       /* mean gaps between steps, after which a job has stalled */

/* As CUDA, PyTorch on GPUs and CPUs, Paddle, cuBLAS, C++, Python and Slurm put it. */
static const char *const out_of_memory[] = {"out of memory",
                                            "OutOfMemory",
                                            "out_of_memory",
                                            "can't allocate memory",
                                            "ResourceExhaustedError",
                                            "STATUS_ALLOC_FAILED",
                                            "std::bad_alloc",
                                            "MemoryError",
                                            "oom-kill",
                                            "oom_kill"};

/* A launcher's or a shell's last word on a worker. */
static const char *const worker_died[] = {"ChildFailedError", "Segmentation fault",
                                          "(core dumped)"};

static bool has_any(const char *line, const char *const *words, int count)
{
    for (int i = 0; i < count; i++)
        if (strcasestr(line, words[i]))
            return true;
    return false;
}

/* A progress bar's carriage return ends a line too. Colour codes are dropped. A no-break space
 * between digits groups them, as in many locales. */
static bool read_line(FILE *file, char *line)
{
    int n = 0, c = 0;
    bool in_colour = false;
    while (n + 1 < MAX_LINE && (c = getc_unlocked(file)) != EOF && c != '\n' && c != '\r') {
        if (!in_colour && c != '\033')
            line[n++] = (char)(c ? c : ' ');
        in_colour = c == '\033' || (in_colour && !isalpha(c));
        const int space = n >= 2 && memcmp(line + n - 2, "\u00a0", 2) == 0   ? 2
                          : n >= 3 && memcmp(line + n - 3, "\u202f", 3) == 0 ? 3
                                                                             : 0;
        if (space) {
            n -= space;
            line[n] = n > 0 && isdigit((unsigned char)line[n - 1]) &&
                              isdigit(ungetc(getc_unlocked(file), file))
                          ? '_'
                          : ' ';
            n++;
        }
    }
    line[n] = '\0';
    return n > 0 || c != EOF;
}

static void keep(char (*kept)[160], const char *line)
{
    snprintf(*kept, sizeof *kept, "%.150s", line + strspn(line, " \t"));
    for (char *at = *kept; *at; at++)
        *at = isprint((unsigned char)*at) ? *at : ' ';
}

static sc_log_mark mark_start(FILE *file, int64_t at_most)
{
    struct stat found = {0};
    fstat(fileno(file), &found);
    sc_log_mark mark = {0, found.st_mtim.tv_sec * INT64_C(1000000000) + found.st_mtim.tv_nsec,
                        SC_HASH_START};
    for (int c; mark.size < SC_MIN(at_most, found.st_size) && (c = getc_unlocked(file)) != EOF;
         mark.size++)
        mark.hash = sc_hash_bytes(mark.hash, &c, sizeof c);
    return mark;
}

sc_log_mark sc_log_mark_of(const char *path)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return (sc_log_mark){0};
    const sc_log_mark mark = mark_start(file, INT64_MAX);
    fclose(file);
    return mark;
}

/* A file that has changed without growing was written anew, even if to the same text. */
static void skip_old_text(FILE *file, sc_log_mark since)
{
    const sc_log_mark now = mark_start(file, since.size);
    const int next = ungetc(getc_unlocked(file), file);
    if (now.hash != since.hash || (next == EOF && now.changed_ns != since.changed_ns))
        fseek(file, 0, SEEK_SET);
}

/* 12.5k is 12,500. */
static sc_numeral scaled(sc_reading reading)
{
    const char *rest = reading.rest;
    const bool is_suffix = rest[0] && !isalpha((unsigned char)rest[1]);
    const double scale = !is_suffix ? 1 : strchr("kK", rest[0]) ? 1e3 : rest[0] == 'M' ? 1e6 : 1;
    return (sc_numeral){reading.value.with_point * scale, reading.value.with_comma * scale};
}

static double mebibytes(sc_reading reading)
{
    const char *unit = reading.rest + strspn(reading.rest, " ");
    const bool is_gib = unit[0] == 'G' && (!isalpha((unsigned char)unit[1]) || unit[1] == 'B' ||
                                           unit[1] == 'i'); /* Logs that say GB divide by 2^30. */
    return sc_numeral_value(reading.value, false) * (is_gib ? 1024 : 1);
}

/* What a file has said since its last step. A job that steps on has recovered from it. */
typedef struct {
    bool out_of_memory, traceback;
    bool ignoring; /* Python's line before a traceback that harms nothing, as at its exit */
} trouble;

/* Buffered steps may be written after the error that ended them, so an error stands wherever it is.
 */
static void note_trouble(sc_trial_log *log, trouble *since_step, const char *line)
{
    if (has_any(line, out_of_memory, SC_COUNT(out_of_memory))) {
        const bool is_error =
            strstr(line, "Error") || strstr(line, "ERROR") || strstr(line, " error");
        const bool goes_on = strcasestr(line, "warn") || strcasestr(line, "retry");
        log->mentions_memory = true;
        log->out_of_memory |= is_error && !goes_on;
        since_step->out_of_memory |= !goes_on;
    }
    log->crashed |= has_any(line, worker_died, SC_COUNT(worker_died));
    since_step->traceback |= strstr(line, "Traceback (most recent call") && !since_step->ignoring;
    since_step->ignoring = strstr(line, "Exception ignored");
    if (strcasestr(line, "error:"))
        keep(&log->last_error, line);
}

void sc_log_scan(sc_trial_log *log, const char *path, sc_log_mark since, const sc_pattern *metric,
                 const sc_pattern *memory)
{
    FILE *file = fopen(path, "re");
    const bool wants_samples = log->n_samples == 0;
    char line[MAX_LINE] = "";
    trouble since_step = {0};
    bool has_steps = false;
    if (!file)
        return;
    skip_old_text(file, since);
    while (read_line(file, line) && !(log->cut_short && feof(file))) {
        const sc_reading step = sc_reading_find(metric, line), peak = sc_reading_find(memory, line);
        if (step.found && sc_numeral_value(step.value, false) > 0) {
            if (wants_samples && log->n_samples < MAX_SAMPLES)
                SC_APPEND(log->samples, log->n_samples, scaled(step));
            since_step = (trouble){0};
            has_steps = true;
        }
        if (step.ambiguous)
            keep(&log->ambiguous, line);
        if (peak.found && mebibytes(peak) < MAX_MIB)
            log->peak_mib = fmax(log->peak_mib, mebibytes(peak));
        note_trouble(log, &since_step, line);
    }
    log->out_of_memory |= since_step.out_of_memory;
    log->crashed |= since_step.traceback && has_steps;
    fclose(file);
}

static bool has_decimal_commas(const sc_trial_log *log)
{
    int votes = 0;
    for (int i = 0; i < log->n_samples; i++)
        votes += !!isnan(log->samples[i].with_point) - !!isnan(log->samples[i].with_comma);
    return votes > 0;
}

double sc_log_metric(const sc_trial_log *log, sc_average average)
{
    const int n = log->n_samples;
    const int first = average == SC_AVERAGE_AFTER_FIRST ? n > 1
                      : n < 10                          ? n - 1
                      : n < 20                          ? 9
                                                        : n - 10;
    const bool comma = has_decimal_commas(log);
    double mean = 0;
    for (int i = SC_MAX(first, 0); i < n; i++)
        mean += (sc_numeral_value(log->samples[i], comma) - mean) / (i - first + 1);
    return isfinite(mean) ? mean : 0;
}

void sc_pace_observe(sc_pace *pace, int n_samples, double now_s)
{
    if (n_samples > pace->n_samples) {
        pace->first_s = pace->arrivals++ ? pace->first_s : now_s;
        pace->last_s = now_s;
    }
    pace->n_samples = n_samples;
}

/* Steps that all came at once show no pace, and a job that hangs at its start looks just so. */
bool sc_pace_is_steady(const sc_pace *pace, double now_s, double slack_s)
{
    return pace->arrivals > 1 &&
           now_s - pace->last_s <=
               OVERDUE * (pace->last_s - pace->first_s) / (pace->arrivals - 1) + slack_s;
}
