/* A candidate is a set of layouts with a lower bound on their steps. The one with the lowest bound
 * takes its next step, which either raises the bound at a higher price, or splits the set. The
 * search ends when the lowest bound is too slow for the ranking. So only a handful of layouts are
 * ever simulated, and most shards are never priced. */
#include "plan/candidates.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "plan/refine.h"
#include "plan/sizes.h"
#include "plan/survey.h"
#include "plan/team.h"
#include "plan/weights.h"
#include "sim/margins.h"

#include <math.h>

/* A shard this near the lowest bound is priced now, and not queued again. */
#define LOOK_AHEAD 1.1

static void list_shapes(sc_queue *q, const sc_candidate *group)
{
    for (sc_layout l = group->layout; sc_space_next_shape(&q->searcher->space, &l);) {
        if (!(q->searcher->space.alike[group->layout.schedule] & SC_BIT(l.schedule)))
            continue;
        sc_candidate c = {.layout = l,
                          .bound_s = group->bound_s,
                          .next = SC_TO_OUTLINE,
                          .down_to = group->down_to,
                          .savings = group->savings};
        if (sc_candidate_make_legal(q, &c)) {
            sc_refine_by_outline(q, &c);
            sc_queue_push(q, &c);
        } else if (sc_pipeline_is_valid(sc_layout_pipeline(&l)) &&
                   sc_layout_stages(&l) <= q->searcher->space.facts.n_cutpoints) {
            sc_refine_offer_savings(q, &c, c.bound_s,
                                    SC_OFFER_RECOMPUTATIONS); /* A rule may ask for one. */
        }
    }
}

static void list_shard_sizes(sc_queue *q, sc_candidate group)
{
    const int down_to = group.down_to;
    group.down_to = 0;
    group.was_simulated = false;
    group.next = SC_TO_OUTLINE;
    do {
        sc_candidate c = group;
        q->searcher->ranking.candidates += c.layout.chunks && c.layout.mesh.shard_size;
        sc_refine_by_outline(q, &c);
        sc_queue_push(q, &c);
    } while ((group.layout.mesh.shard_size = sc_mesh_smaller_shard_size(group.layout.mesh)) >=
             down_to);
}

static void list_mesh(sc_queue *q, const sc_candidate *c)
{
    q->meshes++;
    q->searcher->ranking.meshes++;
    sc_sizes_list(q, *c);
}

static void place_mesh(sc_queue *q, const sc_candidate *c)
{
    sc_searcher *s = q->searcher;
    const int gpus = sc_mesh_gpus(c->layout.mesh);
    const sc_weights weights = sc_weights_of(s, c->layout.mesh, gpus, gpus, c->bound_s);
    int count;
    sc_placement *placements = sc_space_placements(&s->space, c->layout.mesh, &count);
    for (int i = 0; i < count; i++) {
        sc_candidate placed = {.layout = c->layout, .next = SC_TO_SHARD};
        placed.layout.placement = placements[i];
        placed.bound_s = sc_larger(c->bound_s, sc_weights_placed_s(s, &weights, &placed.layout));
        sc_queue_push(q, &placed);
    }
    free(placements);
}

/* On one kind of GPU a mesh has one placement. Under a bar it is listed at once, while the outlines
 * of its shards are still in the processor's cache. */
static void push_mesh(sc_queue *q, sc_mesh mesh, double bound_s)
{
    sc_searcher *s = q->searcher;
    const bool is_mixed = s->query->problem->n_kinds > 0;
    const sc_candidate c = {.layout = {.mesh = mesh, .loss = s->space.loss},
                            .bound_s = bound_s,
                            .next = is_mixed ? SC_TO_PLACE : SC_TO_SHARD};
    if (bound_s == INFINITY && s->counting)
        sc_survey_mesh(s, mesh);
    if (q->is_barred && !is_mixed && !sc_queue_is_out(q, &c))
        list_mesh(q, &c);
    else
        sc_queue_push(q, &c);
}

/* Their shard is priced only once what is known of it puts them first. */
static void weigh_meshes(sc_queue *q, sc_candidate c)
{
    sc_searcher *s = q->searcher;
    const double bar_s = sc_searcher_bar_s(s) * SC_TIE,
                 frontier_s =
                     q->is_barred
                         ? bar_s
                         : sc_larger(c.bound_s,
                                     SC_MIN(LOOK_AHEAD * sc_heap_lowest(&q->in_order), bar_s));
    const sc_weights weights = sc_weights_of(s, *c.meshes, sc_mesh_gpus(*c.meshes),
                                             sc_mesh_gpus(c.meshes[c.n_meshes - 1]), frontier_s);
    double least_s = INFINITY;
    for (int i = 0; i < c.n_meshes; i++)
        least_s = sc_smaller(least_s, sc_weights_mesh_s(s, &weights, c.meshes[i]));
    if (least_s > frontier_s && least_s < INFINITY) {
        c.bound_s = least_s;
        sc_queue_push(q, &c);
        return;
    }
    for (int i = c.n_meshes; i-- > 0;)
        push_mesh(q, c.meshes[i], sc_weights_mesh_s(s, &weights, c.meshes[i]));
}

static void take_step(sc_queue *q, sc_candidate c)
{
    switch (c.next) {
    case SC_TO_WEIGH:
        weigh_meshes(q, c);
        return;
    case SC_TO_PLACE:
        place_mesh(q, &c);
        return;
    case SC_TO_SHARD:
        list_mesh(q, &c);
        return;
    case SC_TO_SHAPE:
        list_shapes(q, &c);
        return;
    case SC_TO_SIZE:
        list_shard_sizes(q, c);
        return;
    case SC_TO_SKETCH:
    case SC_TO_OUTLINE:
        sc_refine_by_outline(q, &c);
        break;
    case SC_TO_RELAX:
    case SC_TO_PROVE:
        sc_refine_relaxed(q, &c);
        break;
    case SC_TO_BOUND:
    case SC_TO_CUT:
    case SC_TO_FINISH:
        sc_refine_by_cutter(q, &c);
    }
    sc_queue_push(q, &c);
}

static int compare_splits(const sc_mesh *a, const sc_mesh *b)
{
    return a->tp != b->tp   ? a->tp - b->tp
           : a->cp != b->cp ? a->cp - b->cp
           : a->ep != b->ep ? a->ep - b->ep
                            : a->etp - b->etp;
}

static int by_splits_and_gpus(const void *left, const void *right)
{
    const sc_mesh *a = left, *b = right;
    const int order = compare_splits(a, b), more = sc_mesh_gpus(*a) - sc_mesh_gpus(*b);
    return order ? order : more ? more : a->pp - b->pp;
}

void sc_candidates_search(sc_searcher *s, sc_mesh *meshes, int count)
{
    sc_queue q = sc_queue_create(s);
    qsort(meshes, (size_t)count, sizeof *meshes, by_splits_and_gpus);
    for (int first = 0, end = 0; first < count && s->space.n_recomputations > 0; first = end) {
        while (end < count && compare_splits(&meshes[first], &meshes[end]) == 0)
            end++;
        sc_queue_push(&q, &(sc_candidate){.meshes = meshes + first, .n_meshes = end - first});
    }
    for (sc_candidate c;
         !sc_searcher_gives_up(s) && !sc_searcher_is_long(s) && sc_queue_pop(&q, &c);)
        take_step(&q, c);
    if (sc_searcher_is_long(s))
        sc_team_finish(&q, take_step);
    sc_queue_free(&q);
}
