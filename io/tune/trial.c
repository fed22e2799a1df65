#include "io/tune/trial.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/path.h"
#include "io/save.h"
#include "io/tune/rewrite.h"
#include "io/tune/subject.h"
#include "tune/process.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#define WATCH_S 0.1 /* the shortest time between two looks at the logs */

typedef struct {
    const sc_trial_command *command;
    const char *folder, *output, *named;
    sc_log_mark mark; /* of the named log */
    double unit_ns;   /* of the earlier trials' metrics, or 0 */
} logs;

typedef struct {
    sc_process process;
    double elapsed_s;
    bool timed_out, was_stepping;
} ending;

static int by_name(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

/* Launchers keep their workers' logs in files, which are ours to read if they lie in the folder.
 * The caller frees the samples. */
static sc_trial_log read_logs(const logs *l, bool cut_short)
{
    const sc_pattern *metric = &l->command->metric, *memory = &l->command->memory;
    sc_trial_log log = {.cut_short = cut_short, .unit_ns = l->unit_ns};
    sc_log_scan(&log, l->named, l->mark, metric, memory);
    sc_log_scan(&log, l->output, (sc_log_mark){0}, metric, memory);
    FTS *tree = fts_open((char *[]){(char *)l->folder, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, by_name);
    for (const FTSENT *entry; tree && (entry = fts_read(tree));)
        if (entry->fts_info == FTS_F &&
            (entry->fts_level > 1 || strcmp(entry->fts_name, "output.log") != 0) &&
            (strstr(entry->fts_name, "log") || strstr(entry->fts_name, ".out")))
            sc_log_scan(&log, entry->fts_path, (sc_log_mark){0}, metric, memory);
    if (tree)
        fts_close(tree);
    return log;
}

/* Until the command ends or its time is up. Meanwhile the logs are read now and then, for a
 * twentieth of the time at most, to learn at what pace it steps. */
static void watch_trial(const logs *l, double limit_s, ending *out)
{
    const double start_s = sc_clock_now_s();
    double looked_s = 0, interval_s = WATCH_S;
    sc_pace pace = {0};
    while (!out->timed_out && !sc_process_asked_to_stop()) {
        sc_process_poll(&out->process);
        out->elapsed_s = sc_clock_now_s() - start_s;
        if (out->process.ended)
            return;
        out->timed_out = out->elapsed_s >= limit_s;
        if (!out->timed_out && out->elapsed_s < looked_s + interval_s)
            continue;
        const sc_trial_log log = read_logs(l, true);
        free(log.samples);
        sc_pace_observe(&pace, log.n_samples, out->elapsed_s);
        out->was_stepping = sc_pace_is_steady(&pace, out->elapsed_s, 2 * interval_s);
        looked_s = sc_clock_now_s() - start_s;
        interval_s = fmax(fmax(WATCH_S, looked_s / 200), 20 * (looked_s - out->elapsed_s));
    }
}

static bool failed(sc_process process)
{
    return process.exit_status || process.signal;
}

/* FlagScale's run.py starts the job in the background, and returns. We wait for such a job only if
 * it needs files that we would take back. */
static void watch_final_run(bool needs_files, sc_process *process)
{
    while (!sc_process_asked_to_stop() && sc_process_poll(process) &&
           (!process->ended || (needs_files && !failed(*process))))
        continue;
}

/* FlagScale's exit status is that of a `sync` after the job, so the log has a say too. A launcher
 * that we end reports its workers' death, which is no crash. */
static void judge(const sc_study *study, const sc_trial_log *log, ending end, sc_trial *trial)
{
    const double metric = sc_log_metric(log, study->dialect->average);
    const sc_process p = end.process;
    const bool stalled = end.timed_out && !end.was_stepping;
    const char *colon = log->last_error[0] ? ": " : "";
    trial->outcome = (sc_trial_outcome){end.timed_out ? SC_TRIAL_TIMEOUT : SC_TRIAL_FAILED, 0, 0};
    trial->elapsed_s = end.elapsed_s;
    if (log->out_of_memory || (log->mentions_memory && (failed(p) || stalled || metric == 0))) {
        trial->outcome.status = SC_TRIAL_OOM;
        trial->error = sc_strdup(study->dialect->out_of_memory);
    } else if (failed(p)) {
        trial->error = sc_format("%s %d%s%s", p.signal ? "signal" : "exit status",
                                 p.signal + p.exit_status, colon, log->last_error);
    } else if (log->crashed && !end.timed_out) {
        trial->error = sc_format("its log shows a crash%s%s", colon, log->last_error);
    } else if (log->too_slow) {
        trial->error = sc_format(SC_NO_METRIC ": '%s' takes too long to match; take out any repeat "
                                              "inside a repeat",
                                 log->too_slow);
    } else if (metric == 0 && log->ambiguous[0]) {
        trial->error =
            sc_format("%s: '%s' has a number on both sides in '%s', so put ([0-9.]+) "
                      "into the pattern where the right one stands",
                      end.timed_out ? "timed out" : SC_NO_METRIC, study->metric, log->ambiguous);
    } else if (metric == 0) {
        trial->error = sc_format(end.timed_out ? "timed out with no number beside '%s'"
                                               : SC_NO_METRIC ": looked for a number beside '%s'",
                                 study->metric);
    } else if (stalled) {
        trial->error = sc_format("timed out: it stalled after %d logged steps", log->n_samples);
    } else {
        trial->outcome = (sc_trial_outcome){end.timed_out ? SC_TRIAL_TIMEOUT : SC_TRIAL_OK, metric,
                                            log->peak_mib * 0x1p20};
        trial->error = sc_strdup(end.timed_out ? "timed out" : "");
    }
}

/* A job may print its settings, keys and all, so its folder and log are as private as their source.
 */
static sc_status start(const sc_study *study, const logs *l, char **argv, sc_process *out,
                       sc_error *err)
{
    const int folder = open(l->folder, O_RDONLY | O_CLOEXEC);
    const int output = folder >= 0 && sc_save_restrict(folder, study->source)
                           ? sc_save_open(l->output, NULL, study->source, false)
                           : -1;
    sc_status status = SC_ERR_RUN;
    if (output >= 0 && fcntl(output, F_SETFL, O_APPEND) == 0)
        status = sc_process_start(argv, l->command->environment, output, out, err);
    else
        sc_error_set(err, "cannot write %s: %s; %s", l->output, strerror(errno),
                     sc_save_remedy(errno));
    if (output >= 0)
        close(output);
    if (folder >= 0)
        close(folder);
    return status;
}

static sc_status run(const sc_study *study, const logs *l, char **argv, sc_trial_place place,
                     bool needs_files, sc_trial *trial, sc_error *err)
{
    ending end = {0};
    SC_TRY(start(study, l, argv, &end.process, err));
    if (place.final)
        watch_final_run(needs_files, &end.process);
    else
        watch_trial(l, place.limit_s, &end);
    const bool stopped = sc_process_asked_to_stop();
    if (!place.final || stopped || failed(end.process))
        SC_TRY(sc_process_end_all(err));
    if (stopped)
        return SC_STOPPED;
    const sc_trial_log log = read_logs(l, end.timed_out);
    judge(study, &log, end, trial);
    if (trial->outcome.metric > 0 && log.unit_ns > 0)
        json_object_set_new(study->subject, SC_SUBJECT_UNIT, json_real(log.unit_ns));
    trial->settings = study->dialect->settings(study, &study->options[trial->option]);
    free(log.samples);
    return SC_OK;
}

static sc_status run_with_files(sc_study *study, const sc_trial_command *command,
                                const sc_trial_setup *setup, sc_trial_place place, sc_trial *trial,
                                sc_error *err)
{
    sc_filled_command filled =
        sc_command_fill(command, study, &study->options[trial->option], setup);
    char *output = sc_format("%s/output.log", setup->folder);
    const logs l = {command,
                    setup->folder,
                    output,
                    filled.log,
                    sc_log_mark_of(filled.log),
                    json_number_value(json_object_get(study->subject, SC_SUBJECT_UNIT))};
    sc_rewrites rewrites = {0};
    sc_status status = sc_rewrites_apply(&rewrites, setup->edits, filled.argv, &study->notes, err);
    if (status == SC_OK)
        status = run(study, &l, filled.argv, place, rewrites.count > 0, trial, err);
    if (sc_rewrites_restore(&rewrites, &study->notes, err) != SC_OK)
        status = SC_ERR_RUN;
    free(output);
    sc_filled_command_free(&filled);
    return status;
}

sc_status sc_trial_run(sc_study *study, const sc_trial_command *command, sc_trial_place place,
                       sc_trial *trial, sc_error *err)
{
    const sc_tune_option *option = &study->options[trial->option];
    char *inside = sc_format("%s/", place.folder);
    sc_status status = sc_path_make_folders(inside, err);
    char *folder = realpath(inside, NULL); /* The command may change its own. */
    sc_trial_setup setup = {.folder = folder ? folder : place.folder,
                            .final = place.final,
                            .settings = study->dialect->settings(study, option),
                            .arguments = json_array(),
                            .paths = json_object(),
                            .edits = json_object()};
    if (status == SC_OK)
        status = study->dialect->prepare(study, option, &setup, err);
    if (status == SC_OK)
        status = run_with_files(study, command, &setup, place, trial, err);
    rmdir(place.folder); /* if nothing came to be in it */
    json_decref(setup.settings);
    json_decref(setup.arguments);
    json_decref(setup.fallback);
    json_decref(setup.paths);
    json_decref(setup.edits);
    free(folder);
    free(inside);
    return status;
}
