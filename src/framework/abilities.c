#include "framework/abilities.h"

#include "base/arith.h"
#include "model/transformer.h"

/* DeepSpeed's "uniform": equal counts of cutpoints, with the remainder in the first stages. */
static void cut_as_deepspeed(const sc_costs *costs, int n_stages, int *cut)
{
    for (int s = 0; s <= n_stages; s++)
        cut[s] = s * (costs->n_cutpoints / n_stages) + SC_MIN(s, costs->n_cutpoints % n_stages);
}

/* Varuna: equal counts of blocks, with the remainder in the last stage. Its cutpoints stand between
 * blocks, so the embedding and the head go with their neighbours. */
static void cut_as_varuna(const sc_costs *costs, int n_stages, int *cut)
{
    const int ends = costs->sources.model ? 1 : 0,
              each = (costs->n_cutpoints - 2 * ends) / n_stages;
    for (int s = 0; s < n_stages; s++)
        cut[s] = s * each == 0 ? 0 : ends + s * each;
    cut[n_stages] = costs->n_cutpoints;
}

/* nanotron: a stage ends after the block that takes its own count of FLOPs past the stage's share.
 * The arithmetic is in its order, so that a tie rounds the same way. */
static void cut_as_nanotron(const sc_costs *costs, int n_stages, int *cut)
{
    const sc_transformer *t = costs->sources.model ? costs->sources.model->transformer : NULL;
    if (!t) {
        cut_as_deepspeed(costs, n_stages, cut);
        return;
    }
    const int blocks = costs->n_cutpoints - 2;
    const double block = (4.0 * t->hidden + (t->mlp.gated ? 3.0 : 2.0) * t->mlp.width) * t->hidden;
    const double all = blocks * block + (double)t->vocab * t->hidden;
    int stage = 0;
    cut[0] = 0;
    for (int i = 1; i <= blocks && stage < n_stages - 1; i++)
        if (i * block > all * ((stage + 1.0) / n_stages))
            cut[++stage] = i + 1;
    while (stage < n_stages)
        cut[++stage] = costs->n_cutpoints;
}

#define PLAIN (SC_BIT(SC_1F1B) | SC_BIT(SC_GPIPE))
#define ALL_OR_NONE (SC_BIT(SC_RECOMPUTE_NONE) | SC_BIT(SC_RECOMPUTE_FULL))

static const sc_framework_abilities frameworks[SC_N_FRAMEWORKS] = {
    [SC_FOR_ANY] = {.schedules = ~0U,
                    .zero_stages = ~0U,
                    .recompute_kinds = ~0U,
                    .tp = true,
                    .cp = true,
                    .ep = true,
                    .runtime = {.overlaps_gradients = true, .overlaps_interleaved_sends = true}},
    [SC_FOR_MEGATRON] = {.schedules = SC_BIT(SC_1F1B) | SC_BIT(SC_INTERLEAVED),
                         .zero_stages = SC_BIT(0) | SC_BIT(1),
                         .recompute_kinds = ~0U,
                         .lacks_optimizers = SC_BIT(SC_LAMB),
                         .tp = true,
                         .cp = true,
                         .ep = true,
                         .runtime = {.overlaps_gradients = true,
                                     .overlaps_interleaved_sends = true,
                                     .scatters_sends = true}},
    [SC_FOR_TORCHTITAN] = {.schedules = PLAIN | SC_BIT(SC_INTERLEAVED),
                           .zero_stages = SC_BIT(0) | SC_BIT(3),
                           .recompute_kinds = ALL_OR_NONE,
                           .lacks_precisions = SC_BIT(SC_FP16) | SC_BIT(SC_FP8),
                           .lacks_optimizers = SC_BIT(SC_SGD) | SC_BIT(SC_LAMB),
                           .tp = true,
                           .cp = true,
                           .ep = true,
                           .runtime = {.overlaps_gradients = true,
                                       .overlaps_interleaved_sends = true,
                                       .keeps_gathered = true}},
    [SC_FOR_DEEPSPEED] = {.schedules = SC_BIT(SC_1F1B),
                          .zero_stages = ~0U,
                          .recompute_kinds = ALL_OR_NONE,
                          .lacks_precisions = SC_BIT(SC_FP8),
                          .own_cut = cut_as_deepspeed},
    [SC_FOR_NANOTRON] = {.schedules = PLAIN,
                         .zero_stages = SC_BIT(0) | SC_BIT(1),
                         .zero_on_request = SC_BIT(1),
                         .recompute_kinds = ALL_OR_NONE,
                         .lacks_precisions = SC_BIT(SC_FP8),
                         .lacks_optimizers = SC_BIT(SC_SGD) | SC_BIT(SC_LAMB),
                         .tp = true,
                         .runtime.overlaps_gradients = true,
                         .own_cut = cut_as_nanotron},
    [SC_FOR_PYTORCH] = {.schedules = PLAIN | SC_BIT(SC_INTERLEAVED),
                        .zero_stages = SC_BIT(0),
                        .recompute_kinds = ALL_OR_NONE,
                        .runtime.overlaps_gradients = true},
    [SC_FOR_VARUNA] = {.schedules = SC_BIT(SC_VARUNA),
                       .zero_stages = SC_BIT(0),
                       .recompute_kinds = SC_BIT(SC_RECOMPUTE_FULL),
                       .lacks_precisions = SC_BIT(SC_FP8),
                       .defaults_to_fp16 = true,
                       .runtime.pipeline_first = true,
                       .own_cut = cut_as_varuna},
    [SC_FOR_PIPEDREAM] = {.schedules = SC_BIT(SC_1F1B),
                          .zero_stages = SC_BIT(0),
                          .recompute_kinds = SC_BIT(SC_RECOMPUTE_NONE)},
    [SC_FOR_2BW] = {.schedules = SC_BIT(SC_2BW),
                    .zero_stages = SC_BIT(0),
                    .recompute_kinds = ALL_OR_NONE,
                    .lacks_precisions = SC_BIT(SC_FP8)},
};

const sc_framework_abilities *sc_framework_abilities_of(sc_framework_id framework)
{
    return &frameworks[framework];
}

sc_schedule_kind sc_framework_usual_schedule(sc_framework_id framework)
{
    return (sc_schedule_kind)__builtin_ctz(frameworks[framework].schedules);
}

int sc_framework_largest_cp(const sc_job *job)
{
    const int fewest_tokens = 2048; /* on one rank: fewer cannot hide the ring's traffic */
    int cp = 1;
    while (frameworks[job->framework].cp && job->attention == SC_FLASH &&
           job->seq_len / cp >= 2 * fewest_tokens)
        cp *= 2;
    return cp;
}
