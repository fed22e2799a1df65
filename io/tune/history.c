#include "io/tune/history.h"

#include "base/alloc.h"
#include "base/map.h"
#include "io/csv.h"
#include "io/save.h"
#include "io/text_file.h"
#include "io/tune/subject.h"
#include "io/tune/tree.h"

#include <ctype.h>
#include <float.h>
#include <string.h>
#include <unistd.h>

#define MIB 0x1p20

/* One line that a spreadsheet takes for text, even if it is a name such as =1+1. Takes the text. */
static char *as_text(char *text)
{
    for (char *at = text; *at; at++)
        *at = iscntrl((unsigned char)*at) ? ' ' : *at;
    const char *start = text;
    while (*start == ' ' || strncmp(start, "\u00a0", 2) == 0)
        start += *start == ' ' ? 1 : 2;
    char *guarded = sc_format("%s%s", *start && strchr("=+-@", *start) ? "'" : "", start);
    free(text);
    return guarded;
}

/* In lower case, and without the blanks and apostrophes that saving adds or drops. */
static char *essence(char *text)
{
    char *to = text;
    for (const unsigned char *at = (unsigned char *)text; *at; at++)
        if (strncmp((const char *)at, "\u00a0", 2) == 0)
            at++;
        else if (!iscntrl(*at) && !strchr(" '", *at))
            *to++ = (char)tolower(*at);
    *to = '\0';
    return text;
}

/* Equal for settings that run the same, however Python or a spreadsheet spells them. */
static sc_id identity(const sc_study *study, json_t *settings)
{
    const char *key;
    json_t *spelled = json_object(), *value;
    json_object_foreach(settings, key, value)
    {
        char *text = essence(sc_tree_spell(value)), *point = strrchr(text, '.');
        if (point && point[1] == '0' && !point[1 + strspn(point + 1, "0")])
            *point = '\0';
        if (text[0] &&
            sc_name_index((const char *[]){"none", "na", "n/a", "nan", "null", NULL}, text) < 0)
            json_object_set_new(spelled, key, sc_json_text(text));
        free(text);
    }
    if (study->dialect->simplify)
        study->dialect->simplify(spelled);
    char *all = json_dumps(spelled, JSON_SORT_KEYS);
    const sc_id id = sc_hash_text(all);
    free(all);
    json_decref(spelled);
    return id;
}

static const char *metric_column(const sc_study *study)
{
    return study->dialect->columns.metric ? study->dialect->columns.metric : study->metric;
}

/* Takes the cell. */
static void add_cell(sc_text *text, char *cell)
{
    cell = as_text(cell);
    const char *quote = strpbrk(cell, ",;\"") ? "\"" : "";
    sc_text_add(text, "%s", quote);
    for (const char *at = cell; *at; at++)
        sc_text_add(text, "%c%s", *at, *at == '"' ? quote : "");
    sc_text_add(text, "%s,", quote);
    free(cell);
}

static void add_settings(sc_text *text, json_t *settings, bool names)
{
    const char *key;
    json_t *value;
    json_object_foreach(settings, key, value)
    {
        add_cell(text, names ? sc_strdup(key) : sc_tree_spell(value));
    }
}

static void end_row(sc_text *text)
{
    text->length -= text->length > 0; /* the last cell's comma */
    sc_text_add(text, "\n");
}

static sc_text header_of(const sc_study *study)
{
    const sc_history_columns *c = &study->dialect->columns;
    const char *const results[] = {c->status, c->elapsed, metric_column(study), c->memory,
                                   c->error};
    json_t *settings = study->dialect->settings(study, &study->options[0]);
    sc_text text = {0};
    add_cell(&text, sc_strdup(c->number));
    add_settings(&text, settings, true);
    for (int i = 0; i < SC_COUNT(results); i++)
        if (results[i])
            add_cell(&text, sc_strdup(results[i]));
    end_row(&text);
    json_decref(settings);
    return text;
}

/* 0 for a cell with no value. */
static sc_status read_figure(const sc_csv *csv, int row, const char *column, double *out,
                             sc_error *err)
{
    *out = 0;
    if (!sc_csv_has(csv, row, column) || strcasecmp(sc_csv_cell(csv, row, column), "OOM") == 0)
        return SC_OK;
    return sc_csv_number(csv, row, column, DBL_MAX / MIB, out, err);
}

static sc_status read_results(const sc_study *study, const sc_csv *csv, int row, const char *metric,
                              sc_trial *trial, sc_error *err)
{
    const sc_history_columns *c = &study->dialect->columns;
    sc_trial_outcome *outcome = &trial->outcome;
    int64_t number = 0;
    SC_TRY(sc_csv_int(csv, row, c->number, false, 0, SC_MAX_DIMENSION, &number, err));
    SC_TRY(read_figure(csv, row, c->elapsed, &trial->elapsed_s, err));
    SC_TRY(read_figure(csv, row, metric, &outcome->metric, err));
    SC_TRY(read_figure(csv, row, c->memory, &outcome->peak_bytes, err));
    trial->number = (int)number;
    outcome->peak_bytes *= MIB;
    outcome->status = strcasecmp(sc_csv_cell(csv, row, c->memory), "OOM") == 0 ? SC_TRIAL_OOM
                      : strncmp(trial->error, "timed out", 9) == 0             ? SC_TRIAL_TIMEOUT
                      : outcome->metric > 0                                    ? SC_TRIAL_OK
                                                                               : SC_TRIAL_FAILED;
    if (outcome->status == SC_TRIAL_OOM)
        outcome->metric = 0;
    return SC_OK;
}

static int by_number(const void *a, const void *b)
{
    return ((const sc_trial *)a)->number - ((const sc_trial *)b)->number;
}

static sc_status read_rows(const sc_study *study, const sc_csv *csv, const char *metric,
                           sc_history *out, sc_error *err)
{
    sc_map option_at = {0};
    json_t *names = NULL;
    for (int i = study->n_options - 1; i >= 0; i--) {
        json_decref(names);
        names = study->dialect->settings(study, &study->options[i]);
        sc_map_put(&option_at, identity(study, names), i);
    }
    sc_status status = SC_OK;
    for (int row = 0; status == SC_OK && row < sc_csv_n_rows(csv); row++) {
        sc_trial trial = {.settings = json_object(),
                          .error = sc_strdup(sc_csv_cell(csv, row, study->dialect->columns.error))};
        const char *key;
        json_t *value;
        json_object_foreach(names, key, value)
        {
            json_object_set_new(trial.settings, key, sc_json_text(sc_csv_cell(csv, row, key)));
        }
        trial.option = (int)sc_map_get(&option_at, identity(study, trial.settings));
        status = read_results(study, csv, row, metric, &trial, err);
        SC_APPEND(out->trials, out->count, trial);
    }
    if (out->count > 0)
        qsort(out->trials, (size_t)out->count, sizeof *out->trials, by_number);
    json_decref(names);
    sc_map_free(&option_at);
    return status;
}

static char *figure(double value)
{
    return value > 0 ? sc_format("%.10g", value) : sc_strdup("");
}

static void add_row(const sc_study *study, const sc_trial *trial, sc_text *text)
{
    const sc_trial_outcome *outcome = &trial->outcome;
    add_cell(text, sc_format("%d", trial->number));
    add_settings(text, trial->settings, false);
    if (study->dialect->columns.status)
        add_cell(text, sc_strdup(sc_trial_status_names[outcome->status]));
    add_cell(text, sc_format("%.2f", trial->elapsed_s));
    add_cell(text, figure(outcome->metric));
    add_cell(text, outcome->status == SC_TRIAL_OOM ? sc_strdup("OOM")
                                                   : figure(outcome->peak_bytes / MIB));
    add_cell(text, sc_strdup(trial->error));
    end_row(text);
}

static int by_metric(const void *left, const void *right, void *study)
{
    const double a = ((const sc_trial *)left)->outcome.metric,
                 b = ((const sc_trial *)right)->outcome.metric;
    if (a == b)
        return by_number(left, right);
    return (a > b) == (((const sc_study *)study)->rules.maximize || a == 0 || b == 0) ? -1 : 1;
}

static char *text_of(const sc_study *study, const sc_history *history)
{
    sc_trial *sorted = sc_copy(history->trials, history->count, sizeof *sorted);
    sc_text text = header_of(study);
    qsort_r(sorted, (size_t)history->count, sizeof *sorted, by_metric, (void *)study);
    for (int i = 0; i < history->count; i++)
        add_row(study, &sorted[i], &text);
    free(sorted);
    return sc_text_take(&text);
}

static sc_status read_table(const sc_study *study, const char *text, sc_history *out, sc_error *err)
{
    const char *number = study->dialect->columns.number;
    sc_csv *csv = sc_csv_parse(text, number);
    if (!csv)
        return sc_fail(err, SC_ERR_INPUT, "it has no column '%s'", number);
    /* Paddle does not keep its metric's name from being a formula. */
    char *guarded = as_text(sc_strdup(metric_column(study)));
    sc_csv *ours = sc_csv_parse(text, guarded);
    const char *metric = ours ? guarded : metric_column(study);
    sc_status status = SC_OK;
    if (sc_csv_n_rows(csv) > 0)
        status = sc_csv_check(csv, (const char *[]){metric, NULL}, err);
    if (status == SC_OK)
        status = read_rows(study, csv, metric, out, err);
    sc_csv_free(ours);
    sc_csv_free(csv);
    free(guarded);
    return status;
}

sc_status sc_history_read(const sc_study *study, const char *path, sc_history *out, sc_error *err)
{
    char *text;
    *out = (sc_history){0};
    if (access(path, F_OK) != 0)
        return SC_OK;
    SC_TRY(sc_text_file_read(path, &text, err));
    sc_status status = read_table(study, text, out, err);
    bool has_metrics = false;
    for (int i = 0; i < out->count; i++)
        has_metrics |= out->trials[i].outcome.metric > 0;
    char *subject_path = sc_format("%s" SC_SUBJECT_ENDING, path);
    if (status == SC_OK && out->count > 0)
        status = sc_subject_check(subject_path, study->subject, has_metrics, err);
    if (status == SC_OK)
        out->text = text_of(study, out);
    else
        sc_error_prefix(err, "cannot resume from %s (to start afresh, move it or give -o)", path);
    free(subject_path);
    free(text);
    return status;
}

sc_status sc_history_check_writable(const char *path, sc_error *err)
{
    SC_TRY(sc_save_check(path, NULL, err));
    char *subject_path = sc_format("%s" SC_SUBJECT_ENDING, path);
    const sc_status status = sc_save_check(subject_path, SC_SUBJECT_START, err);
    free(subject_path);
    return status;
}

sc_status sc_history_save(sc_study *study, sc_history *history, const char *path, sc_error *err)
{
    char *found, *text = text_of(study, history), *subject = sc_subject_text(study->subject);
    char *subject_path = sc_format("%s" SC_SUBJECT_ENDING, path);
    const bool is_known = sc_text_file_read(path, &found, &(sc_error){0}) == SC_OK &&
                          history->text && strcmp(found, history->text) == 0;
    const sc_file files[] = {{subject_path, subject, study->source, .mark = SC_SUBJECT_START},
                             {path, text, study->source, .keeps_earlier = !is_known}};
    const sc_status status = sc_save(files, SC_COUNT(files), &study->notes, err);
    free(history->text);
    history->text = text;
    free(subject_path);
    free(subject);
    free(found);
    return status;
}

static void free_trial(sc_trial *trial)
{
    json_decref(trial->settings);
    free(trial->error);
}

void sc_history_forget_failures(sc_history *history)
{
    int kept = 0;
    for (int i = 0; i < history->count; i++) {
        sc_trial *trial = &history->trials[i];
        if (trial->option < 0 || trial->outcome.metric > 0 || trial->outcome.status == SC_TRIAL_OOM)
            history->trials[kept++] = *trial;
        else
            free_trial(trial);
    }
    history->count = kept;
}

void sc_history_free(sc_history *history)
{
    for (int i = 0; i < history->count; i++)
        free_trial(&history->trials[i]);
    free(history->trials);
    free(history->text);
}

sc_status sc_history_save_order(sc_study *study, const sc_ints *options, const char *path,
                                sc_error *err)
{
    sc_text text = {0};
    for (int i = -1; i < options->count; i++) {
        json_t *settings =
            study->dialect->settings(study, &study->options[i < 0 ? 0 : options->values[i]]);
        add_settings(&text, settings, i < 0);
        end_row(&text);
        json_decref(settings);
    }
    char *all = sc_text_take(&text), *header = sc_format("%.*s", (int)strcspn(all, "\n"), all);
    /* The same columns may be a list that the user wrote, so even that is kept. */
    const sc_file file = {path, all, study->source, .mark = header, .keeps_earlier = true};
    const sc_status status = sc_save(&file, 1, &study->notes, err);
    free(header);
    free(all);
    return status;
}
