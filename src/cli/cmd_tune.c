#include "base/alloc.h"
#include "base/arith.h"
#include "base/clock.h"
#include "base/path.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/tuning.h"
#include "io/save.h"
#include "io/tune/rewrite.h"
#include "tune/process.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

enum { MAX_SILENT_TRIALS = 3 }; /* that end well with no metric, while none has had one */
#define LOCK_WAIT_S 2.0         /* for a tuner that was just killed to end its trial */

static void print_notes(sc_study *study)
{
    sc_print_notes(&study->notes);
    sc_notes_free(&study->notes);
}

static sc_status read_switch(const sc_args *args, const char *on, const char *off, bool *out,
                             sc_error *err)
{
    if (sc_args_has(args, on) && sc_args_has(args, off))
        return sc_fail(err, SC_ERR_INPUT, "--%s contradicts --%s; give one", on, off);
    *out = sc_args_has(args, on) || (*out && !sc_args_has(args, off));
    return SC_OK;
}

static sc_status read_limits(const sc_args *args, sc_study *study, sc_error *err)
{
    int grid = 0;
    SC_TRY(sc_args_int(args, "task-limit", 1, SC_MAX_DIMENSION, &study->task_limit, err));
    SC_TRY(sc_args_real(args, "max-time-per-task", sc_parse_duration, &study->trial_s, err));
    SC_TRY(sc_args_real(args, "max-search-time", sc_parse_duration, &study->search_s, err));
    SC_TRY(sc_args_choice(args, "order", (const char *[]){"predicted", "grid", NULL}, &grid, err));
    SC_TRY(read_switch(args, "run-best", "no-run-best", &study->run_best, err));
    study->rules.grid = grid;
    if (sc_args_has(args, "max-time-per-task") || study->first_trial_s == 0)
        study->first_trial_s = study->trial_s;
    if (study->trial_s == 0 || study->task_limit == 0)
        return sc_fail(err, SC_ERR_INPUT,
                       "a limit of 0 allows no trial; raise --task-limit or --max-time-per-task");
    return SC_OK;
}

/* The flags say whether more is better, else the metric's own words, else the file. A file that
 * contradicts those words would name the slowest layout best. */
static sc_status read_direction(const sc_args *args, sc_study *study, sc_error *err)
{
    const sc_metric_kind kind = sc_pattern_kind(study->metric);
    const bool stated = study->rules.maximize, is_rate = kind == SC_METRIC_RATE;
    if (kind != SC_METRIC_UNKNOWN)
        study->rules.maximize = is_rate;
    if (study->has_direction && stated != study->rules.maximize &&
        !sc_args_first_of(args,
                          (const char *[]){"maximize", "minimize", "metric", "dry-run", NULL}))
        return sc_fail(
            err, SC_ERR_INPUT,
            "'%.80s' looks like a %s, and %s would take the slowest layout for the best; "
            "give --%s, or --%s if that is meant",
            study->metric, is_rate ? "rate" : "time", study->path,
            is_rate ? "maximize" : "minimize", is_rate ? "minimize" : "maximize");
    return read_switch(args, "maximize", "minimize", &study->rules.maximize, err);
}

static sc_status read_command(const sc_args *args, sc_tuning *t, sc_error *err)
{
    sc_trial_command *command = &t->command;
    const char *memory = sc_args_text(args, "memory-metric");
    for (int i = 1; i < sc_args_n_operands(args); i++)
        SC_APPEND(command->words, command->n_words, sc_args_operand(args, i));
    command->log = sc_args_text(args, "log");
    if (command->n_words == 0 && !sc_args_has(args, "dry-run"))
        return sc_fail(
            err, SC_ERR_INPUT,
            "there is nothing to run; put your training command after --, or give --dry-run");
    if (sc_args_has(args, "metric"))
        t->study.metric = sc_args_text(args, "metric");
    if (!t->study.metric)
        return sc_fail(err, SC_ERR_INPUT, "%s has no metric_cfg.name; add it, or give --metric",
                       t->study.path);
    SC_TRY(sc_pattern_compile(t->study.metric, &command->metric, err));
    SC_TRY(read_direction(args, &t->study, err));
    return sc_pattern_compile(memory ? memory : SC_MEGATRON_MEMORY, &command->memory, err);
}

/* NAME in the history's folder, after the same prefix as the history. The caller frees it. */
static char *beside_history(const sc_tuning *t, const char *name)
{
    return sc_format("%.*s%s", (int)(strlen(t->history_path) - strlen("history.csv")),
                     t->history_path, name);
}

static int count_trials(const sc_tuning *t)
{
    return sc_tuner_count(&t->tuner, SC_TRIED);
}

static sc_status resume(const sc_args *args, sc_tuning *t, sc_error *err)
{
    int strangers = 0;
    SC_TRY(sc_history_read(&t->study, t->history_path, &t->history, err));
    if (sc_args_has(args, "retry"))
        sc_history_forget_failures(&t->history);
    for (int i = 0; i < t->history.count; i++) {
        const sc_trial *trial = &t->history.trials[i];
        if (trial->option >= 0)
            sc_tuner_record(&t->tuner, trial->option, trial->outcome);
        strangers += trial->option < 0;
    }
    if (strangers)
        sc_print_warning("%d rows of %s are none of these candidates; they are kept, and not used",
                         strangers, t->history_path);
    if (count_trials(t) > 0) {
        fprintf(stderr, "resuming after %d trials in %s\n", count_trials(t), t->history_path);
        sc_tuner_learn(&t->tuner);
    }
    if (count_trials(t) == 0 && sc_tuner_count(&t->tuner, SC_OPEN) == 0)
        return sc_tuning_explain_no_fit(t, err);
    if (!sc_args_has(args, "json"))
        sc_tuning_print_heading(t);
    return SC_OK;
}

static sc_status dry_run(const sc_args *args, sc_tuning *t, sc_error *err)
{
    SC_TRY(resume(args, t, err));
    sc_ints order = sc_tuner_order(&t->tuner);
    char *path = beside_history(t, "order.csv");
    order.count = SC_MIN(order.count, SC_MAX(t->study.task_limit - count_trials(t), 0));
    const sc_status status =
        sc_args_has(args, "output") ? sc_history_save_order(&t->study, &order, path, err) : SC_OK;
    print_notes(&t->study);
    if (status == SC_OK)
        sc_tuning_print_order(t, &order, sc_args_has(args, "json"));
    if (status == SC_OK && sc_args_has(args, "output"))
        fprintf(stderr, "wrote these %d layouts to %s\n", order.count, path);
    free(order.values);
    free(path);
    return status;
}

/* No earlier run's folder is used again. The caller frees the path. */
static char *new_folder(const sc_tuning *t, const char *kind, int *number)
{
    for (;; ++*number) {
        char name[32];
        snprintf(name, sizeof name, "%s_%d", kind, *number);
        char *folder = beside_history(t, name);
        if (access(folder, F_OK) != 0)
            return folder;
        free(folder);
    }
}

static sc_status try_next(sc_tuning *t, double limit_s, sc_error *err)
{
    sc_history *history = &t->history;
    const sc_ints order = sc_tuner_order(&t->tuner);
    sc_trial trial = {history->count ? history->trials[history->count - 1].number + 1 : 1,
                      .option = order.values[0]};
    char *folder = new_folder(t, "task", &trial.number);
    sc_status status =
        sc_trial_run(&t->study, &t->command, (sc_trial_place){folder, limit_s, false}, &trial, err);
    if (status == SC_OK) {
        SC_APPEND(history->trials, history->count, trial);
        status = sc_history_save(&t->study, history, t->history_path, err);
        sc_tuning_print_progress(t, &trial, folder);
        sc_tuner_record(&t->tuner, trial.option, trial.outcome);
        sc_tuner_learn(&t->tuner);
    } else {
        json_decref(trial.settings);
        free(trial.error);
    }
    print_notes(&t->study);
    free(order.values);
    free(folder);
    return status;
}

static int count_silent_trials(const sc_tuning *t)
{
    int count = 0;
    for (int i = 0; i < t->history.count; i++)
        count += t->history.trials[i].option >= 0 &&
                 strncmp(t->history.trials[i].error, SC_NO_METRIC, strlen(SC_NO_METRIC)) == 0;
    return count;
}

/* NULL while the search should go on. */
static const char *reason_to_end(const sc_tuning *t, double elapsed_s)
{
    if (sc_tuner_count(&t->tuner, SC_OPEN) == 0)
        return "no candidate is left";
    if (!sc_tuner_has_hope(&t->tuner))
        return "nothing left is likely to win";
    if (count_trials(t) >= t->study.task_limit)
        return "the task limit is reached";
    if (t->study.search_s > 0 && elapsed_s >= t->study.search_s)
        return "its time is up";
    if (sc_tuner_best(&t->tuner) < 0 && count_silent_trials(t) >= MAX_SILENT_TRIALS)
        return "the logs have no metric";
    return NULL;
}

static sc_status run_best(sc_tuning *t, sc_error *err)
{
    sc_trial trial = {1, .option = sc_tuner_best(&t->tuner)};
    char *folder = new_folder(t, "best", &trial.number);
    fprintf(stderr, "running the best layout with no time limit; see %s/output.log\n", folder);
    sc_status status =
        sc_trial_run(&t->study, &t->command, (sc_trial_place){folder, INFINITY, true}, &trial, err);
    print_notes(&t->study);
    if (status == SC_STOPPED)
        sc_error_set(
            err, "the run of the best layout was stopped; run the same command to start it again");
    else if (status == SC_OK && trial.outcome.status != SC_TRIAL_OK &&
             strncmp(trial.error, SC_NO_METRIC, strlen(SC_NO_METRIC)) != 0)
        status =
            sc_fail(err, SC_ERR_RUN, "the run of the best layout failed (%s); see %s/output.log",
                    trial.error, folder);
    json_decref(trial.settings);
    free(trial.error);
    free(folder);
    return status;
}

static sc_status search(const sc_args *args, sc_tuning *t, sc_error *err)
{
    SC_TRY(sc_rewrites_recover(t->study.edits, &t->study.notes, err));
    print_notes(&t->study);
    SC_TRY(resume(args, t, err));
    if (!reason_to_end(t, 0))
        SC_TRY(sc_history_check_writable(t->history_path, err));
    const double start_s = sc_clock_now_s();
    double limit_s = t->study.first_trial_s;
    const char *ending = NULL;
    sc_status status = SC_OK;
    while (status == SC_OK && !(ending = reason_to_end(t, sc_clock_now_s() - start_s))) {
        status = sc_process_asked_to_stop() ? SC_STOPPED : try_next(t, limit_s, err);
        limit_s = t->study.trial_s;
    }
    if (status != SC_OK && status != SC_STOPPED)
        return status;
    sc_tuning_print_result(t, ending ? ending : "it was stopped", sc_args_has(args, "json"));
    if (status == SC_STOPPED || sc_process_asked_to_stop())
        return sc_fail(err, SC_STOPPED, "stopped after %d trials; run the same command to resume",
                       count_trials(t));
    if (sc_tuner_best(&t->tuner) < 0)
        return sc_fail(err, SC_ERR_RUN,
                       "no trial gave a number beside '%s'; %s says how each ended. Correct the "
                       "command or --metric, and add --retry",
                       t->study.metric, t->history_path);
    return t->study.run_best ? run_best(t, err) : SC_OK;
}

/* Returns twice, as fork does. The search has then printed its own error. */
static sc_status search_detached(const sc_args *args, sc_tuning *t, sc_error *err)
{
    sc_status status;
    *err = (sc_error){0};
    if (sc_process_detach(&status, err))
        return search(args, t, err);
    if (err->message[0]) /* It did not get to clean up. */
        SC_TRY(sc_rewrites_recover(t->study.edits, &t->study.notes, err));
    print_notes(&t->study);
    return status;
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

/* Two tuners would overwrite each other's history. */
static sc_status search_alone(const sc_args *args, sc_tuning *t, sc_error *err)
{
    SC_TRY(sc_path_make_folders(t->history_path, err));
    char *path = beside_history(t, "tuner.lock");
    int lock = sc_save_open(path, NULL, t->study.source, false);
    if (lock < 0 && errno == EEXIST)
        lock = open(path, O_WRONLY | O_CLOEXEC);
    sc_status status;
    if (lock < 0)
        status = sc_fail(err, SC_ERR_INPUT, "cannot write %s: %s; choose another folder with -o",
                         path, strerror(errno));
    else if (is_taken(lock))
        status = sc_fail(err, SC_ERR_INPUT, "another tuner is writing %s; wait for it, or give -o",
                         t->history_path);
    else
        status = search_detached(args, t, err);
    if (lock >= 0)
        close(lock);
    free(path);
    return status;
}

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

static sc_status open_tuning(const sc_args *args, sc_tuning *t, sc_error *err)
{
    const char *folder = sc_args_text(args, "output");
    int n_variables = 0;
    while (environ[n_variables])
        n_variables++;
    /* Reading a profile sets a variable of HDF5's, which is not for the user's job. */
    t->command.environment = sc_copy(environ, n_variables + 1, sizeof *environ);
    SC_TRY(sc_study_read(sc_args_operand(args, 0), &t->study, err));
    t->history_path = find_history(&t->study, folder ? folder : t->study.folder);
    SC_TRY(read_limits(args, &t->study, err));
    SC_TRY(read_command(args, t, err));
    SC_TRY(sc_tuning_price(args, t, err));
    return sc_trial_check(&t->study, &t->command, err);
}

static void close_tuning(sc_tuning *t)
{
    sc_history_free(&t->history);
    sc_pattern_free(&t->command.metric);
    sc_pattern_free(&t->command.memory);
    free(t->command.words);
    free(t->command.environment);
    free(t->history_path);
    free(t->tuner.candidates);
    sc_pricer_free(t->pricers[0]);
    sc_pricer_free(t->pricers[1]);
    t->without_sp.request = (sc_request){0};
    sc_planner_close(&t->without_sp);
    sc_planner_close(&t->planner);
    sc_stored_plan_free(&t->plan);
    sc_study_free(&t->study);
}

static sc_status run(const sc_args *args, sc_error *err)
{
    sc_tuning tuning = {0};
    sc_status status = open_tuning(args, &tuning, err);
    print_notes(&tuning.study);
    if (status == SC_OK)
        status = (sc_args_has(args, "dry-run") ? dry_run : search_alone)(args, &tuning, err);
    close_tuning(&tuning);
    return status;
}

static const sc_flag_group search_flags = {
    "The search (these override the file)",
    (const sc_flag[]){
        {"dry-run", NULL, "print the order and run nothing; with -o, also write it as CSV", 0},
        {"output", "FOLDER", "for the history and the logs (where the file's own tool puts them)",
         'o'},
        {"task-limit", "N", "trials in all, with those that are resumed (100)", 0},
        {"max-time-per-task", "TIME", "after which a trial is ended (30m; FlagScale's files 5m)",
         0},
        {"max-search-time", "TIME", "after which no trial starts", 0},
        {"order", "NAME", "predicted, or grid for the tool's own order to its end (predicted)", 0},
        {"retry", NULL, "try again what failed or timed out with no metric", 0},
        {"run-best", NULL, "run the best layout at the end (as the file says; not for plans)", 0},
        {"no-run-best", NULL, "do not", 0},
        {0}}};

static const sc_flag_group log_flags = {
    "The log",
    (const sc_flag[]){
        {"metric", "PATTERN", "stands beside the number to compare (Megatron-LM's step time)", 0},
        {"maximize", NULL, "the metric is a rate (as its words say, else the file)", 0},
        {"minimize", NULL, "the metric is a time", 0},
        {"memory-metric", "PATTERN", "stands beside the peak memory in MiB (max reserved)", 0},
        {"log", "FILE", "read this too, before the command's output; takes placeholders", 0},
        {0}}};

static const sc_flag_group job_flags = {
    "The cluster and the job (plans carry their own)",
    (const sc_flag[]){
        {"gpus", "N", "devices to use (from AIRS_* variables, the file, or Slurm)", 0},
        {"gpus-per-node", "N", "devices in a node (likewise, else the hardware's)", 0},
        {"hardware", "NAME|FILE", "predict from a datasheet (a100-80gb)", 0},
        {"profile", "FILE", "predict from measured layers and links", 0},
        {"calibration", "FILE", "start from factors that 'stagecut calibrate' fitted", 0},
        {"memory", "SIZE", "of one device (the file's, else the device's)", 0},
        {"model", "MODEL", "price this model in place of the file's sizes", 0},
        {"global-batch", "N", "where the file says auto", 0},
        {"seq-len", "N", "tokens in a sequence, for predictions (the file's, else 2048)", 0},
        {"precision", "NAME", "fp32, fp16, bf16 or fp8, for predictions (the file's, else bf16)",
         0},
        {"attention", "NAME", "flash or standard, for predictions (flash)", 0},
        {0}}};

const sc_command sc_command_tune = {
    .name = "tune",
    .summary = "Tries the most promising layouts with your own training command.",
    .operand = "CONFIG -- COMMAND",
    .several = true,
    .example = "stagecut tune plans.json --metric 'ms/step' -- ./train.sh --tp {tp} --pp {pp}",
    .groups = {&search_flags, &log_flags, &job_flags},
    .run = run};
