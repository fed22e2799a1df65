/* Paddle's auto-tuner JSON: the model, the limits, and how run_cmd passes settings on. */
#include "io/tune/paddle.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "io/tune/tree.h"

#include <string.h>

#define AXES                                                                                       \
    "dp_degree", "mp_degree", "pp_degree", "vpp_degree", "sharding_degree", "sharding_stage",      \
        "micro_batch_size", "use_recompute", "recompute_granularity"

static const char *const passed_keys[] = {AXES,
                                          "acc_steps",
                                          "global_batch_size",
                                          "local_batch_size",
                                          "gradient_accumulation_steps",
                                          "sequence_parallel",
                                          "search_stage",
                                          "run_best_stage",
                                          NULL};

static sc_status check_keys(sc_study *s, sc_error *err)
{
    static const char *const keys[] = {AXES,
                                       "model_cfg",
                                       "metric_cfg",
                                       "run_cmd",
                                       "task_limit",
                                       "max_time_per_task",
                                       "warmup_time",
                                       "max_search_time",
                                       "run_best",
                                       "mode",
                                       "search_algo",
                                       "configs_csv",
                                       "schedule_mode",
                                       "invalid_strategy",
                                       "enable_mp_prune",
                                       "enable_pp_prune",
                                       "buffer",
                                       "max_mem_usage",
                                       "use_sequence_parallel",
                                       "num_gpus",
                                       "nodes",
                                       "gpus_per_node",
                                       NULL};
    static const char *const model_keys[] = {
        "global_batch_size",   "num_layers", "hidden_size",         "num_attention_heads",
        "vocab_size",          "seq_length", "max_sequence_length", "intermediate_size",
        "num_key_value_heads", NULL};
    static const char *const metric_keys[] = {"name", "OptimizationDirection", NULL};
    json_t *d = s->document;
    SC_TRY(sc_tree_check_keys(d, "", keys, &s->notes, err));
    SC_TRY(sc_tree_check_keys(d, "model_cfg", model_keys, &s->notes, err));
    SC_TRY(sc_tree_check_keys(d, "metric_cfg", metric_keys, &s->notes, err));
    SC_TRY(sc_tree_check_keys(d, "search_algo", (const char *[]){"name", NULL}, &s->notes, err));
    return sc_tree_check_keys(d, "run_cmd", passed_keys, &s->notes, err);
}

/* The file names no family. A Llama of these sizes has the parameters and the work of a GPT too. */
static sc_status read_model(sc_study *s, sc_error *err)
{
    json_t *d = s->document;
    sc_transformer *t = s->model = sc_alloc(1, sizeof *t);
    sc_part *a = &t->attention;
    *a = (sc_part){.kind = SC_PART_ATTENTION, .causal = true};
    t->rms_norm = true;
    SC_TRY(sc_tree_size(d, "model_cfg.num_layers", SC_MAX_CUTPOINTS - 2, &t->layers, err));
    SC_TRY(sc_tree_size(d, "model_cfg.hidden_size", SC_MAX_DIMENSION, &t->hidden, err));
    SC_TRY(sc_tree_size(d, "model_cfg.num_attention_heads", t->hidden, &a->heads, err));
    SC_TRY(sc_tree_size(d, "model_cfg.vocab_size", SC_MAX_DIMENSION, &t->vocab, err));
    a->kv_heads = a->heads;
    a->head_dim = a->rotary_dim = t->hidden / a->heads;
    t->mlp =
        (sc_part){.kind = SC_PART_MLP,
                  .gated = true,
                  .activation = SC_SILU,
                  .width = (int)sc_round_up(t->hidden * 8 / 3, t->hidden < 1024 ? a->heads : 256)};
    SC_TRY(sc_tree_read(d, "model_cfg.num_key_value_heads", SC_FIELD_INT, &a->kv_heads, err));
    SC_TRY(sc_tree_read(d, "model_cfg.intermediate_size", SC_FIELD_INT, &t->mlp.width, err));
    SC_TRY(sc_tree_read(d, "model_cfg.max_sequence_length", SC_FIELD_INT, &s->job.seq_len, err));
    SC_TRY(sc_tree_read(d, "model_cfg.seq_length", SC_FIELD_INT, &s->job.seq_len, err));
    const char *batch = json_string_value(sc_tree_get(d, "model_cfg.global_batch_size"));
    if (!batch || strcasecmp(batch, "auto") != 0)
        SC_TRY(sc_tree_size(d, "model_cfg.global_batch_size", SC_MAX_GLOBAL_BATCH, &s->global_batch,
                            err));
    const char *mode = "";
    SC_TRY(sc_tree_read(d, "mode", SC_FIELD_TEXT, &mode, err));
    bool splits_sequence = sc_tree_get(d, "run_cmd.sequence_parallel");
    SC_TRY(sc_tree_read(d, "use_sequence_parallel", SC_FIELD_BOOL, &splits_sequence, err));
    s->job.no_sequence_parallel = !splits_sequence;
    s->frozen = strcasecmp(mode, "LoRA") == 0;
    return SC_OK;
}

static sc_status read_memory(sc_study *s, sc_error *err)
{
    double most = 0, buffer = 0;
    SC_TRY(sc_tree_read(s->document, "max_mem_usage", SC_FIELD_NUMBER, &most, err));
    SC_TRY(sc_tree_read(s->document, "buffer", SC_FIELD_NUMBER, &buffer, err));
    most *= most < 1024 ? 1024 : 1; /* Beside a memory_estimation_tool it is in GB. */
    if (buffer > 0 && buffer >= most)
        return sc_fail(err, SC_ERR_INPUT, "buffer needs a larger max_mem_usage; give both in MB");
    s->shape.memory_bytes = sc_whole(most * 0x1p20);
    s->rules.preferred_bytes = buffer > 0 ? (most - buffer) * 0x1p20 : 0;
    return SC_OK;
}

static sc_status read_metric(sc_study *s, sc_error *err)
{
    int direction = -1;
    s->metric = NULL;
    SC_TRY(sc_tree_read(s->document, "metric_cfg.name", SC_FIELD_TEXT, &s->metric, err));
    SC_TRY(sc_tree_choice(s->document, "metric_cfg.OptimizationDirection",
                          (const char *[]){"Minimize", "Maximize", NULL}, &direction, err));
    s->has_direction = direction >= 0;
    s->rules.maximize = direction == 1;
    return SC_OK;
}

static bool is_file(const char *framework)
{
    const char *ending = strrchr(framework, '.');
    return ending && sc_name_index((const char *[]){".json", ".yaml", ".yml", NULL}, ending) >= 0;
}

static bool is_same_file(const char *a, const char *b)
{
    char *real_a = realpath(a, NULL), *real_b = realpath(b, NULL);
    const bool same = real_a && real_b && strcmp(real_a, real_b) == 0;
    free(real_b);
    free(real_a);
    return same;
}

/* [file, key], and then a prefix for `value`, or without a value the constant to set. */
static bool pass_in_file(json_t *entry, json_t *value, json_t *edits)
{
    const char *file = json_string_value(json_array_get(entry, 0));
    const char *key = json_string_value(json_array_get(entry, 1));
    json_t *last = json_array_get(entry, 2);
    if (!key || json_array_size(entry) > 3 || (!value && !last))
        return false;
    const char *known;
    json_t *values;
    json_object_foreach(edits, known, values)
    {
        file = is_same_file(known, file) ? known : file;
    }
    if (!json_object_get(edits, file))
        json_object_set_new(edits, file, json_object());
    char *prefix = sc_tree_spell(last), *spelled = sc_tree_spell(value);
    json_object_set_new(json_object_get(edits, file), key,
                        value && prefix[0] ? json_sprintf("%s%s", prefix, spelled)
                                           : json_incref(value ? value : last));
    free(spelled);
    free(prefix);
    return true;
}

/* The words as they are. A value joins the second: ["-o", key] or ["--flag", prefix]. */
static bool pass_as_words(json_t *entry, json_t *value, json_t *arguments)
{
    const bool keyed = strcmp(json_string_value(json_array_get(entry, 0)), "-o") == 0;
    if (value && keyed && !json_is_string(json_array_get(entry, 1)))
        return false;
    for (size_t i = 0; i < SC_MAX(json_array_size(entry), (size_t)(value ? 2 : 0)); i++) {
        const bool joins = value && i == 1;
        char *word = sc_tree_spell(json_array_get(entry, i));
        char *spelled = sc_tree_spell(joins ? value : NULL);
        json_array_append_new(arguments,
                              json_sprintf("%s%s%s", word, joins && keyed ? "=" : "", spelled));
        free(spelled);
        free(word);
    }
    return true;
}

/* `value` is NULL for an entry of a stage. */
static sc_status pass(const char *name, json_t *entry, json_t *value, sc_trial_setup *setup,
                      sc_error *err)
{
    if (json_is_array(json_array_get(entry, 0))) {
        for (size_t i = 0; i < json_array_size(entry); i++)
            SC_TRY(pass(name, json_array_get(entry, i), value, setup, err));
        return SC_OK;
    }
    const char *framework = json_string_value(json_array_get(entry, 0));
    if (framework &&
        (framework[0] == '-' ? pass_as_words(entry, value, setup->arguments)
                             : is_file(framework) && pass_in_file(entry, value, setup->edits)))
        return SC_OK;
    return sc_fail(err, SC_ERR_INPUT,
                   "run_cmd: %.80s should be %s with a .json or .yaml file; correct it", name,
                   value ? "[\"-o\", KEY], [\"--flag\", PREFIX] or [FILE, KEY]"
                         : "[\"--flag\", ...] or [FILE, KEY, VALUE]");
}

static sc_status pass_stage(json_t *run_cmd, const char *stage, sc_trial_setup *setup,
                            sc_error *err)
{
    const char *name;
    json_t *entries = sc_tree_get(run_cmd, stage), *entry;
    if (entries && !json_is_object(entries))
        return sc_fail(err, SC_ERR_INPUT, "run_cmd: %s should map names to lists; correct it",
                       stage);
    json_object_foreach(entries, name, entry)
    {
        SC_TRY(pass(name, entry, NULL, setup, err));
    }
    return SC_OK;
}

/* Passes everything once, which also finds the files that trials change. */
static sc_status check_run_cmd(sc_study *s, sc_error *err)
{
    json_t *run_cmd = sc_tree_get(s->document, "run_cmd");
    sc_trial_setup setup = {.arguments = json_array(), .edits = s->edits = json_object()};
    sc_status status = SC_OK;
    for (const char *const *key = passed_keys; *key && status == SC_OK; key++)
        if (strcmp(*key, "search_stage") == 0 || strcmp(*key, "run_best_stage") == 0)
            status = pass_stage(run_cmd, *key, &setup, err);
        else if (sc_tree_get(run_cmd, *key))
            status = pass(*key, sc_tree_get(run_cmd, *key), json_true(), &setup, err);
    json_decref(setup.arguments);
    return status;
}

static sc_status read_file(sc_study *s, sc_error *err)
{
    json_t *d = s->document;
    const char *slash = strrchr(s->stem, '/'), *name = slash ? slash + 1 : s->stem;
    s->folder = slash ? sc_format("%.*s", (int)(slash - s->stem), s->stem) : sc_strdup(".");
    s->history_name = sc_format("%.*s_history.csv", (int)strcspn(name, "."), name);
    s->earlier_history_name = sc_format("%s_history.csv", name);
    s->run_best = true;
    SC_TRY(check_keys(s, err));
    SC_TRY(read_model(s, err));
    SC_TRY(read_memory(s, err));
    SC_TRY(read_metric(s, err));
    SC_TRY(sc_tree_read(d, "num_gpus", SC_FIELD_INT, &s->shape.gpus, err));
    SC_TRY(sc_tree_read(d, "nodes", SC_FIELD_INT, &s->shape.nodes, err));
    SC_TRY(sc_tree_read(d, "gpus_per_node", SC_FIELD_INT, &s->shape.gpus_per_node, err));
    SC_TRY(sc_tree_read(d, "task_limit", SC_FIELD_INT, &s->task_limit, err));
    SC_TRY(sc_tree_read(d, "max_time_per_task", SC_FIELD_SECONDS, &s->trial_s, err));
    SC_TRY(sc_tree_read(d, "warmup_time", SC_FIELD_SECONDS, &s->first_trial_s, err));
    SC_TRY(sc_tree_read(d, "max_search_time", SC_FIELD_SECONDS, &s->search_s, err));
    SC_TRY(sc_tree_read(d, "run_best", SC_FIELD_BOOL, &s->run_best, err));
    return check_run_cmd(s, err);
}

static bool is(json_t *spelled, const char *key, const char *text)
{
    const char *found = json_string_value(json_object_get(spelled, key));
    return !found || strcmp(found, text) == 0;
}

static void simplify(json_t *spelled)
{
    if (is(spelled, "sharding_degree", "1"))
        json_object_del(spelled, "sharding_stage");
    if (is(spelled, "use_recompute", "false") || is(spelled, "recompute_granularity", "full"))
        json_object_del(spelled, "recompute_granularity");
    if (is(spelled, "use_recompute", "false"))
        json_object_del(spelled, "use_recompute");
    if (is(spelled, "vpp_degree", "1"))
        json_object_del(spelled, "vpp_degree");
}

static sc_status prepare(const sc_study *study, const sc_tune_option *option, sc_trial_setup *setup,
                         sc_error *err)
{
    const sc_layout *l = &option->layout;
    json_t *run_cmd = sc_tree_get(study->document, "run_cmd"), *entry;
    const char *key;
    sc_tree_set(setup->settings, "local_batch_size", json_integer(l->microbatch * l->microbatches));
    sc_tree_set(setup->settings, "gradient_accumulation_steps", json_integer(l->microbatches));
    sc_tree_set(setup->settings, "sequence_parallel", json_integer(l->mesh.tp > 1));
    json_object_foreach(run_cmd, key, entry)
    {
        if (json_object_get(setup->settings, key) && !json_is_null(entry))
            SC_TRY(pass(key, entry, json_object_get(setup->settings, key), setup, err));
    }
    return pass_stage(run_cmd, setup->final ? "run_best_stage" : "search_stage", setup, err);
}

const sc_dialect sc_dialect_paddle = {
    .columns = {"job_id", NULL, "exec_time", NULL, "max_mem_usage", "error_info"},
    .average = SC_AVERAGE_TAIL,
    .memory_metric = SC_METRIC_DEVICE,
    .out_of_memory = "['Out of memory']",
    .some_blocks = "full_attn",
    .passed = (const char *const[][2]){{"tp", "mp_degree"},
                                       {"pp", "pp_degree"},
                                       {"chunks", "vpp_degree"},
                                       {"microbatch", "micro_batch_size"},
                                       {"zero", "sharding_stage"},
                                       {"recompute", "use_recompute"},
                                       {"recompute", "recompute_granularity"},
                                       {"sharding_degree", "sharding_degree"},
                                       {0}},
    .read = read_file,
    .list = sc_paddle_list,
    .settings = sc_paddle_settings,
    .simplify = simplify,
    .prepare = prepare};
