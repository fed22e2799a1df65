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
#include "plan/weights.h"

#include <math.h>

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

static void weigh_mesh(sc_queue *q, sc_candidate c)
{
    sc_searcher *s = q->searcher;
    const sc_mesh mesh = c.layout.mesh;
    const double frontier_s =
        sc_larger(c.bound_s, SC_MIN(sc_heap_lowest(&q->in_order), sc_queue_bar_s(q, mesh)));
    const sc_weights weights = sc_weights_of(s, mesh, sc_mesh_gpus(mesh), sc_mesh_gpus(mesh),
                                             SC_MIN(1.15 * frontier_s, sc_queue_bar_s(q, mesh)));
    c.bound_s = sc_larger(c.bound_s, sc_weights_mesh_s(s, &weights, mesh));
    if (c.bound_s == INFINITY && s->counting)
        sc_survey_mesh(s, mesh);
    if (c.bound_s > frontier_s || c.bound_s == INFINITY) {
        sc_queue_push(q, &c);
        return;
    }
    int count;
    sc_placement *placements = sc_space_placements(&s->space, mesh, &count);
    for (int i = 0; i < count; i++) {
        sc_candidate placed = {.layout = c.layout, .next = SC_TO_SHARD};
        placed.layout.placement = placements[i];
        placed.bound_s = sc_larger(c.bound_s, sc_weights_placed_s(s, &weights, &placed.layout));
        sc_queue_push(q, &placed);
    }
    free(placements);
}

static void take_step(sc_queue *q, sc_candidate c)
{
    switch (c.next) {
    case SC_TO_WEIGH:
        weigh_mesh(q, c);
        return;
    case SC_TO_SHARD:
        q->meshes++;
        sc_sizes_list(q, c);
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
        sc_refine_by_cutter(q, &c);
    }
    sc_queue_push(q, &c);
}

static bool gives_up(const sc_searcher *s)
{
    return s->query->most_effort > 0 && sc_ranking_effort(&s->ranking) > s->query->most_effort;
}

void sc_candidates_search(sc_searcher *s, const sc_mesh *meshes, int count)
{
    sc_queue q = sc_queue_create(s);
    for (int i = 0; i < count && s->space.n_recomputations > 0; i++)
        sc_queue_push(&q, &(sc_candidate){.layout = {.mesh = meshes[i], .loss = s->space.loss}});
    for (sc_candidate c; !gives_up(s) && sc_queue_pop(&q, &c);)
        take_step(&q, c);
    sc_queue_free(&q);
}
