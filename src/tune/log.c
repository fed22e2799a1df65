#include "tune/log.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "base/text.h"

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
static const char *const worker_died[] = {"ChildFailedError", "Segmentation fault", "(core dumped)",
                                          "terminate called after throwing",
                                          "Exited with exit code"};

static bool has_any(const char *line, const char *const *words, int count)
{
    for (int i = 0; i < count; i++)
        if (strcasestr(line, words[i]))
            return true;
    return false;
}

/* Many locales group digits with a no-break space, which becomes a mark of its own there. */
static void replace_no_break_spaces(char *line)
{
    char *to = line;
    for (const char *from = line; *from; to++) {
        const int size = strncmp(from, "\u00a0", 2) == 0   ? 2
                         : strncmp(from, "\u202f", 3) == 0 ? 3
                                                           : 1;
        if (size == 1)
            *to = *from;
        else
            *to = to > line && isdigit((unsigned char)to[-1]) && isdigit((unsigned char)from[size])
                      ? '_'
                      : ' ';
        from += size;
    }
    *to = '\0';
}

/* A progress bar's carriage return ends a line too. */
static bool read_line(FILE *file, char *line)
{
    int n = 0, c = 0;
    while (n + 1 < MAX_LINE && (c = getc_unlocked(file)) != EOF && c != '\n' && c != '\r')
        line[n++] = (char)(c ? c : ' ');
    line[n] = '\0';
    sc_strip_colours(line);
    replace_no_break_spaces(line);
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

/* Steps over a unit of time. 0 if there is none. A lone m is minutes only as in 1m30s. */
static double skip_unit_ns(const char **text)
{
    static const struct {
        const char *name;
        double ns;
    } units[] = {{"ns", 1},        {"us", 1e3}, {"\u00b5s", 1e3}, {"\u03bcs", 1e3}, {"ms", 1e6},
                 {"msec", 1e6},    {"s", 1e9},  {"sec", 1e9},     {"secs", 1e9},    {"second", 1e9},
                 {"seconds", 1e9}, {"m", 60e9}, {"min", 60e9},    {"minutes", 60e9}};
    const char *at = *text + strspn(*text, " ");
    for (int i = 0; i < SC_COUNT(units); i++) {
        const size_t length = strlen(units[i].name);
        if (strncmp(at, units[i].name, length) != 0 || isalpha((unsigned char)at[length]) ||
            (strcmp(units[i].name, "m") == 0 && !isdigit((unsigned char)at[length])))
            continue;
        *text = at + length;
        return units[i].ns;
    }
    return 0;
}

/* A logger may choose the unit by the size: 900ms, 1.2s, 1m30s or 1:30. */
static sc_numeral in_log_unit(sc_trial_log *log, sc_reading reading)
{
    sc_numeral value = scaled(reading);
    char *end;
    double unit_ns = skip_unit_ns(&reading.rest);
    const bool has_minutes = unit_ns == 60e9 && isdigit((unsigned char)reading.rest[0]);
    for (const char *at = reading.rest;
         (has_minutes && at == reading.rest) || (at[0] == ':' && strspn(at + 1, "0123456789") == 2);
         at = end) {
        value.with_point = value.with_comma =
            60 * value.with_point + strtod(at + (*at == ':'), &end);
        unit_ns = 1e9;
    }
    if (log->unit_ns == 0)
        log->unit_ns = unit_ns;
    const double scale = unit_ns > 0 ? unit_ns / log->unit_ns : 1;
    return (sc_numeral){value.with_point * scale, value.with_comma * scale};
}

static double mebibytes(sc_reading reading, char mark)
{
    const char *unit = reading.rest + strspn(reading.rest, " ");
    const bool is_gib = unit[0] == 'G' && (!isalpha((unsigned char)unit[1]) || unit[1] == 'B' ||
                                           unit[1] == 'i'); /* Logs that say GB divide by 2^30. */
    const double mib = sc_numeral_value(reading.value, mark) * (is_gib ? 1024 : 1);
    return mib < MAX_MIB ? mib : 0;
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
    /* A shell's word on a Python that the kernel killed, as it does when the host's memory is out.
     */
    log->crashed |=
        strcmp(line, "Killed") == 0 || (strstr(line, " Killed ") && strstr(line, "python"));
    since_step->traceback |= strstr(line, "Traceback (most recent call") && !since_step->ignoring;
    since_step->ignoring = strstr(line, "Exception ignored");
    if (strcasestr(line, "error:"))
        keep(&log->last_error, line);
}

/* A pattern that was too slow for one line would be so for the next, and is not tried again. */
static sc_reading find(const sc_pattern *pattern, const char *line, sc_trial_log *log)
{
    if (log->too_slow)
        return (sc_reading){0};
    const sc_reading reading = sc_reading_find(pattern, line);
    log->too_slow = reading.too_slow ? pattern->text : NULL;
    return reading;
}

void sc_log_scan(sc_trial_log *log, const char *path, sc_log_mark since, const sc_pattern *metric,
                 const sc_pattern *memory)
{
    FILE *file = fopen(path, "re");
    const bool wants_samples = log->n_samples == 0;
    char line[MAX_LINE] = "";
    trouble since_step = {0};
    bool has_steps = false;
    sc_numerals numerals = {0};
    sc_numeral peak_mib = {0};
    if (!file)
        return;
    skip_old_text(file, since);
    while (read_line(file, line) && !(log->cut_short && feof(file))) {
        const sc_reading step = find(metric, line, log), peak = find(memory, line, log);
        const sc_numeral value = step.found ? in_log_unit(log, step) : (sc_numeral){0};
        if (sc_numeral_value(value, '.') > 0) {
            sc_numerals_observe(&numerals, step.value);
            if (wants_samples && log->n_samples < MAX_SAMPLES)
                SC_APPEND(log->samples, log->n_samples, value);
            since_step = (trouble){0};
            has_steps = true;
        }
        if (step.ambiguous)
            keep(&log->ambiguous, line);
        if (peak.found) {
            sc_numerals_observe(&numerals, peak.value);
            peak_mib = (sc_numeral){fmax(peak_mib.with_point, mebibytes(peak, '.')),
                                    fmax(peak_mib.with_comma, mebibytes(peak, ','))};
        }
        note_trouble(log, &since_step, line);
    }
    const char mark = sc_numerals_mark(&numerals);
    if (wants_samples)
        log->decimal_mark = mark;
    log->peak_mib = fmax(log->peak_mib, sc_numeral_value(peak_mib, mark));
    log->out_of_memory |= since_step.out_of_memory;
    log->crashed |= since_step.traceback && has_steps;
    fclose(file);
}

double sc_log_metric(const sc_trial_log *log, sc_average average)
{
    const int n = log->n_samples;
    const int first = average == SC_AVERAGE_AFTER_FIRST ? n > 1
                      : n < 10                          ? n - 1
                      : n < 20                          ? 9
                                                        : n - 10;
    double mean = 0;
    for (int i = SC_MAX(first, 0); i < n; i++)
        mean += (sc_numeral_value(log->samples[i], log->decimal_mark) - mean) / (i - first + 1);
    return isfinite(mean) && !log->too_slow ? mean : 0;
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
