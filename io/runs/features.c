/* A row's settings, each in a column of its own or as KEY=VALUE in `features`. */
#include "io/runs/row.h"

#include "base/alloc.h"
#include "framework/settings.h"

#include <stdio.h>
#include <string.h>

#define OFF "0 no none false off"

/* What is priced beside the settings. */
static const char known[] =
    "bias norm positions qk_norm optimizer_instances fused_loss kernels "
    "optimizer_in_backward selective activation sliding_window sliding_layers "
    "nvlink_domain megatron_fsdp grouped_gemm post_validation offload_layers fused_experts "
    "data deterministic microbatch_group no_wgrad_fusion";

/* Moves *rest past its first feature, and gives that. False at the end. */
static bool next_feature(const char **rest, sc_label *key, sc_label *value)
{
    *rest += strspn(*rest, "; ");
    const int length = (int)strcspn(*rest, ";"), name = (int)strcspn(*rest, ";= ");
    const char *after = *rest + name + strspn(*rest + name, "= ");
    snprintf(key->text, sizeof key->text, "%.*s", name, *rest);
    snprintf(value->text, sizeof value->text, "%.*s", (int)strcspn(after, "; "), after);
    *rest += length;
    return length > 0;
}

sc_label sc_row_feature(sc_row row, const char *name)
{
    sc_label key, value;
    const char *rest = sc_row_cell(row, "features");
    while (!sc_row_cell(row, name)[0] && next_feature(&rest, &key, &value))
        if (sc_names_have(name, key.text))
            return value;
    snprintf(value.text, sizeof value.text, "%s", sc_row_cell(row, name));
    return value;
}

bool sc_row_has_feature(sc_row row, const char *name, bool usual)
{
    const sc_label value = sc_row_feature(row, name);
    return value.text[0] ? !sc_names_have(OFF, value.text) : usual;
}

sc_status sc_row_feature_int(sc_row row, const char *name, int max, int *out, sc_error *err)
{
    const sc_label text = sc_row_feature(row, name);
    int64_t value = *out;
    if (text.text[0] && sc_parse_int(text.text, 0, max, &value, err) != SC_OK) {
        sc_error_prefix(err, "%s", name);
        return SC_ERR_INPUT;
    }
    *out = (int)value;
    return SC_OK;
}

/* The older settings have columns with rules of their own. */
static bool is_feature(const sc_setting *setting)
{
    return setting && (setting->absent || setting == &sc_settings[SC_SETTING_dropout]);
}

/* Graphs may list what they capture. Without attention, most launches are left to the host. */
static const char *graphs_meaning(const char *value)
{
    const bool lists_parts = strstr(value, "moe") || strstr(value, "mlp");
    return sc_names_have(OFF, value) || (lists_parts && !strstr(value, "attn")) ? "no" : "yes";
}

/* As its flag takes it; empty if the row does not state it. */
static sc_label value_of(sc_row row, const sc_setting *setting)
{
    sc_label value = sc_row_feature(row, setting->key);
    if (setting == &sc_settings[SC_SETTING_cuda_graphs] && value.text[0])
        snprintf(value.text, sizeof value.text, "%s", graphs_meaning(value.text));
    if (setting == &sc_settings[SC_SETTING_routing] && strcmp(value.text, "capacity_1.0") == 0)
        snprintf(value.text, sizeof value.text, "balanced");
    for (char *bar; (bar = strchr(value.text, '|'));)
        *bar = ',';
    return value;
}

sc_status sc_row_settings(sc_row row, sc_job *job, sc_error *err)
{
    sc_given given = {0};
    for (const sc_setting *s = sc_settings; s < sc_settings + SC_N_SETTINGS; s++) {
        const sc_label value = value_of(row, s);
        const bool is_read = s == &sc_settings[SC_SETTING_dropout] && sc_row_cell(row, s->key)[0];
        if (is_feature(s) && value.text[0] && !is_read &&
            sc_given_set(&given, s->key, value.text, err) != SC_OK) {
            sc_error_prefix(err, "%s", s->key);
            return SC_ERR_INPUT;
        }
    }
    /* Megatron's fused loss copied its logits before 0.21. Unless the row names a later release, it
     * gets the larger figure. */
    if (job->framework == &sc_megatron.traits && sc_row_has_feature(row, "fused_loss", false))
        job->framework_version = SC_RELEASE(0, 20);
    /* The fp8 recipes of NeMo and Megatron-Bridge keep their weights in fp8 unless told otherwise.
     */
    if (job->precision == SC_FP8 &&
        sc_names_have("nemo megatronbridge", sc_row_cell(row, "framework")))
        job->fp8_weights = SC_SWITCH_YES;
    sc_given_apply(&given, job);
    return SC_OK;
}

sc_id sc_row_features_key(sc_row row, sc_id key)
{
    for (const sc_setting *s = sc_settings; s < sc_settings + SC_N_SETTINGS; s++)
        key = sc_row_key(row, (const char *[]){is_feature(s) ? s->key : "features", NULL}, key);
    return key;
}

void sc_row_unpriced_features(sc_row row, sc_notes *ignored)
{
    sc_label key, value;
    for (const char *rest = sc_row_cell(row, "features"), *start = rest;
         next_feature(&rest, &key, &value); start = rest) {
        start += strspn(start, "; ");
        if (!is_feature(sc_setting_named(key.text)) && !sc_names_have(known, key.text))
            sc_notes_add(ignored, "%.*s", (int)(rest - start), start);
    }
}
