#include "framework/titan_models.h"

#include "base/alloc.h"
#include "model/lower.h"
#include "model/transformer.h"

#include <string.h>

/* As torchtitan 0.4.0 builds them; tests/frameworks builds each again. */
static const sc_titan_model models[] = {
    {"llama3", "1B", 16, 32, 1235814400, 131072, 0, 0},
    {"llama3", "3B", 28, 24, 3212749824, 131072, 0, 0},
    {"llama3", "8B", 32, 32, 8030261248, 131072, 0, 0},
    {"llama3", "70B", 80, 64, 70553706496, 131072, 0, 0},
    {"llama3", "405B", 126, 128, 405853388800, 131072, 0, 0},
    {"qwen3", "0.6B", 28, 16, 596049920, 40960, 0, 0},
    {"qwen3", "1.7B", 28, 16, 1720574976, 40960, 0, 0},
    {"qwen3", "4B", 36, 32, 4022468096, 40960, 0, 0},
    {"qwen3", "8B", 36, 32, 8190735360, 40960, 0, 0},
    {"qwen3", "14B", 40, 40, 14768307200, 40960, 0, 0},
    {"qwen3", "32B", 64, 64, 32762123264, 40960, 0, 0},
    {"qwen3", "30B-A3B", 48, 32, 30532122624, 40960, 8, 0},
    {"qwen3", "235B-A22B", 94, 64, 235093634560, 40960, 8, 0},
    {"deepseek_v3", "16B", 27, 16, 15706484224, 16384, 6, 0},
    {"deepseek_v3", "236B", 60, 128, 235741434880, 16384, 6, 0},
    {"deepseek_v3", "671B", 61, 128, 671026404352, 16384, 8, 0},
    {"gpt_oss", "20b", 24, 64, 20914757184, 131072, 4, 128},
    {"gpt_oss", "120b", 36, 64, 116829156672, 131072, 4, 128},
};

/* What the count of parameters does not show. A flavor with a window has it in every other block.
 */
static bool computes_alike(const sc_titan_model *known, const sc_transformer *t)
{
    bool alike = known->top_k == t->experts.top_k && t->mlp.activation == SC_SILU &&
                 t->attention.causal && t->head == SC_HEAD_LANGUAGE;
    for (int i = 0; i < t->layers; i++)
        alike &= (t->windowed[i] ? t->attention.window : 0) == (i % 2 ? 0 : known->window);
    return alike;
}

const sc_titan_model *sc_titan_model_of(const sc_model *model)
{
    const sc_transformer *t = model ? model->transformer : NULL;
    sc_model_size size;
    sc_error unused;
    if (!t || sc_model_size_of(model, &size, &unused) != SC_OK)
        return NULL;
    for (const sc_titan_model *known = models; known < models + SC_COUNT(models); known++)
        if (known->layers == t->layers && known->heads == t->attention.heads &&
            known->parameters == size.parameters && computes_alike(known, t) &&
            strcmp(known->package, sc_titan_package_of(model)) == 0)
            return known;
    return NULL;
}

const char *sc_titan_package_of(const sc_model *model)
{
    static const char *const packages[][2] = {{"qwen3", "qwen3"},
                                              {"qwen3_moe", "qwen3"},
                                              {"deepseek_v2", "deepseek_v3"},
                                              {"deepseek_v3", "deepseek_v3"},
                                              {"gpt_oss", "gpt_oss"}};
    for (int i = 0; model && i < SC_COUNT(packages); i++)
        if (strcmp(packages[i][0], model->family) == 0)
            return packages[i][1];
    return "llama3";
}
