#include "io/export/draft.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "framework/abilities.h"
#include "framework/rules.h"
#include "model/lower.h"

#include <ctype.h>
#include <string.h>

/* Releases that take the same settings. */
typedef struct {
    sc_framework_id framework;
    int since; /* a release, as RELEASE counts */
    const char *title, *checked, *settings_name;
    sc_export_writer *write;
} generation;

#define RELEASE(major, minor) ((major)*1000 + (minor))

/* A framework's newest first. */
static const generation generations[] = {
    {SC_FOR_MEGATRON, RELEASE(0, 13), "Megatron-LM", "0.21.0", NULL, sc_write_megatron},
    {SC_FOR_TORCHTITAN, RELEASE(0, 4), "torchtitan", "0.4.0", "stagecut_plan.py",
     sc_write_torchtitan_0_4},
    {SC_FOR_TORCHTITAN, RELEASE(0, 3), "torchtitan", "0.3.0", "stagecut_plan.py",
     sc_write_torchtitan_0_3},
    {SC_FOR_TORCHTITAN, RELEASE(0, 2), "torchtitan", "0.2.2", "stagecut_plan.toml",
     sc_write_torchtitan_0_2},
    {SC_FOR_DEEPSPEED, 0, "DeepSpeed", "0.20.3", "ds_config.json", sc_write_deepspeed},
    {SC_FOR_NANOTRON, RELEASE(0, 5), "nanotron", "main", "stagecut_plan.yaml",
     sc_write_nanotron_main},
    {SC_FOR_NANOTRON, RELEASE(0, 4), "nanotron", "0.4", "stagecut_plan.yaml",
     sc_write_nanotron_0_4},
    {SC_FOR_PYTORCH, RELEASE(2, 4), "PyTorch", "2.13.0", "stagecut_plan.py", sc_write_pytorch},
    {SC_FOR_VARUNA, 0, "Varuna", "main", NULL, sc_write_varuna},
};

/* "0.2", "v0.2.2", "core_v0.19.0" or "2.13.0+cu130". Gives -1 for anything else. */
static int release_of(const char *text)
{
    if (strncmp(text, "core_", strlen("core_")) == 0)
        text += strlen("core_");
    text += *text == 'v';
    char *end;
    const long major = isdigit((unsigned char)*text) ? strtol(text, &end, 10) : -1;
    if (major < 0 || major > 999 || end[0] != '.' || !isdigit((unsigned char)end[1]))
        return -1;
    const long minor = strtol(end + 1, NULL, 10);
    return minor > 999 ? -1 : (int)RELEASE(major, minor);
}

static sc_status find_generation(sc_framework_id framework, const char *version,
                                 const generation **out, sc_notes *notes, sc_error *err)
{
    const bool newest =
        !version || sc_name_index((const char *[]){"main", "latest", NULL}, version) >= 0;
    const int release = newest ? INT32_MAX : release_of(version);
    sc_text known = {0};
    *out = NULL;
    for (const generation *g = generations; g < generations + SC_COUNT(generations); g++)
        if (g->framework == framework) {
            sc_text_add(&known, "%s%s", known.length ? ", " : "", g->checked);
            if (!*out && g->since <= release)
                *out = g;
        }
    if (!*out)
        sc_error_set(err, "--framework-version: '%.40s' is %s; for %s, use one of %s", version,
                     release < 0 ? "not a version" : "too old", sc_framework_names[framework],
                     known.data);
    else if (version && strcmp(version, (*out)->checked) != 0 &&
             release != release_of((*out)->checked))
        sc_notes_add(notes, "these settings are for %s %s; %.40s may name some differently",
                     (*out)->title, (*out)->checked, version);
    free(known.data);
    return *out ? SC_OK : SC_ERR_INPUT;
}

static sc_status check_shapes(const sc_stored_plan *plan, sc_error *err)
{
    for (int layer = 0; plan->model && layer < plan->model->n_layers; layer++) {
        sc_work *work;
        SC_TRY(
            sc_lower(plan->model, layer, &plan->job, sc_layout_shard(&plan->layout), &work, err));
        sc_work_free(work);
    }
    return SC_OK;
}

static sc_status check_cut(const sc_stored_plan *plan, sc_error *err)
{
    const sc_framework_abilities *framework = sc_framework_abilities_of(plan->job.framework);
    const char *name = sc_framework_names[plan->job.framework];
    if (!framework->own_cut)
        return SC_OK;
    const int n_stages = sc_layout_stages(&plan->layout);
    int *own = sc_alloc(n_stages + 1, sizeof *own);
    framework->own_cut(&(sc_costs){.sources.model = plan->model, .n_cutpoints = plan->n_cutpoints},
                       n_stages, own);
    const bool same = memcmp(own, plan->cut, (size_t)(n_stages + 1) * sizeof *own) == 0;
    free(own);
    return same ? SC_OK
                : sc_fail(err, SC_ERR_INPUT,
                          "%s picks its own split, and this is another; plan again with --for %s",
                          name, name);
}

static sc_status check_target(sc_framework_id framework, sc_error *err)
{
    sc_text known = {0};
    bool found = false;
    for (const generation *g = generations; g < generations + SC_COUNT(generations); g++) {
        found |= g->framework == framework;
        if (g == generations || g->framework != g[-1].framework)
            sc_text_add(&known, "%s%s", known.length ? ", " : "", sc_framework_names[g->framework]);
    }
    if (framework == SC_FOR_2BW)
        sc_error_set(err, "PipeDream-2BW has no settings to export; give its script the plan's dp "
                          "as the width, pp as the depth, and the blocks of each stage");
    else if (!found)
        sc_error_set(err, "the plan is for no framework with settings; plan again with --for %s",
                     known.data);
    free(known.data);
    return found ? SC_OK : SC_ERR_INPUT;
}

/* The search has checked all this, but a plan's file may have been edited since. */
static sc_status check_plan(const sc_stored_plan *plan, sc_error *err)
{
    SC_TRY(check_target(plan->job.framework, err));
    const sc_rule_facts facts =
        sc_rule_facts_of(plan->model, &plan->job, plan->n_cutpoints, plan->global_batch);
    SC_TRY(sc_rules_check(&facts, &plan->layout, err));
    SC_TRY(check_shapes(plan, err));
    return check_cut(plan, err);
}

static sc_status read_numerics(sc_draft *d, sc_error *err)
{
    const sc_model *model = d->plan->model;
    const int longest = d->shape->max_seq_len, seq_len = d->plan->job.seq_len;
    if (sc_numerics_read(d->config, model->family, longest, seq_len, &d->numerics, err) != SC_OK) {
        sc_error_prefix(err, "the config of %.80s", d->plan->model_name);
        return SC_ERR_INPUT;
    }
    if (d->shape->attention.rotary_dim > 0 && longest > 0 && seq_len > longest)
        sc_notes_add(&d->out->notes,
                     "the model has %d positions, and trains on %d with its rotary settings as "
                     "they are; to extend it, plan from a config.json with rope_scaling",
                     longest, seq_len);
    return SC_OK;
}

static sc_status settle_differences(const sc_draft *d, sc_error *err)
{
    if (d->differences->count > 0 && !d->options->inexact)
        return sc_fail(err, SC_ERR_INPUT, "%s, or add --inexact", d->differences->lines[0]);
    for (int i = 0; i < d->differences->count; i++)
        sc_notes_add(&d->out->notes, "%s", d->differences->lines[i]);
    return SC_OK;
}

static sc_status write_with(sc_export_writer *write, const sc_stored_plan *plan,
                            const sc_export_options *options, sc_export *out, sc_error *err)
{
    const sc_transformer *shape = plan->model ? plan->model->transformer : NULL;
    json_t *config = shape ? json_loads(plan->model->definition, 0, NULL) : NULL;
    json_t *text_config = json_object_get(config, "text_config");
    sc_notes differences = {0};
    sc_draft draft = {.plan = plan,
                      .options = options,
                      .layout = &plan->layout,
                      .mesh = plan->layout.mesh,
                      .shape = shape,
                      .config = json_is_object(text_config) ? text_config : config,
                      .n_blocks = shape ? shape->layers + shape->decoder_layers
                                        : SC_MAX(plan->n_cutpoints - 2, 0),
                      .out = out,
                      .differences = &differences};
    sc_status status = shape ? read_numerics(&draft, err) : SC_OK;
    if (status == SC_OK)
        status = write(&draft, err);
    if (status == SC_OK)
        status = settle_differences(&draft, err);
    sc_notes_free(&differences);
    json_decref(config);
    return status;
}

sc_status sc_export_plan(const sc_stored_plan *plan, const sc_export_options *options,
                         sc_export *out, sc_error *err)
{
    const generation *chosen;
    *out = (sc_export){.gpus = sc_mesh_gpus(plan->layout.mesh)};
    SC_TRY(check_plan(plan, err));
    if ((options->layer_prefix || options->head_module) && plan->job.framework != SC_FOR_PYTORCH)
        return sc_fail(err, SC_ERR_INPUT,
                       "--layer-prefix and --head-module are for plans made --for pytorch; leave "
                       "them out");
    SC_TRY(find_generation(plan->job.framework, options->framework_version, &chosen, &out->notes,
                           err));
    out->framework = chosen->title;
    out->version = chosen->checked;
    out->settings_name = chosen->settings_name;
    out->nodes = (int)sc_ceil_div(out->gpus, plan->gpus_per_node);
    if (!plan->fits)
        sc_notes_add(&out->notes, "this layout is predicted not to fit in memory");
    return write_with(chosen->write, plan, options, out, err);
}

void sc_export_free(sc_export *export)
{
    free(export->settings.data);
    free(export->launch.data);
    free(export->module.data);
    sc_notes_free(&export->notes);
    *export = (sc_export){0};
}
