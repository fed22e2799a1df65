/* The framework that a row names. */
#include "io/runs/row.h"

#include "base/alloc.h"
#include "framework/abilities.h"

#include <string.h>

/* The first whose word is in a framework's name says whose layers it has, and whose runtime. */
static const struct {
    const char *word;
    sc_framework_id layers, runtime;
} frameworks[] = {
    {"megatrondeepspeed", SC_FOR_MEGATRON, SC_FOR_DEEPSPEED},
    {"deepspeedmegatron", SC_FOR_MEGATRON, SC_FOR_DEEPSPEED},
    {"gptneox", SC_FOR_MEGATRON, SC_FOR_DEEPSPEED},
    {"deepspeed", SC_FOR_DEEPSPEED, SC_FOR_DEEPSPEED},
    {"automodel", SC_FOR_PYTORCH, SC_FOR_PYTORCH}, /* NeMo's, with no Megatron in it */
    {"megatron", SC_FOR_MEGATRON, SC_FOR_MEGATRON},
    {"flagscale", SC_FOR_MEGATRON, SC_FOR_MEGATRON},
    {"torchtitan", SC_FOR_TORCHTITAN, SC_FOR_TORCHTITAN},
    {"nanotron", SC_FOR_NANOTRON, SC_FOR_NANOTRON},
    {"varuna", SC_FOR_VARUNA, SC_FOR_VARUNA},
    {"mcore", SC_FOR_MEGATRON, SC_FOR_MEGATRON},
    {"nemo", SC_FOR_MEGATRON, SC_FOR_MEGATRON},
    {"titan", SC_FOR_TORCHTITAN, SC_FOR_TORCHTITAN},
    {"pytorch", SC_FOR_PYTORCH, SC_FOR_PYTORCH}};

/* Words that say that a trainer is someone's own, and trainers built on plain PyTorch modules.
 * Scaling is Aleph Alpha's. */
static const char own_trainers[] =
    "custom own my our inhouse house internal trainer torch fsdp fsdp2 ddp hf huggingface "
    "transformers accelerate trl axolotl llamafactory torchtune lightning litgpt nanogpt composer "
    "foundry olmo scaling pipedream";

#define BETWEEN_WORDS " -_+/.,()"

static int find_framework(const char *name)
{
    const sc_plain_name plain = sc_plain_name_of(name);
    for (int i = 0; i < SC_COUNT(frameworks); i++)
        if (strstr(plain.text, frameworks[i].word))
            return i;
    return -1;
}

/* A slip in one word must not leave the others to decide, as in "megatrn-deepspeed". */
static sc_status check_words(const char *name, bool *is_own, sc_error *err)
{
    char *copy = sc_strdup(name), *rest = copy;
    const char *meant = NULL;
    *is_own = sc_names_have(own_trainers, name);
    while (rest) {
        const sc_plain_name word = sc_plain_name_of(strsep(&rest, BETWEEN_WORDS));
        *is_own |= sc_names_have(own_trainers, word.text);
        for (int i = 0; i < SC_COUNT(frameworks) && !strstr(word.text, frameworks[i].word); i++)
            if (strlen(frameworks[i].word) > 5 &&
                sc_is_one_slip_from(word.text, frameworks[i].word))
                meant = frameworks[i].word;
    }
    free(copy);
    return meant ? sc_fail(err, SC_ERR_INPUT, "'%.60s' is not known; did you mean %s?", name, meant)
                 : SC_OK;
}

/* Gradients have the weights' type, norms save fp32 copies, the loss gathers all logits and copies
 * them, and little overlaps. */
static void make_plain_pytorch(const sc_job *job, sc_factors *out)
{
    const sc_state_bytes state = sc_job_state_bytes(job);
    double *factors = out->of;
    sc_factors_make_eager(out);
    factors[SC_FACTOR_GRADIENTS] *= state.weights / state.gradients;
    factors[SC_FACTOR_STREAM] += 2;
    factors[SC_FACTOR_LOGITS] += 26;
    factors[SC_FACTOR_WORKING] *= 2;
    factors[SC_FACTOR_OVERLAP] /= 2;
}

sc_status sc_row_framework(sc_row row, sc_hardware *hardware, sc_job *job, sc_runtime *runtime,
                           sc_error *err)
{
    const char *name = sc_row_cell(row, "framework");
    const int at = find_framework(name);
    bool is_own;
    sc_status status = check_words(name, &is_own, err);
    if (status == SC_OK && at < 0 && !is_own && name[0] && strcasecmp(name, "any") != 0)
        status = sc_fail(err, SC_ERR_INPUT,
                         "'%.60s' is not known; use megatron, deepspeed, torchtitan, nanotron, "
                         "varuna or pytorch, or custom for a trainer of plain PyTorch layers",
                         name);
    SC_TRY(sc_csv_place(row.csv, row.index, "framework", status, err));
    job->framework = at >= 0 ? frameworks[at].layers : SC_FOR_ANY;
    *runtime = sc_framework_abilities_of(at >= 0 ? frameworks[at].runtime : SC_FOR_ANY)->runtime;
    runtime->scatters_sends = job->framework == SC_FOR_MEGATRON;
    if (at < 0 && is_own)
        make_plain_pytorch(job, &hardware->factors);
    return SC_OK;
}
