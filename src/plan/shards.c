#include "plan/shards.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "base/limits.h"
#include "cost/experts.h"

#include <math.h>

enum { HUGE_TOKENS = 1 << 22, FEWEST_HUGE = 16 };

/* The outlines of one shard with one set of recomputed modules. Each is NULL until it is needed. */
typedef struct {
    sc_outline *rough, *at_hand, *exact;
    bool is_retimed; /* The one at hand has the passes of an exact one. */
} outlines;

typedef struct {
    sc_shard_facts *facts; /* NULL until it is priced */
    outlines sets[SC_MOST_MODULE_SETS];
    const sc_outline *timed; /* the first that is exact */
} shard;

/* The shards that differ only in their microbatch. */
struct sc_shard_class {
    sc_mesh mesh;
    bool is_one_node, is_measured;
    shard *shards[]; /* for each of the store's sizes; NULL until it is needed */
};

int sc_shards_huge_microbatch(const sc_shards *shards)
{
    const int sequences = HUGE_TOKENS / SC_MAX(shards->costs->sources.job.seq_len, 1);
    return SC_MIN(SC_MAX(sequences, FEWEST_HUGE), SC_MAX_MICROBATCH);
}

sc_shards sc_shards_create(const sc_space *space, int kind)
{
    sc_shards shards = {.space = space, .costs = sc_problem_costs(space->problem, kind)};
    sc_ints *sizes = &shards.sizes;
    for (int i = 0; i < space->values.microbatch.count; i++)
        SC_APPEND(sizes->values, sizes->count, space->values.microbatch.values[i]);
    for (int i = 0; i < shards.costs->n_profiled; i++)
        SC_APPEND(sizes->values, sizes->count, shards.costs->profiled[i].microbatch);
    SC_APPEND(sizes->values, sizes->count, 1);
    SC_APPEND(sizes->values, sizes->count, sc_shards_huge_microbatch(&shards));
    sc_ints_sort_unique(sizes);
    return shards;
}

static void free_shard(shard *s)
{
    for (outlines *set = s->sets; set < s->sets + SC_COUNT(s->sets); set++) {
        free(set->rough);
        free(set->at_hand);
        free(set->exact);
    }
    free(s->facts);
    free(s);
}

void sc_shards_free(sc_shards *shards)
{
    for (int i = 0; i < shards->n_classes; i++) {
        for (int place = 0; place < shards->sizes.count; place++)
            if (shards->classes[i]->shards[place])
                free_shard(shards->classes[i]->shards[place]);
        free(shards->classes[i]);
    }
    free(shards->classes);
    free(shards->sizes.values);
    sc_map_free(&shards->at);
}

static sc_shard_facts *create_facts(const sc_shards *shards, sc_mesh mesh, int microbatch)
{
    sc_costs *costs = shards->costs;
    sc_layout layout = {.mesh = mesh, .microbatch = microbatch};
    sc_ranked_variant variants[SC_MAX_VARIANTS];
    sc_layout_adopt(&layout, &costs->sources.job);
    const int count = sc_variants_rank(shards->space->problem, costs, &layout, variants);
    sc_shard_facts *facts = sc_alloc(1, sizeof *facts + (size_t)count * sizeof *variants);
    facts->plain = layout;
    facts->n_variants = count;
    memcpy(facts->variants, variants, (size_t)count * sizeof *variants);
    layout.variant = variants->variant;
    facts->cost = sc_layout_cost(costs, &layout);
    return facts;
}

static bool is_one_node(const sc_shards *shards, int gpus)
{
    return gpus <= shards->costs->sources.gpus_per_node;
}

static sc_shard_class *find_class(sc_shards *shards, sc_mesh mesh, bool is_small)
{
    const int splits[] = {mesh.tp, mesh.cp, mesh.ep, mesh.etp, is_small};
    const sc_id key = sc_key_add(0, splits, sizeof splits);
    const int64_t at = sc_map_get(&shards->at, key);
    if (at >= 0)
        return shards->classes[at];
    sc_shard_class *own = sc_alloc(1, sizeof *own + (size_t)shards->sizes.count * sizeof(shard *));
    own->mesh = mesh;
    own->is_one_node = is_small;
    for (int i = 0; i < shards->costs->n_profiled; i++)
        own->is_measured |= sc_shard_is_of(shards->costs->profiled[i], mesh);
    sc_map_put(&shards->at, key, shards->n_classes);
    shards->classes = sc_grow(shards->classes, shards->n_classes, sizeof(sc_shard_class *));
    return shards->classes[shards->n_classes++] = own;
}

static inline sc_shard_class *class_of(sc_shards *shards, const sc_mesh *mesh)
{
    const sc_shard_class *last = shards->last;
    const bool is_small = is_one_node(shards, sc_mesh_gpus(*mesh));
    if (!last || last->mesh.tp != mesh->tp || last->mesh.cp != mesh->cp ||
        last->mesh.ep != mesh->ep || last->mesh.etp != mesh->etp || last->is_one_node != is_small)
        shards->last = find_class(shards, *mesh, is_small);
    return shards->last;
}

/* It is asked for the same size, or for the next, again and again. */
static inline int place_of(sc_shards *shards, int microbatch)
{
    int place = shards->sizes.values[shards->place] <= microbatch ? shards->place : 0;
    while (shards->sizes.values[place] != microbatch)
        place++;
    return shards->place = place;
}

static inline int module_set_of(sc_shards *shards, int modules)
{
    int set = 0;
    while (set < shards->n_module_sets && shards->module_sets[set] != modules)
        set++;
    if (set == shards->n_module_sets)
        shards->module_sets[shards->n_module_sets++] = modules;
    return set;
}

static inline shard *shard_at(sc_shard_class *own, int place)
{
    if (!own->shards[place])
        own->shards[place] = sc_alloc(1, sizeof(shard));
    return own->shards[place];
}

static const sc_shard_facts *facts_at(sc_shards *shards, sc_shard_class *own, int place)
{
    sc_shard_facts **facts = &shard_at(own, place)->facts;
    shards->count += !*facts;
    if (!*facts)
        *facts = create_facts(shards, own->mesh, shards->sizes.values[place]);
    return *facts;
}

const sc_shard_facts *sc_shard_facts_of(sc_shards *shards, sc_mesh mesh, int microbatch)
{
    return facts_at(shards, class_of(shards, &mesh), place_of(shards, microbatch));
}

/* NULL if the shard is not covered. */
static sc_outline *create_outline(const sc_shards *shards, const sc_shard_facts *facts, int modules)
{
    sc_layout layout = facts->plain;
    layout.variant = facts->variants->variant;
    layout.variant.recompute_modules = modules;
    const sc_shard_cost *cost = sc_layout_cost(shards->costs, &layout);
    if (cost->coverage != SC_COVERED)
        return NULL;
    sc_outline o = sc_outline_of(shards->costs, cost, cost);
    for (int i = 1; i < facts->n_variants; i++) {
        const bool is_rival = sc_variant_is_rival(&facts->variants[i], facts->variants, modules);
        if (!is_rival && !sc_variant_has_leanest_layers(facts->variants, facts->n_variants, i))
            continue;
        layout.variant = facts->variants[i].variant;
        layout.variant.recompute_modules = modules;
        const sc_shard_cost *other = sc_layout_cost(shards->costs, &layout);
        if (other->coverage != SC_COVERED)
            continue;
        sc_outline_slim(&o, sc_outline_of(shards->costs, cost, other));
        if (is_rival)
            sc_outline_hasten(&o, sc_outline_of(shards->costs, other, other));
    }
    return sc_copy(&o, 1, sizeof o);
}

static const sc_outline *exact_outline(sc_shards *shards, sc_shard_class *own, int place, int set)
{
    shard *s = shard_at(own, place);
    if (!s->sets[set].exact)
        s->sets[set].exact =
            create_outline(shards, facts_at(shards, own, place), shards->module_sets[set]);
    s->timed = s->timed ? s->timed : s->sets[set].exact;
    return s->sets[set].exact;
}

/* Of a huge microbatch; NULL if there is no datasheet, or it cannot be priced. */
static const sc_outline *huge_outline(sc_shards *shards, sc_shard_class *own, int set)
{
    const sc_cost_sources *sources = &shards->costs->sources;
    return sources->hardware && sources->model
               ? exact_outline(shards, own, place_of(shards, sc_shards_huge_microbatch(shards)),
                               set)
               : NULL;
}

static const sc_outline *rough_outline(sc_shards *shards, sc_shard_class *own, int place, int set)
{
    sc_outline **rough = &shard_at(own, place)->sets[set].rough;
    if (*rough || own->is_measured) /* A measurement may beat the datasheet. */
        return *rough;
    const sc_outline *huge = huge_outline(shards, own, set);
    const double share = (double)shards->sizes.values[place] / sc_shards_huge_microbatch(shards);
    if (huge) {
        const sc_outline scaled = sc_outline_scaled(huge, SC_HUGE_MARGIN * SC_MIN(share, 1));
        *rough = sc_copy(&scaled, 1, sizeof scaled);
    }
    return *rough;
}

static void slow_experts(const sc_shards *shards, sc_mesh mesh, int size, sc_outline *rough)
{
    const int huge = sc_shards_huge_microbatch(shards);
    sc_op_times more, large;
    if (size >= huge ||
        !sc_cost_expert_kernels(shards->costs, (sc_shard){size, mesh.tp, mesh.cp, mesh.ep},
                                mesh.etp, &more) ||
        !sc_cost_expert_kernels(shards->costs, (sc_shard){huge, mesh.tp, mesh.cp, mesh.ep},
                                mesh.etp, &large))
        return;
    for (sc_pass pass = SC_FORWARD; pass < SC_UPDATE; pass++)
        more.of[pass] -= large.of[pass] * size / huge;
    sc_outline_slow_experts(rough, more, mesh.ep > 1);
}

const sc_outline *sc_shard_outline(sc_shards *shards, const sc_layout *layout,
                                   sc_outline_grade *grade)
{
    sc_shard_class *own = class_of(shards, &layout->mesh);
    const int place = place_of(shards, layout->microbatch),
              set = module_set_of(shards, layout->variant.recompute_modules);
    shard *s = shard_at(own, place);
    outlines *known = &s->sets[set];
    if (*grade != SC_OUTLINE_ROUGH && known->exact) {
        *grade = SC_OUTLINE_EXACT;
        return known->exact;
    }
    if (*grade == SC_OUTLINE_EXACT)
        return exact_outline(shards, own, place, set);
    const sc_outline *rough = known->rough ? known->rough : rough_outline(shards, own, place, set);
    if (*grade == SC_OUTLINE_ROUGH || !rough)
        return rough;
    if (s->timed && !known->is_retimed) { /* Which modules are recomputed changes no pass. */
        free(known->at_hand);
        known->at_hand = sc_copy(rough, 1, sizeof *rough);
        known->is_retimed = true;
        sc_outline_retime(known->at_hand, s->timed);
    }
    if (!known->at_hand && rough->has_experts && shards->costs->expert_layer >= 0) {
        known->at_hand = sc_copy(rough, 1, sizeof *rough);
        slow_experts(shards, own->mesh, layout->microbatch, known->at_hand);
    }
    return known->at_hand ? known->at_hand : rough;
}
