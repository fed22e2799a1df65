/* Each target's rules and its own split. tests/frameworks asks the frameworks the same questions.
 */
#include "tests/testing.h"

#include "base/alloc.h"
#include "framework/rules.h"
#include "io/model_file.h"

static sc_model *load(const char *source)
{
    sc_model *model;
    sc_error err;
    assert_ok(source[0] == '{' ? sc_model_parse("model", source, &model, &err)
                               : sc_model_load(source, &model, &err));
    return model;
}

/* Sizes that are left at 0 are 1, but for 8 microbatches of 2048 tokens. */
typedef struct {
    const char *rule, *model; /* "" if it breaks none */
    sc_job job;
    sc_layout layout;
} example;

#define JOB(name, ...)                                                                             \
    {                                                                                              \
        .framework = &sc_##name.traits, __VA_ARGS__                                                \
    }
#define T5 "{\"model_type\": \"t5\"}"
#define FULL .recompute.kind = SC_RECOMPUTE_FULL

/* clang-format off */
static const example examples[] = {
    {"", "qwen3-30b-a3b", {0}, {.mesh.tp = 8}},
    {"kv-heads", "qwen3-30b-a3b", JOB(megatron), {.mesh.tp = 8}},
    {"", "llama-3-8b", JOB(megatron, .precision = SC_FP8), {.mesh.pp = 4, .microbatches = 1}},
    {"schedule", "gpt2", JOB(megatron), {.mesh.pp = 2, .schedule = SC_GPIPE}},
    {"zero", "gpt2", JOB(megatron), {.zero = 2}},
    {"optimizer", "gpt2", JOB(megatron, .optimizer = SC_LAMB), {.zero = 0}},
    {"", "gpt2", JOB(megatron, .optimizer = SC_SGD), {.zero = 0}},
    {"sharded-optimizer", "gpt2", JOB(megatron, .optimizer = SC_SGD), {.zero = 1}},
    {"", T5, JOB(megatron), {.mesh.tp = 2}},
    {"encoder-decoder", T5, JOB(megatron), {.mesh.pp = 2}},
    {"", "mistral-7b", JOB(megatron, .seq_len = 4096), {.mesh.cp = 2}},
    {"window-ring", "mistral-7b", JOB(megatron, .seq_len = 8192), {.mesh.cp = 2}},

    {"precision", "llama-3-8b", JOB(torchtitan, .precision = SC_FP16), {.zero = 0}},
    {"tied-embeddings", "qwen3-4b", JOB(torchtitan), {.mesh.pp = 2}},
    {"", "llama-3-8b", JOB(torchtitan), {.mesh.pp = 4, .microbatches = 4}},
    {"few-microbatches", "llama-3-8b", JOB(torchtitan), {.mesh.pp = 4, .microbatches = 3}},
    {"", "llama-3-8b", JOB(torchtitan, .seq_len = 131072), {.mesh.cp = 8, .zero = 3}},
    {"model-length", "qwen3-8b", JOB(torchtitan, .seq_len = 65536), {.zero = 0}},
    {"sequence", "llama-3-8b", JOB(torchtitan, .seq_len = 2050), {.mesh.tp = 2}},
    {"fsdp", "llama-3-8b", JOB(torchtitan), {.mesh = {.dp = 2, .tp = 2}}},
    {"", "qwen3-30b-a3b", JOB(torchtitan), {.mesh = {.tp = 4, .ep = 4}, .zero = 3}},
    {"experts-over-tp", "qwen3-30b-a3b", JOB(torchtitan), {.mesh = {.tp = 4, .ep = 2}, .zero = 3}},

    {"", "gpt2", JOB(deepspeed), {.mesh.pp = 2, .zero = 1}},
    {"pipeline-zero", "gpt2", JOB(deepspeed), {.mesh.pp = 2, .zero = 2}},
    {"no-tp", "gpt2", JOB(deepspeed), {.mesh.tp = 2}},
    {"sharded-lamb", "gpt2", JOB(deepspeed, .optimizer = SC_LAMB), {.zero = 1}},

    {"", "llama-3-8b", JOB(nanotron), {.mesh.pp = 4, .microbatches = 3}},
    {"few-microbatches", "llama-3-8b", JOB(nanotron), {.mesh.pp = 4, .microbatches = 2}},
    {"", "llama-3-8b", JOB(nanotron), {.mesh.pp = 4, .microbatches = 2, .schedule = SC_GPIPE}},
    {"no-cp", "llama-3-8b", JOB(nanotron), {.mesh.cp = 2}},

    {"", "gpt2", JOB(varuna), {.mesh.pp = 2, .schedule = SC_VARUNA, FULL}},
    {"schedule", "gpt2", JOB(varuna), {.mesh.pp = 2, FULL}},

    {"graph", "gpt2", JOB(pipedream), {.mesh.pp = 2}},
    {"", "gpt2", JOB(pipedream_2bw), {.mesh.pp = 4, .microbatches = 4, .schedule = SC_2BW}},
    {"two-versions", "gpt2", JOB(pipedream_2bw), {.mesh.pp = 4, .microbatches = 3, .schedule = SC_2BW}},
    {"whole-versions", "gpt2", {0}, {.zero = 3, .schedule = SC_2BW}},
};
/* clang-format on */

static void fill_in(example *e)
{
    sc_layout *l = &e->layout;
    int *ones[] = {&l->mesh.dp, &l->mesh.tp, &l->mesh.pp,   &l->mesh.cp,
                   &l->mesh.ep, &l->chunks,  &l->microbatch};
    for (int i = 0; i < SC_COUNT(ones); i++)
        *ones[i] += *ones[i] == 0;
    l->microbatches = l->microbatches ? l->microbatches : 8;
    e->job.seq_len = e->job.seq_len ? e->job.seq_len : 2048;
}

TEST(a_layout_breaks_the_rule_that_its_framework_enforces)
{
    for (int i = 0; i < SC_COUNT(examples); i++) {
        example e = examples[i];
        fill_in(&e);
        sc_model *model = load(e.model);
        const sc_rule_facts facts = sc_rule_facts_of(model, &e.job, model->n_cutpoints,
                                                     e.layout.mesh.dp * e.layout.microbatches);
        const sc_rule *rule = sc_rule_broken(&facts, &e.layout);
        const char *name = rule ? rule->name : "";
        assert_that(strcmp(name, e.rule) == 0, "example %d: '%s', not '%s'", i, name, e.rule);
        sc_model_free(model);
    }
}

static void assert_split(const sc_framework *framework, const char *source, int n_stages,
                         const int *cutpoints)
{
    sc_model *model = load(source);
    int cut[9];
    framework->own_cut(model, model->n_cutpoints, n_stages, cut);
    assert_int_equal(cut[0], 0);
    for (int s = 0; s < n_stages; s++)
        assert_int_equal(cut[s + 1] - cut[s], cutpoints[s]);
    sc_model_free(model);
}

TEST(a_framework_that_cuts_by_itself_gets_its_own_split)
{
    assert_split(&sc_deepspeed, "llama-3-8b", 4, (int[]){9, 9, 8, 8});
    assert_split(&sc_nanotron, "llama-3-8b", 4, (int[]){1 + 9, 9, 8, 6 + 1});
    assert_split(&sc_nanotron, "llama-3-70b", 8, (int[]){1 + 11, 10, 10, 10, 10, 10, 10, 9 + 1});
    assert_split(&sc_varuna, "gpt2", 5, (int[]){1 + 2, 2, 2, 2, 4 + 1});
}

TEST(varuna_has_no_split_for_more_stages_than_blocks)
{
    assert_split(&sc_varuna, "{\"model_type\": \"gpt2\", \"n_layer\": 1}", 2, (int[]){0, 3});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_layout_breaks_the_rule_that_its_framework_enforces),
        cmocka_unit_test(a_framework_that_cuts_by_itself_gets_its_own_split),
        cmocka_unit_test(varuna_has_no_split_for_more_stages_than_blocks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
