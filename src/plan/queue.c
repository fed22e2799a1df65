#include "plan/queue.h"

#include "sim/margins.h"
#include "sim/replay.h"

#include <math.h>

/* In strict order no plan would be found until the end, and every bound would be worked out in
 * full. With a bar most stop early, so a candidate that may beat the bar by this much goes first,
 * unless its step is dear. */
#define DIVE_GAIN 1.08
/* It must also be near the lowest bound, though less so the more meshes have been listed and
 * the more layouts the cutter has seen. */
#define FIRST_REACH 1.1
#define REACH_PER_MESH 0.005
#define REACH_PER_CUT 0.001
/* Where bounds are loose, dives replay much and gain little. So replays are rationed. */
enum { FIRST_REPLAYS = 30, MESHES_PER_REPLAY = 8, CUTS_PER_REPLAY = 30 };
enum { MOST_IN_ORDER = 1 << 17 }; /* about 25 MB, for a search and all its helpers */

sc_queue sc_queue_create(sc_searcher *searcher)
{
    return (sc_queue){.searcher = searcher,
                      .is_barred = sc_searcher_bar_s(searcher) < INFINITY,
                      .in_order.size = sizeof(sc_candidate),
                      .dives.size = sizeof(sc_candidate),
                      .overflow.size = sizeof(sc_candidate),
                      .unfinished.size = sizeof(sc_candidate)};
}

void sc_queue_free(sc_queue *q)
{
    sc_heap_free(&q->unfinished);
    sc_heap_free(&q->overflow);
    sc_heap_free(&q->dives);
    sc_heap_free(&q->in_order);
}

double sc_queue_bar_s(const sc_queue *q, sc_mesh mesh)
{
    return sc_searcher_mesh_bar_s(q->searcher, mesh) * SC_TIE;
}

bool sc_queue_is_out(const sc_queue *q, const sc_candidate *c)
{
    return c->bound_s == INFINITY || c->bound_s > sc_queue_bar_s(q, c->layout.mesh);
}

/* For the first bar, all but the replay is worth it. */
static bool is_dear(const sc_queue *q, const sc_candidate *c)
{
    const sc_next_step first = sc_searcher_bar_s(q->searcher) < INFINITY ? SC_TO_RELAX : SC_TO_CUT;
    if (c->next < first || c->layout.chunks == 0)
        return false;
    /* With one chunk, the cuts are searched anew for each K of block:K. */
    const int searches = c->layout.chunks == 1 && c->layout.recompute.kind == SC_RECOMPUTE_BLOCK
                             ? q->searcher->space.facts.n_cutpoints / c->layout.mesh.pp
                             : 1;
    return searches * sc_replay_effort(sc_layout_pipeline(&c->layout)) >= SC_DEAR_STEP;
}

static bool is_worth_a_dive(const sc_queue *q, const sc_candidate *c)
{
    if (q->replays > FIRST_REPLAYS + q->meshes / MESHES_PER_REPLAY + q->cuts / CUTS_PER_REPLAY &&
        q->searcher->ranking.n_plans > 0)
        return false;
    return c->next > SC_TO_SHARD && c->bound_s * DIVE_GAIN < sc_queue_bar_s(q, c->layout.mesh) &&
           c->bound_s <= q->frontier_s *
                             (FIRST_REACH + q->meshes * REACH_PER_MESH + q->cuts * REACH_PER_CUT) &&
           !is_dear(q, c);
}

/* Those without a bound go depth first, so that the queue stays short. */
void sc_queue_push(sc_queue *q, const sc_candidate *c)
{
    sc_heap *heap = is_worth_a_dive(q, c) ? &q->dives : &q->in_order;
    if (heap->count >= MOST_IN_ORDER / (1 + q->searcher->others))
        heap = &q->overflow;
    if (!sc_queue_is_out(q, c))
        sc_heap_push(heap, c->bound_s > 0 && heap != &q->overflow ? c->bound_s : -heap->count, c);
}

void sc_queue_push_unfinished(sc_queue *q, sc_candidate c, double step_s)
{
    c.next = SC_TO_FINISH;
    if (!sc_queue_is_out(q, &c))
        sc_heap_push(&q->unfinished, step_s, &c);
}

int sc_queue_length(const sc_queue *q)
{
    return q->in_order.count + q->dives.count + q->overflow.count + q->unfinished.count;
}

bool sc_queue_tries_all(const sc_queue *q)
{
    /* A block that recomputes sends less to the host, which may gain more than it costs. */
    return q->searcher->exhaustive || q->searcher->query->variants ||
           q->searcher->space.facts.job.offload & SC_OFFLOAD_ACTIVATIONS;
}

bool sc_queue_pop(sc_queue *q, sc_candidate *c)
{
    while (q->dives.count > 0) {
        sc_heap_pop(&q->dives, c);
        if (is_worth_a_dive(q, c)) {
            q->replays += c->next == SC_TO_PROVE || c->next == SC_TO_CUT;
            return true;
        }
        sc_queue_push(q, c);
    }
    while (q->overflow.count > 0) {
        sc_heap_pop(&q->overflow, c);
        if (!sc_queue_is_out(q, c))
            return true;
    }
    while (q->in_order.count > 0 &&
           sc_heap_lowest(&q->in_order) <= sc_searcher_bar_s(q->searcher) * SC_TIE) {
        sc_heap_pop(&q->in_order, c);
        q->frontier_s = c->bound_s;
        if (!sc_queue_is_out(q, c))
            return true;
    }
    sc_heap_free(&q->in_order);
    while (q->unfinished.count > 0 && !q->holds_unfinished) {
        sc_heap_pop(&q->unfinished, c);
        if (!sc_queue_is_out(q, c))
            return true;
    }
    return false;
}
