/* torchtitan builds a model from a named flavor, which we pick by its sizes. Its rotary embeddings,
 * norms and router are those of one release of that model, so the export sets them all. */
#include "io/export/torchtitan.h"

#include "framework/titan_models.h"

#include <math.h>
#include <string.h>

bool sc_titan_in_package(const sc_draft *d, const char *package)
{
    return strcmp(sc_titan_package_of(d->plan->model), package) == 0;
}

static const char *truth(bool value)
{
    return value ? "True" : "False";
}

static void set_number(sc_text *text, const char *owner, const char *name, double value)
{
    sc_text_add(text, "%s.%s = %.15g\n", owner, name, value);
}

/* Only its DeepSeek and its gpt-oss correct attention for YaRN, each in its own model's way. */
static bool has_rope(const sc_draft *d)
{
    const sc_rope *rope = &d->numerics.rope;
    const double factor = sc_titan_in_package(d, "gpt_oss") ? sc_yarn_mscale(rope->factor, 1) : 1;
    return rope->scaling == SC_ROPE_PLAIN ||
           (rope->scaling == SC_ROPE_LLAMA3 && sc_titan_in_package(d, "llama3")) ||
           (rope->scaling == SC_ROPE_YARN && fabs(rope->attention_factor - factor) < 1e-9);
}

/* 0.2 has YaRN in those two alone, and in DeepSeek only beyond the original length. */
static bool has_rope_in_0_2(const sc_draft *d)
{
    const sc_rope *rope = &d->numerics.rope;
    if (rope->scaling != SC_ROPE_YARN)
        return true;
    return rope->truncate ? sc_titan_in_package(d, "deepseek_v3") &&
                                d->plan->job.seq_len > rope->original_max_position_embeddings
                          : sc_titan_in_package(d, "gpt_oss");
}

/* Gives the rotary embeddings to set: plain ones, if it lacks the model's. */
static sc_rope check_model(const sc_draft *d, bool is_0_2)
{
    const sc_numerics *n = &d->numerics;
    const char *key = n->router.jitter > 0                          ? "router_jitter_noise"
                      : n->swiglu_limit > 0 && n->swiglu_limit != 7 ? "swiglu_limit"
                                                                    : n->oddity;
    if (key)
        sc_draft_cannot_follow(d, key);
    if (has_rope(d) && (!is_0_2 || has_rope_in_0_2(d)))
        return n->rope;
    sc_draft_lacks_rope(d);
    return (sc_rope){.theta = n->rope.theta, .factor = 1};
}

static void set_llama3_scaling(sc_text *text, const char *owner, const sc_rope *rope)
{
    set_number(text, owner, "scaling_factor", rope->factor);
    set_number(text, owner, "low_freq_factor", rope->low_freq_factor);
    set_number(text, owner, "high_freq_factor", rope->high_freq_factor);
    set_number(text, owner, "original_max_position_embeddings",
               rope->original_max_position_embeddings);
}

static void set_yarn(sc_text *text, const char *owner, const sc_rope *rope, const char *fast,
                     const char *slow)
{
    set_number(text, owner, "rope_factor", rope->factor);
    set_number(text, owner, "original_seq_len", rope->original_max_position_embeddings);
    set_number(text, owner, fast, rope->beta_fast);
    set_number(text, owner, slow, rope->beta_slow);
}

static void set_router(const sc_draft *d, sc_text *text, const char *owner, bool scores_are_objects)
{
    const sc_router *router = &d->numerics.router;
    sc_text_add(text, "%s.route_norm = %s\n", owner, truth(router->normalises));
    if (!sc_titan_in_package(d, "deepseek_v3"))
        return;
    if (scores_are_objects)
        sc_text_add(text, "%s.score_func = %s.Config()\n", owner,
                    router->sigmoid ? "activation.Sigmoid" : "activation.Softmax");
    else
        sc_text_add(text, "%s.score_func = \"%s\"\n", owner,
                    router->sigmoid ? "sigmoid" : "softmax");
    set_number(text, owner, "route_scale", router->scale);
    if (router->groups > 1) {
        set_number(text, owner, "num_expert_groups", router->groups);
        set_number(text, owner, "num_limited_groups", router->top_groups);
    } else {
        sc_text_add(text, "%s.num_expert_groups = None\n", owner);
    }
}

#define PURPOSE "The flavor has the model's sizes. The rest is as its config.json says."

void sc_titan_add_numerics(const sc_draft *d, bool scores_are_objects)
{
    static const char *const scalings[] = {
        [SC_ROPE_PLAIN] = "none", [SC_ROPE_LLAMA3] = "llama", [SC_ROPE_YARN] = "yarn"};
    const char *owner = "        layer.attention.rope";
    const sc_rope rope = check_model(d, false);
    const bool latent = sc_titan_in_package(d, "deepseek_v3");
    const bool routed = d->shape->experts.experts > 0;
    sc_text *text = &d->out->settings;
    sc_text_add(text,
                "from torchtitan.models.common import %s%snn_modules\n\n\n"
                "def set_numerics(model):\n"
                "    \"\"\"" PURPOSE "\"\"\"\n"
                "    for _, norm, *_ in model.traverse(nn_modules.RMSNorm.Config):\n"
                "        norm.eps = %.15g\n"
                "    for layer in model.layers:\n"
                "%s.scaling = \"%s\"\n",
                latent && scores_are_objects ? "activation, " : "", routed ? "moe, " : "",
                d->numerics.norm_epsilon, owner, scalings[rope.scaling]);
    set_number(text, owner, "theta", rope.theta);
    if (rope.scaling == SC_ROPE_LLAMA3)
        set_llama3_scaling(text, owner, &rope);
    if (rope.scaling == SC_ROPE_YARN) {
        set_yarn(text, owner, &rope, "beta_fast", "beta_slow");
        sc_text_add(text, "%s.truncate = %s\n", owner, truth(rope.truncate));
    }
    if (latent)
        set_number(text, "        layer.attention", "mscale", rope.mscale_all_dim);
    if (routed) {
        sc_text_add(text,
                    "    for _, router, *_ in model.traverse(moe.TokenChoiceTopKRouter.Config):\n");
        set_router(d, text, "        router", scores_are_objects);
    }
}

void sc_titan_write_numerics_0_2(const sc_draft *d, const char *flavor)
{
    const sc_rope rope = check_model(d, true);
    const bool latent = sc_titan_in_package(d, "deepseek_v3");
    sc_text *text = &d->out->module;
    d->out->module_name = SC_TITAN_MODULE ".py";
    sc_text_add(text,
                "\"\"\"" PURPOSE "\"\"\"\n\nfrom torchtitan.models.%s import get_train_spec\n\n"
                "model = get_train_spec().model_args[\"%s\"]\n",
                sc_titan_package_of(d->plan->model), flavor);
    set_number(text, "model", "norm_eps", d->numerics.norm_epsilon);
    set_number(text, "model", "rope_theta", rope.theta);
    if (rope.scaling == SC_ROPE_LLAMA3)
        set_llama3_scaling(text, "model.rope_scaling_args", &rope);
    else if (rope.scaling == SC_ROPE_YARN)
        set_yarn(text, "model", &rope, latent ? "beta_fast" : "ntk_beta",
                 latent ? "beta_slow" : "ntk_alpha");
    else if (sc_titan_in_package(d, "llama3"))
        set_number(text, "model.rope_scaling_args", "scaling_factor", 1);
    else if (!sc_titan_in_package(d, "qwen3"))
        set_number(text, "model", "rope_factor", 1);
    if (latent)
        set_number(text, "model", "mscale", rope.mscale_all_dim);
    if (d->shape->experts.experts > 0)
        set_router(d, text, "model.moe_args", false);
}
