#include "plan/space.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "base/limits.h"
#include "framework/settings.h"
#include "plan/placements.h"

/* A model that is deeper than any published one gets only so many chunks. Flags reach beyond. */
enum { DEEP_MODEL = 140, MOST_CHUNKS_IF_DEEP = 16 };

void sc_choices_free(sc_choices *c)
{
    sc_ints *lists[] = {&c->dp,         &c->tp,     &c->pp,   &c->cp,       &c->ep,
                        &c->microbatch, &c->chunks, &c->zero, &c->schedule, &c->split};
    for (int i = 0; i < SC_COUNT(lists); i++)
        free(lists[i]->values);
    free(c->recompute);
    *c = (sc_choices){0};
}

static void add(sc_ints *list, int value)
{
    SC_APPEND(list->values, list->count, value);
}

/* A copy of what was asked, else the divisors of `whole`. */
static sc_ints asked_or_divisors(const sc_ints *asked, int whole)
{
    sc_ints list = {0};
    for (int i = 0; i < asked->count; i++)
        add(&list, asked->values[i]);
    for (int d = 1; asked->count == 0 && d <= whole / d; d++)
        if (whole % d == 0) {
            add(&list, d);
            add(&list, whole / d);
        }
    sc_ints_sort_unique(&list);
    return list;
}

static sc_ints asked_or_bits(const sc_ints *asked, unsigned bits, int count)
{
    sc_ints list = asked_or_divisors(asked, 0);
    for (int i = 0; asked->count == 0 && i < count; i++)
        if (bits & SC_BIT(i))
            add(&list, i);
    return list;
}

static void keep_up_to(sc_ints *list, int most)
{
    while (list->count > 1 && list->values[list->count - 1] > most)
        list->count--;
}

/* What tp must divide: the heads, or in a model without any, a node. */
static int heads_of(const sc_problem *problem)
{
    const sc_model *model = problem->costs->sources.model;
    for (const sc_layer *layer = model->layers; layer < model->layers + model->n_layers; layer++)
        for (int i = 0; i < layer->n_parts; i++)
            if (layer->parts[i].heads > 0)
                return layer->parts[i].heads;
    return problem->cluster.gpus_per_node;
}

/* With a datasheet, every shard that can be priced; and always those that were measured. */
static void choose_shards(sc_space *space)
{
    const sc_problem *problem = space->problem;
    const sc_choices *asked = space->asked;
    const sc_job *job = &space->facts.job;
    const sc_framework *can = sc_framework_of(job);
    bool estimates = false;
    for (int kind = 0; kind < sc_problem_kinds(problem); kind++)
        estimates |= sc_problem_costs(problem, kind)->sources.hardware && space->facts.model;

    sc_choices *v = &space->values;
    v->tp = asked_or_divisors(&asked->tp, estimates && can->tp ? heads_of(problem) : 1);
    /* A rank of cp takes two pieces of a sequence, for balance. */
    v->cp = asked_or_divisors(&asked->cp,
                              estimates && can->cp && job->seq_len % 2 == 0 ? job->seq_len / 2 : 1);
    v->ep =
        asked_or_divisors(&asked->ep, estimates && can->ep ? SC_MAX(space->facts.experts, 1) : 1);
    v->microbatch = asked_or_divisors(&asked->microbatch, space->facts.global_batch);
    keep_up_to(&v->tp, SC_MAX_SHARDS);
    keep_up_to(&v->cp, SC_MAX_SHARDS);
    keep_up_to(&v->microbatch, SC_MAX_MICROBATCH);

    sc_ints *lists[] = {&v->microbatch, &v->tp, &v->cp, &v->ep};
    const sc_ints *fixed[] = {&asked->microbatch, &asked->tp, &asked->cp, &asked->ep};
    int largest = 0; /* Between measured sizes the rest are interpolated. */
    for (int kind = 0; kind < sc_problem_kinds(problem); kind++) {
        const sc_costs *costs = sc_problem_costs(problem, kind);
        for (const sc_shard *s = costs->profiled; s < costs->profiled + costs->n_profiled; s++) {
            const int values[] = {s->microbatch, s->tp, s->cp, s->ep};
            for (int d = 0; d < SC_COUNT(lists); d++)
                if (fixed[d]->count == 0)
                    add(lists[d], values[d]);
            largest = SC_MAX(largest, s->microbatch);
        }
    }
    for (int d = 0; d < SC_COUNT(lists); d++)
        sc_ints_sort_unique(lists[d]);
    if (!estimates && asked->microbatch.count == 0)
        keep_up_to(&v->microbatch, largest);
}

static bool can_search(const sc_space *space, sc_setting_id id)
{
    const sc_cost_sources *sources = &space->problem->costs->sources;
    return sources->hardware && sources->model &&
           (!sources->job.framework || space->facts.framework->settings[id].spellings[0]);
}

/* Three steps: what is cheap to run again for the bytes that it frees; the dense MLPs too; and the
 * experts too, whose own module covers their activation and the shared ones. */
static void add_module_sets(const sc_space *space, sc_ints *sets)
{
    const sc_model *model = space->facts.model;
    const sc_part *attention = sc_model_find_part(model, SC_PART_ATTENTION),
                  *experts = sc_model_find_part(model, SC_PART_EXPERTS);
    const int cheap = SC_MODULE_LAYERNORM |
                      (space->facts.job.attention == SC_STANDARD ? SC_MODULE_CORE_ATTN : 0) |
                      (attention && attention->kv_rank ? SC_MODULE_MLA_UP_PROJ : 0),
              mlp = sc_model_find_part(model, SC_PART_MLP) ? SC_MODULE_MLP : 0,
              activation = experts ? SC_MODULE_MOE_ACT : 0,
              shared = experts && experts->shared_width ? SC_MODULE_SHARED_EXPERTS : 0;
    add(sets, cheap | activation);
    if (mlp | shared)
        add(sets, cheap | activation | mlp | shared);
    if (experts)
        add(sets, cheap | mlp | SC_MODULE_MOE);
}

static void add_recomputation(sc_space *space, sc_recompute recompute, const sc_ints *sets)
{
    space->has_full |= recompute.kind == SC_RECOMPUTE_FULL;
    const bool selects = recompute.kind == SC_RECOMPUTE_SELECTIVE;
    for (int i = 0; i < (selects ? sets->count : 1); i++)
        SC_APPEND(space->recomputations, space->n_recomputations,
                  (sc_recomputation){recompute, selects ? sets->values[i] : 0});
}

static void choose_recomputation(sc_space *space)
{
    const sc_job *job = &space->facts.job;
    const sc_framework *can = space->facts.framework;
    const sc_choices *asked = space->asked;
    sc_ints sets = {0};
    /* Fused attention keeps nothing that the plain kind could drop. */
    if (job->recompute_modules || asked->n_recompute ||
        (space->facts.model && (job->attention == SC_STANDARD || can->traits.reruns_between_gemms)))
        add(&sets, job->recompute_modules);
    if (!job->recompute_modules && can_search(space, SC_SETTING_recompute_modules))
        add_module_sets(space, &sets);
    const unsigned kinds =
        job->recompute_modules ? SC_BIT(SC_RECOMPUTE_SELECTIVE) : can->recompute_kinds;
    for (sc_recompute_kind kind = 0; kind <= SC_RECOMPUTE_BLOCK; kind++) {
        for (int i = 0; i < asked->n_recompute; i++)
            if (asked->recompute[i].kind == kind)
                add_recomputation(space, asked->recompute[i], &sets);
        if (asked->n_recompute == 0 && kinds & SC_BIT(kind))
            add_recomputation(space, (sc_recompute){.kind = kind}, &sets);
    }
    free(sets.values);
}

static void choose_loss(sc_space *space)
{
    const sc_job *job = &space->facts.job;
    const sc_part *head =
        space->facts.model ? sc_model_find_part(space->facts.model, SC_PART_HEAD) : NULL;
    const unsigned both = SC_BIT(SC_LOSS_FULL) | SC_BIT(SC_LOSS_CHUNKED);
    space->may_chunk = !job->loss && head && !head->labels &&
                       (sc_framework_offers(job, SC_SETTING_loss) & both) == both;
    space->loss = space->may_chunk ? SC_LOSS_FULL : sc_job_resolved(job).loss;
}

sc_space sc_space_create(const sc_problem *problem, const sc_choices *asked, int global_batch)
{
    const sc_cost_sources *sources = &problem->costs->sources;
    const sc_framework *can = sc_framework_of(&sources->job);
    sc_space space = {.problem = problem,
                      .asked = asked,
                      .facts = sc_rule_facts_of(sources->model, &sources->job,
                                                problem->costs->n_cutpoints, global_batch)};
    sc_choices *v = &space.values;
    space.facts.waived = problem->waived_rule;
    choose_shards(&space);
    choose_loss(&space);
    const bool splits_experts =
        space.facts.experts && !sources->job.etp && can_search(&space, SC_SETTING_etp);
    space.etp =
        asked_or_divisors(&(sc_ints){0}, splits_experts ? problem->cluster.gpus_per_node : 0);
    if (!splits_experts)
        add(&space.etp, SC_MAX(sources->job.etp, 1));
    v->dp = asked_or_divisors(&asked->dp, global_batch);
    v->zero = asked_or_bits(&asked->zero, can->zero_stages, 4);

    unsigned schedules = SC_BIT(sc_framework_usual_schedule(&sources->job));
    for (sc_schedule_kind kind = 0; kind < SC_N_SCHEDULES; kind++)
        if (!sc_schedule_traits_of(kind).on_request)
            schedules |= can->schedules & SC_BIT(kind);
    v->schedule = asked_or_bits(&asked->schedule, schedules, SC_N_SCHEDULES);
    for (int i = 0; i < v->schedule.count; i++)
        for (unsigned left = sc_schedules_like((sc_schedule_kind)v->schedule.values[i]); left;
             left &= left - 1)
            space.alike[__builtin_ctz(left)] |= SC_BIT(v->schedule.values[i]);

    choose_recomputation(&space);
    return space;
}

void sc_space_free(sc_space *space)
{
    sc_choices_free(&space->values);
    free(space->recomputations);
    free(space->etp.values);
}

static int fewest_gpus_first(const void *left, const void *right)
{
    const sc_mesh *a = left, *b = right;
    const int more = sc_mesh_gpus(*a) - sc_mesh_gpus(*b);
    return more             ? more
           : a->pp != b->pp ? a->pp - b->pp
           : a->tp != b->tp ? a->tp - b->tp
           : a->cp != b->cp ? a->cp - b->cp
           : a->ep != b->ep ? a->ep - b->ep
                            : a->etp - b->etp;
}

typedef struct {
    sc_mesh *meshes;
    int count, min_gpus, max_gpus;
    sc_mesh_filter *filter;
    void *context;
} mesh_list;

static void add_pipelines(const sc_space *space, sc_mesh mesh, mesh_list *list)
{
    const sc_choices *asked = space->asked;
    const int64_t stage = sc_mul(sc_mul(mesh.dp, mesh.tp), mesh.cp);
    /* One that was asked for is listed, so that a refusal can name the rule. */
    if (stage % ((int64_t)mesh.ep * mesh.etp) != 0 &&
        !(mesh.etp == space->etp.values[0] && (asked->ep.count || space->facts.job.etp)))
        return;
    const int64_t deepest =
        asked->pp.count ? asked->pp.values[asked->pp.count - 1] : space->facts.n_cutpoints;
    for (int64_t pp = SC_MAX(sc_ceil_div(list->min_gpus, stage), 1);
         pp <= SC_MIN(list->max_gpus / stage, deepest); pp++) {
        mesh.pp = (int)pp;
        if ((!asked->pp.count || sc_ints_has(&asked->pp, mesh.pp)) &&
            asked->split.count % pp == 0 && (!list->filter || list->filter(list->context, mesh)))
            SC_APPEND(list->meshes, list->count, mesh);
    }
}

static void add_shard(const sc_space *space, sc_mesh mesh, mesh_list *list)
{
    const sc_ints *dp = &space->values.dp;
    const bool was_asked = space->asked->ep.count || space->facts.job.etp;
    if ((int64_t)mesh.ep * mesh.etp > list->max_gpus && !was_asked)
        return;
    if (list->filter && !list->filter(list->context, mesh))
        return;
    for (int d = 0; d < dp->count; d++) {
        mesh.dp = dp->values[d];
        if (sc_mul(mesh.dp, (int64_t)mesh.tp * mesh.cp) <= list->max_gpus)
            add_pipelines(space, mesh, list);
    }
}

sc_mesh *sc_space_meshes(const sc_space *space, int min_gpus, int max_gpus, sc_mesh_filter *keeps,
                         void *context, int *count)
{
    const sc_choices *v = &space->values;
    mesh_list list = {sc_alloc_growing(0, sizeof(sc_mesh)), 0, min_gpus, max_gpus, keeps, context};
    for (const int *tp = v->tp.values; tp < v->tp.values + v->tp.count; tp++)
        for (const int *cp = v->cp.values; cp < v->cp.values + v->cp.count && *tp * *cp <= max_gpus;
             cp++)
            for (const int *ep = v->ep.values; ep < v->ep.values + v->ep.count; ep++)
                for (int i = 0; i < space->etp.count; i++)
                    add_shard(space, (sc_mesh){0, *tp, 0, *cp, *ep, 0, space->etp.values[i]},
                              &list);
    if (min_gpus < max_gpus)
        qsort(list.meshes, (size_t)list.count, sizeof(sc_mesh), fewest_gpus_first);
    *count = list.count;
    return list.meshes;
}

sc_placement *sc_space_placements(const sc_space *space, sc_mesh mesh, int *count)
{
    const sc_placement *asked = &space->asked->placement;
    if (sc_placement_spans(asked) == 0)
        return sc_placements_of(space->problem, mesh, count);
    *count = 1;
    for (const sc_kind_span *span = asked->spans; span < asked->spans + SC_MAX_KINDS; span++)
        if ((int64_t)span->ranks * (sc_mesh_gpus(mesh) / mesh.pp) >
            space->problem->kinds[span->kind].gpus)
            *count = 0;
    return sc_copy(asked, 1, sizeof *asked);
}

/* The first of the sorted list that is above `value`; -1 if there is none. */
static int next_in(const sc_ints *list, int value)
{
    for (int i = 0; i < list->count; i++)
        if (list->values[i] > value)
            return list->values[i];
    return -1;
}

static bool has_nothing_to_shard(const sc_space *space, sc_mesh mesh)
{
    return mesh.dp * mesh.cp == 1 && !space->asked->zero.count && mesh.shard_size != 1 &&
           !space->facts.job.offload && !space->facts.framework->zero_alone &&
           (!space->facts.experts || (mesh.tp == 1 && mesh.ep == 1));
}

int sc_space_smaller_shard_size(const sc_space *space, const sc_layout *layout)
{
    return layout->zero > 0 && !space->facts.job.shard_size &&
                   space->facts.framework->hsdp_stages & SC_BIT(layout->zero)
               ? sc_mesh_smaller_shard_size(layout->mesh)
               : 0;
}

bool sc_space_next_sharding(const sc_space *space, sc_layout *layout)
{
    layout->mesh.shard_size = sc_space_smaller_shard_size(space, layout);
    return layout->mesh.shard_size || sc_space_next_zero(space, layout);
}

bool sc_space_next_zero(const sc_space *space, sc_layout *layout)
{
    layout->mesh.shard_size = space->facts.job.shard_size;
    const sc_ints *stages = &space->values.zero;
    int next = has_nothing_to_shard(space, layout->mesh) ? 0 : stages->count - 1;
    while (next >= 0 && layout->zero >= 0 && stages->values[next] >= layout->zero)
        next--;
    layout->zero = next >= 0 ? stages->values[next] : -1;
    return next >= 0;
}

bool sc_space_has_groups(const sc_space *space, const sc_layout *layout)
{
    const sc_mesh m = layout->mesh;
    const int shards = m.shard_size ? m.shard_size : m.dp * m.cp;
    return m.pp <= space->facts.n_cutpoints && m.dp * m.cp % shards == 0 &&
           (int64_t)shards * m.tp % ((int64_t)m.ep * m.etp) == 0;
}

sc_ints sc_space_sizes(const sc_space *space, int dp)
{
    const sc_ints *all = &space->values.microbatch;
    const int batch = space->facts.global_batch;
    sc_ints sizes = {sc_alloc(all->count, sizeof(int)), 0};
    for (int i = 0; i < all->count && batch % dp == 0 && all->values[i] <= batch / dp; i++)
        if (batch / dp % all->values[i] == 0)
            sizes.values[sizes.count++] = all->values[i];
    return sizes;
}

bool sc_space_next_size(const sc_space *space, sc_layout *layout)
{
    layout->microbatch = next_in(&space->values.microbatch, layout->microbatch);
    layout->microbatches = space->facts.global_batch / layout->mesh.dp / layout->microbatch;
    return layout->microbatch > 0;
}

bool sc_space_keeps_batch(const sc_space *space, const sc_layout *layout)
{
    return (int64_t)layout->mesh.dp * layout->microbatch * layout->microbatches ==
           space->facts.global_batch;
}

static int next_chunks(const sc_space *space, const sc_layout *layout)
{
    const sc_choices *asked = space->asked;
    const int pp = layout->mesh.pp, next = layout->chunks + 1;
    if (asked->chunks.count)
        return next_in(&asked->chunks, layout->chunks);
    if (asked->split.count)
        return layout->chunks == 0 ? asked->split.count / pp : -1;
    const int n = space->facts.n_cutpoints,
              most = SC_MIN(n / pp, n > DEEP_MODEL ? MOST_CHUNKS_IF_DEEP : n);
    return next <= 2 || (next <= most && sc_schedule_takes_chunks(layout->schedule, next)) ? next
                                                                                           : -1;
}

/* One that was asked for in full is listed, so that a refusal can name the rule. */
static bool is_listed(const sc_space *space, const sc_layout *layout)
{
    const sc_choices *asked = space->asked;
    return (sc_schedule_takes_chunks(layout->schedule, layout->chunks) ||
            (asked->schedule.count && (asked->chunks.count || asked->split.count))) &&
           (!asked->split.count || asked->split.count == (int64_t)layout->mesh.pp * layout->chunks);
}

bool sc_space_has_one_schedule(const sc_space *space, sc_mesh mesh)
{
    return mesh.pp == 1 && !space->asked->schedule.count && !space->asked->chunks.count;
}

bool sc_space_next_shape(const sc_space *space, sc_layout *layout)
{
    const bool tries_one = sc_space_has_one_schedule(space, layout->mesh);
    if (layout->chunks == 0)
        layout->schedule = (sc_schedule_kind)space->values.schedule.values[0];
    do {
        layout->chunks = next_chunks(space, layout);
        if (layout->chunks < 0) {
            const int next = next_in(&space->values.schedule, (int)layout->schedule);
            if (next < 0 || tries_one)
                return false;
            layout->schedule = (sc_schedule_kind)next;
            layout->chunks = 0;
        }
    } while (layout->chunks == 0 || !is_listed(space, layout));
    return true;
}
