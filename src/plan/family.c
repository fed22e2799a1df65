/* A member first deals the blocks out to the ranks, and then each rank's to its chunks. The members
 * differ in how many blocks the two ends count for, in how far they spare the early ranks, which
 * hold the most microbatches, and in which chunks take the odd blocks. */
#include "plan/family.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "plan/annealing.h"
#include "sim/outline.h"

#include <math.h>

enum {
    MOST_KEPT_BOUNDS = 4 << 20, /* 16 MB */
    HEAD_STEPS = 7,             /* the weights that are tried for the head */
};
#define NUDGE 1e-4 /* a tilt that only decides which ranks take the odd blocks */

typedef enum { ODD_LAST, ODD_FIRST, ODD_IN_TURN, N_ORDERS } odd_order;

typedef struct {
    int embedding, head; /* the blocks that each counts for */
    double tilt;         /* what a block weighs on the first rank, beyond its weight on the last */
    double heed;         /* the power to which a rank's slowness is taken */
} recipe;

typedef struct {
    sc_family *family;
    sc_pipeline shape;
    int blocks, head_rank, n_orders;
    int leading;            /* the first blocks, where those differ from the rest */
    const double *slowness; /* for each rank */
    double *weights;
    int *stages; /* for each rank x chunks + chunk */
    int *totals, *cut;
    sc_map seen;
} dealer;

/* A stage needs a block, unless it has one of the two ends. */
static int fewest_of(const dealer *d, int rank)
{
    return d->shape.chunks - (rank == 0) - (rank == d->head_rank);
}

static int head_start(const dealer *d, recipe r, int rank)
{
    return (rank == 0 ? r.embedding : 0) + (rank == d->head_rank ? r.head : 0);
}

/* Each rank takes what keeps its weighted load within `level`. Gives the sum. */
static int fill_to(const dealer *d, recipe r, double level)
{
    int sum = 0;
    for (int rank = 0; rank < d->shape.ranks; rank++) {
        const int blocks = (int)(level / d->weights[rank]) - head_start(d, r, rank);
        sum += d->totals[rank] = SC_MAX(blocks, fewest_of(d, rank));
    }
    return sum;
}

/* False if the first rank's extra blocks leave too few for the other stages. */
static bool deal_to_ranks(const dealer *d, recipe r)
{
    const int p = d->shape.ranks;
    double shares = 0;
    for (int rank = 0; rank < p; rank++) {
        const double slowness = d->slowness[rank] == 1 ? 1 : pow(d->slowness[rank], r.heed);
        d->weights[rank] = slowness * (1 + r.tilt * (p - 1 - rank) / (p - 1));
        shares += 1 / d->weights[rank];
    }
    double low = 0, high = (d->blocks + r.embedding + r.head + p) / shares;
    int sum = -1;
    for (int round = 0; round < 40 && sum != d->blocks; round++) {
        const double level = (low + high) / 2;
        sum = fill_to(d, r, level);
        *(sum > d->blocks ? &high : &low) = level;
    }
    if (sum > d->blocks)
        sum = fill_to(d, r, low);
    for (int i = 0; sum < d->blocks; i++, sum++) /* Several ranks tie. */
        d->totals[p - 1 - i % p]++;
    return sum == d->blocks;
}

/* The blocks of that stage, if its rank's stages are filled to `level`. */
static int at_level(const dealer *d, recipe r, int stage, int level)
{
    const bool is_first = stage == 0, is_last = stage == d->family->n_stages - 1;
    return SC_MAX(level - (is_first ? r.embedding : is_last ? r.head : 0), !is_first && !is_last);
}

static void deal_to_chunks(const dealer *d, recipe r, odd_order order)
{
    const int v = d->shape.chunks, n_stages = d->family->n_stages;
    int *counts = d->cut + 1, turn = 0;
    for (int rank = d->shape.ranks - 1; rank >= 0; rank--) {
        const int *stages = d->stages + (ptrdiff_t)rank * v;
        int level = (d->totals[rank] + head_start(d, r, rank)) / v + 1, odd;
        do {
            level--;
            odd = d->totals[rank];
            for (int chunk = 0; chunk < v; chunk++)
                odd -= counts[stages[chunk]] = at_level(d, r, stages[chunk], level);
        } while (odd < 0);
        for (int i = 0; odd > 0; i++) {
            const int chunk = order == ODD_FIRST ? i : v - 1 - (order == ODD_LAST ? i : turn++ % v);
            const int stage = stages[chunk];
            if (at_level(d, r, stage, level + 1) > counts[stage]) {
                counts[stage]++;
                odd--;
            }
        }
    }
    counts[0]++;
    counts[n_stages - 1]++;
    for (int s = 0; s < n_stages; s++)
        d->cut[s + 1] += d->cut[s];
}

static void follow(dealer *d, recipe r)
{
    if (!deal_to_ranks(d, r))
        return;
    /* A weight beyond a stage's size changes nothing within a rank. */
    const int most = d->blocks / d->family->n_stages + 2,
              ends[] = {SC_MIN(r.embedding, most), SC_MIN(r.head, most)};
    const sc_id key = sc_key_add(sc_key_add(0, ends, sizeof ends), d->totals,
                                 (size_t)d->shape.ranks * sizeof *d->totals);
    if (sc_map_get(&d->seen, key) >= 0)
        return;
    sc_map_put(&d->seen, key, 0);
    for (int order = 0; order < d->n_orders; order++) {
        deal_to_chunks(d, r, (odd_order)order);
        sc_family_add(d->family, d->cut);
    }
}

/* The head's FLOPs are worth `head` blocks. Its time may be far less, beside blocks that recompute
 * or wait for links, or more; and its logits may call for more room. */
static void follow_recipes(dealer *d, int head, double heed, bool is_dear)
{
    static const double tilts[] = {0.06, 0.12, 0.2, 0.3, 0.45, 0.7, 1, 1.5};
    const int most = 2 * head + 1, stride = (int)sc_ceil_div(most, is_dear ? 2 : HEAD_STEPS);
    for (int i = 0; i <= (is_dear ? 0 : SC_MOST_FOR_EMBEDDING) + d->leading; i++) {
        const int embedding = i <= d->leading ? -i : i - d->leading;
        for (int weight = 0; weight < most + stride; weight += stride)
            for (int sign = 1; sign >= (is_dear ? 1 : -1); sign -= 2)
                follow(d, (recipe){embedding, weight, sign * NUDGE, heed});
    }
    /* In a V, all ranks hold as many microbatches. */
    for (int i = is_dear; i < SC_COUNT(tilts) && d->head_rank > 0; i += 1 + is_dear) {
        follow(d, (recipe){0, head, tilts[i], heed});
        if (!is_dear)
            follow(d, (recipe){1, most, tilts[i], heed});
    }
}

static void deal_members(sc_family *family, const sc_sim *sim, const double *slowness, int head,
                         bool is_dear)
{
    /* Slow devices may have the more memory, and links narrow the gap between two kinds. */
    static const double heeds[] = {1, 0.85, 0.7, 0.5, 0.25, 0, 1.15, 1.4};
    const sc_pipeline shape = sc_layout_pipeline(sc_sim_layout(sim));
    dealer d = {.family = family,
                .shape = shape,
                .blocks = sc_sim_cutpoints(sim) - 2,
                .head_rank = sc_pipeline_rank(shape, family->n_stages - 1),
                .leading = SC_MIN(sc_sim_leading_blocks(sim), 2),
                .n_orders = is_dear ? 1 : N_ORDERS,
                .slowness = slowness,
                .weights = sc_alloc(shape.ranks, sizeof(double)),
                .stages = sc_alloc(family->n_stages, sizeof(int)),
                .totals = sc_alloc(shape.ranks, sizeof(int)),
                .cut = sc_alloc(family->n_stages + 1, sizeof(int))};
    for (int i = 0; i < family->n_stages; i++)
        d.stages[i] = sc_pipeline_stage(shape, i / shape.chunks, i % shape.chunks);
    bool differ = false;
    for (int rank = 0; rank < shape.ranks; rank++)
        differ |= slowness[rank] != 1;
    for (int i = 0; i < (differ ? SC_COUNT(heeds) : 1); i++)
        follow_recipes(&d, head, heeds[i], is_dear);
    sc_map_free(&d.seen);
    free(d.cut);
    free(d.totals);
    free(d.stages);
    free(d.weights);
}

void sc_families_clear(sc_families *store)
{
    for (int i = 0; i < store->count; i++)
        sc_family_free(&store->families[i]);
    free(store->families);
    sc_map_free(&store->at);
    *store = (sc_families){.others = store->others};
}

/* In steps of 2%, so that shards share a family. */
static int slowness_steps(const sc_sim *sim, int rank)
{
    const double own_s = sc_sim_kernels_s(sim, rank), first_s = sc_sim_kernels_s(sim, 0);
    return own_s == first_s || own_s * first_s == 0 ? 0 : (int)lround(50 * log(own_s / first_s));
}

/* The layout that stands for all those of its family. */
static sc_layout plainest(sc_layout layout)
{
    layout.recompute = (sc_recompute){0};
    layout.loss = SC_LOSS_FULL;
    layout.zero = 1;
    layout.mesh.shard_size = 0;
    layout.variant.recompute_modules = 0;
    return layout;
}

sc_family *sc_family_of(sc_families *store, const sc_sim *sim)
{
    const sc_layout layout = *sc_sim_layout(sim), plain = plainest(layout);
    const int pp = layout.mesh.pp, n_stages = sc_layout_stages(&layout);
    const int head = (int)fmin(round(sc_sim_head_blocks(sim)), sc_sim_cutpoints(sim));
    const bool is_dear = sc_sim_step_effort(sim) > SC_DEAR_STEP;
    const int traits[] = {pp, n_stages, sc_pipeline_rank(sc_layout_pipeline(&layout), n_stages - 1),
                          head, is_dear};
    sc_id key = sc_key_add(0, traits, sizeof traits);
    for (int rank = 1; rank < pp; rank++)
        key = sc_key_add(key, &(int){slowness_steps(sim, rank)}, sizeof(int));
    if (sc_sim_is_irregular(sim))
        key = sc_key_add(key, &plain, sizeof plain);
    const int64_t at = sc_map_get(&store->at, key);
    if (at >= 0)
        return &store->families[at];

    sc_family family = {.n_stages = n_stages};
    double *slowness = sc_alloc(pp, sizeof *slowness);
    for (int rank = 0; rank < pp; rank++)
        slowness[rank] = exp(slowness_steps(sim, rank) / 50.0);
    deal_members(&family, sim, slowness, head, is_dear);
    free(slowness);
    if (sc_sim_is_irregular(sim))
        sc_anneal(sim, &plain, &family);
    for (sc_member *member = family.members; member < family.members + family.count; member++)
        member->most_blocks = sc_sim_most_blocks(sim, member->cut);
    sc_map_free(&family.seen);
    if (store->bounds > MOST_KEPT_BOUNDS / (1 + store->others))
        sc_families_clear(store);
    store->bounds += (int64_t)family.count * n_stages;
    sc_map_put(&store->at, key, store->count);
    SC_APPEND(store->families, store->count, family);
    return &store->families[store->count - 1];
}
