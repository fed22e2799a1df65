#include "io/tune/search.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "base/clock.h"
#include "base/path.h"
#include "io/save.h"
#include "tune/process.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

enum { MAX_SILENT_TRIALS = 3 }; /* that end well with no metric, while none has had one */
#define LOCK_WAIT_S 2.0         /* for a tuner that was just killed to end its trial */

static char *find_history(const sc_study *study, const char *folder)
{
    if (study->earlier_history_name) {
        char *path = sc_format("%s/%s", folder, study->earlier_history_name);
        if (access(path, F_OK) == 0)
            return path;
        free(path);
    }
    return sc_format("%s/%s", folder, study->history_name);
}

sc_status sc_tuning_open(const char *path, const char *folder, sc_tuning *t, sc_error *err)
{
    int n_variables = 0;
    while (environ[n_variables])
        n_variables++;
    /* Reading a profile sets a variable of HDF5's, which is not for the user's job. */
    *t = (sc_tuning){.command.environment = sc_copy(environ, n_variables + 1, sizeof *environ),
                     .lock = -1};
    SC_TRY(sc_study_read(path, &t->study, err));
    t->history_path = find_history(&t->study, folder ? folder : t->study.folder);
    return SC_OK;
}

void sc_tuning_close(sc_tuning *t)
{
    if (t->lock >= 0)
        close(t->lock);
    sc_history_free(&t->history);
    sc_pattern_free(&t->command.metric);
    sc_pattern_free(&t->command.memory);
    free(t->command.words);
    free(t->command.environment);
    free(t->history_path);
    free(t->folder);
    free(t->tuner.candidates);
    sc_pricer_free(t->pricers[0]);
    sc_pricer_free(t->pricers[1]);
    t->without_sp.request = (sc_request){0};
    sc_planner_close(&t->without_sp);
    sc_planner_close(&t->planner);
    sc_stored_plan_free(&t->plan);
    sc_study_free(&t->study);
}

sc_status sc_tuning_settle_direction(sc_study *study, bool strict, sc_error *err)
{
    const sc_metric_kind kind = sc_pattern_kind(study->metric);
    const bool is_rate = kind == SC_METRIC_RATE;
    if (kind == SC_METRIC_UNKNOWN || study->rules.maximize == is_rate)
        return SC_OK;
    study->rules.maximize = is_rate;
    if (!strict || !study->has_direction)
        return SC_OK;
    return sc_fail(err, SC_ERR_INPUT,
                   "'%.80s' looks like a %s, and %s would take the slowest layout for the best; "
                   "give --%s, or --%s if that is meant",
                   study->metric, is_rate ? "rate" : "time", study->path,
                   is_rate ? "maximize" : "minimize", is_rate ? "minimize" : "maximize");
}

char *sc_tuning_path(const sc_tuning *t, const char *name)
{
    const size_t prefix = strlen(t->history_path) - strlen("history.csv");
    return sc_format("%.*s%s", (int)prefix, t->history_path, name);
}

int sc_tuning_new_folder(sc_tuning *t, const char *kind, int number)
{
    for (;; number++) {
        char name[32];
        snprintf(name, sizeof name, "%s_%d", kind, number);
        free(t->folder);
        t->folder = sc_tuning_path(t, name);
        if (access(t->folder, F_OK) != 0)
            return number;
    }
}

/* Where flock is refused, we go on without. */
static bool is_taken(int lock)
{
    const double deadline_s = sc_clock_now_s() + LOCK_WAIT_S;
    while (flock(lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        if (sc_clock_now_s() > deadline_s)
            return true;
        sc_clock_sleep(0.02);
    }
    return false;
}

sc_status sc_tuning_lock(sc_tuning *t, sc_error *err)
{
    SC_TRY(sc_path_make_folders(t->history_path, err));
    char *path = sc_tuning_path(t, "tuner.lock");
    t->lock = sc_save_open(path, NULL, t->study.source, false);
    if (t->lock < 0 && errno == EEXIST)
        t->lock = open(path, O_WRONLY | O_CLOEXEC);
    sc_status status = SC_OK;
    if (t->lock < 0)
        status = sc_fail(err, SC_ERR_INPUT, "cannot write %s: %s; choose another folder with -o",
                         path, strerror(errno));
    else if (is_taken(t->lock))
        status = sc_fail(err, SC_ERR_INPUT, "another tuner is writing %s; wait for it, or give -o",
                         t->history_path);
    free(path);
    return status;
}

sc_status sc_tuning_resume(sc_tuning *t, bool retry, sc_error *err)
{
    int strangers = 0;
    SC_TRY(sc_history_read(&t->study, t->history_path, &t->history, err));
    if (retry)
        sc_history_forget_failures(&t->history);
    for (int i = 0; i < t->history.count; i++) {
        const sc_trial *trial = &t->history.trials[i];
        if (trial->option >= 0)
            sc_tuner_record(&t->tuner, trial->option, trial->outcome);
        strangers += trial->option < 0;
    }
    if (strangers)
        sc_notes_add(&t->study.notes,
                     "%d rows of %s are none of these candidates; they are kept, and not used",
                     strangers, t->history_path);
    if (strangers < t->history.count)
        sc_tuner_learn(&t->tuner);
    return SC_OK;
}

static int trials_left(const sc_tuning *t)
{
    return SC_MAX(t->study.task_limit - sc_tuner_count(&t->tuner, SC_TRIED), 0);
}

sc_ints sc_tuning_order(const sc_tuning *t)
{
    sc_ints order = sc_tuner_order(&t->tuner);
    order.count = SC_MIN(order.count, trials_left(t));
    return order;
}

static bool is_silent(const sc_trial *trial)
{
    return trial->option >= 0 && strncmp(trial->error, SC_NO_METRIC, strlen(SC_NO_METRIC)) == 0;
}

const char *sc_tuning_ending(const sc_tuning *t)
{
    int silent = 0;
    for (int i = 0; i < t->history.count; i++)
        silent += is_silent(&t->history.trials[i]);
    if (sc_tuner_count(&t->tuner, SC_OPEN) == 0)
        return "no candidate is left";
    if (!sc_tuner_has_hope(&t->tuner))
        return "nothing left is likely to win";
    if (trials_left(t) == 0)
        return "the task limit is reached";
    if (t->study.search_s > 0 && t->start_s > 0 &&
        sc_clock_now_s() - t->start_s >= t->study.search_s)
        return "its time is up";
    if (sc_tuner_best(&t->tuner) < 0 && silent >= MAX_SILENT_TRIALS)
        return "the logs have no metric";
    return NULL;
}

sc_status sc_tuning_try_next(sc_tuning *t, sc_error *err)
{
    sc_history *history = &t->history;
    const double limit_s = t->start_s > 0 ? t->study.trial_s : t->study.first_trial_s;
    if (t->start_s == 0) {
        SC_TRY(sc_history_check_writable(t->history_path, err));
        t->start_s = sc_clock_now_s();
    }
    if (sc_process_asked_to_stop())
        return SC_STOPPED;
    const sc_ints order = sc_tuner_order(&t->tuner);
    const int last = history->count ? history->trials[history->count - 1].number : 0;
    sc_trial trial = {sc_tuning_new_folder(t, "task", last + 1), .option = order.values[0]};
    free(order.values);
    const sc_status status = sc_trial_run(&t->study, &t->command,
                                          (sc_trial_place){t->folder, limit_s, false}, &trial, err);
    if (status != SC_OK) {
        json_decref(trial.settings);
        free(trial.error);
        return status;
    }
    SC_APPEND(history->trials, history->count, trial);
    SC_TRY(sc_history_save(&t->study, history, t->history_path, err));
    sc_tuner_record(&t->tuner, trial.option, trial.outcome);
    sc_tuner_learn(&t->tuner);
    return SC_OK;
}

sc_status sc_tuning_run_best(sc_tuning *t, sc_error *err)
{
    sc_trial trial = {.option = sc_tuner_best(&t->tuner)};
    sc_status status = sc_trial_run(&t->study, &t->command,
                                    (sc_trial_place){t->folder, INFINITY, true}, &trial, err);
    if (status == SC_STOPPED)
        sc_error_set(
            err, "the run of the best layout was stopped; run the same command to start it again");
    else if (status == SC_OK && trial.outcome.status != SC_TRIAL_OK && !is_silent(&trial))
        status =
            sc_fail(err, SC_ERR_RUN, "the run of the best layout failed (%s); see %s/output.log",
                    trial.error, t->folder);
    json_decref(trial.settings);
    free(trial.error);
    return status;
}
