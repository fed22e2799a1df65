#include "sim/sieve.h"

#include "base/limits.h"
#include "sim/block.h"
#include "sim/margins.h"

#include <limits.h>
#include <math.h>

enum { MOST_LEVELS = 24 }; /* of a span, that are looked at one by one */

bool sc_sieve_set(sc_sieve *sieve, sc_sim *sim, const sc_layout *layout, const sc_outline *outlines)
{
    double room_bytes = 0, least_bytes = INFINITY, most = 0;
    sc_sim_hold_parameters(sim, layout, outlines->all_parameters);
    sieve->n_spans = sim->n_spans;
    sieve->blocks = outlines->count;
    sieve->counted = outlines->counted;
    sieve->busiest = (int)sc_ceil_div(outlines->count, layout->mesh.pp);
    for (int i = 0; i < sim->n_spans; i++) {
        const sc_kind_state *kind = sim->spans[i];
        const int ranks = kind->topology.mesh.pp;
        const sc_block_state state = sc_block_state_of(sim, kind, layout, &outlines[i], 0);
        sieve->spans[i] = (sc_sieve_span){.kind = (int)(kind - sim->kinds),
                                          .first = kind->first_rank,
                                          .end = kind->first_rank + ranks,
                                          .state = state};
        sieve->blocks = outlines[i].counted == outlines->counted ? sieve->blocks : 0;
        room_bytes += ranks * state.room_bytes;
        least_bytes = sc_smaller(least_bytes, state.all_bytes);
        most += ranks * (double)(int)sc_larger(sc_smaller(state.most, outlines->count), 0);
    }
    if (least_bytes > room_bytes || most < sieve->blocks)
        return false;
    for (int i = 0; i < sim->n_spans && sim->sharding.reduces_layers; i++)
        sieve->spans[i].transfers = sc_sim_price_block(sim, sim->spans[i], outlines->parameters);
    return true;
}

void sc_sieve_widen(sc_sieve *sieve, const sc_sieve *other)
{
    for (int i = 0; i < sieve->n_spans; i++) {
        sc_sieve_span *own = &sieve->spans[i];
        const sc_sieve_span *theirs = &other->spans[i];
        own->state.bytes = sc_smaller(own->state.bytes, theirs->state.bytes);
        own->state.buffer_bytes = sc_smaller(own->state.buffer_bytes, theirs->state.buffer_bytes);
        own->state.most = sc_larger(own->state.most, theirs->state.most);
        own->transfers = sc_transfers_least(own->transfers, theirs->transfers);
    }
}

sc_sieve sc_sieve_without_traffic(const sc_sieve *sieve)
{
    sc_sieve bare = *sieve;
    for (sc_sieve_span *span = bare.spans; span < bare.spans + bare.n_spans; span++) {
        span->transfers = (sc_transfers){0};
        span->state.buffer_bytes = 0;
    }
    return bare;
}

/* A send's time is concave in its size, so each byte takes least in a vast one. */
double sc_sieve_send_s(const sc_sim *sim, const sc_layout *layout, bool has_chunks)
{
    const double bytes = SC_MAX_WORK_BYTES;
    double least_s = layout->mesh.pp > 1 ? INFINITY : 0;
    for (int i = 0; least_s > 0 && (i == 0 || i < sc_placement_spans(&layout->placement)); i++) {
        const sc_kind_state *kind = &sim->kinds[layout->placement.spans[i].kind];
        const double send_s = sc_block_send_s(sim, kind, layout, bytes);
        least_s = sc_smaller(least_s, sc_block_busy_s(sim, kind, send_s, has_chunks) / bytes);
    }
    return least_s;
}

/* A span under one layout. Times are for a whole step. */
typedef struct {
    double block_s, open_s; /* the second: what recomputing a block adds, where that is open */
    double last_s;          /* block_s on the last rank, which reruns no stage */
    double spare_s;         /* for blocks, on a rank that sends only one way */
    double way_s;           /* what a block adds to the waits of each later rank */
    int top;                /* the most blocks that a rank between the ends has time for */
} timed_span;

typedef struct {
    const sc_sieve *sieve;
    const sc_layout *layout;
    const sc_outline *outlines;
    sc_schedule_traits traits;
    double way_s; /* the least of any span */
    timed_span spans[SC_MAX_KINDS];
} sifting;

static int blocks_within(double time_s, double block_s, int blocks)
{
    return (int)sc_larger(sc_smaller(time_s / block_s, blocks), 0);
}

/* Gives how many more blocks than there are the ranks have time for, if none had to wait. */
static int set_times(sifting *t, const sc_sim *sim, const sc_sieve_terms *terms)
{
    const sc_sieve *sieve = t->sieve;
    const double m = t->layout->microbatches;
    const bool has_ends = t->layout->mesh.pp > 1;
    int slack = -sieve->blocks;
    const double send_s = m * terms->send_s * t->outlines->output_bytes;
    double light_s = 0;
    t->way_s = INFINITY;
    for (int i = 0; i < sieve->n_spans; i++) {
        const sc_sieve_span *span = &sieve->spans[i];
        const sc_kind_state *kind = &sim->kinds[span->kind];
        const sc_outline *o = &t->outlines[i];
        const sc_block_passes p = sc_block_add_traffic(
            kind, sc_block_passes_of(kind, t->layout, o, t->traits.reruns_stages), span->transfers);
        timed_span *s = &t->spans[i];
        s->open_s = m * p.open_s;
        s->last_s = m * (p.forward_s + p.backward_s - p.open_s);
        s->block_s = s->last_s + (t->traits.reruns_stages && has_ends ? s->open_s : 0);
        s->spare_s = terms->bar_s * SC_TIE - sc_kind_factor(kind, SC_FACTOR_STEP) - send_s;
        s->way_s = sc_block_in_s(terms->traits, o) + sc_block_back_s(terms->traits, t->layout, o);
        s->top = blocks_within(s->spare_s - send_s, s->block_s, sieve->blocks);
        light_s = m * p.light_s;
        t->way_s = sc_smaller(t->way_s, s->way_s);
        slack += (span->end - span->first) * s->top;
        if (has_ends && i == 0)
            slack += blocks_within(s->spare_s, s->block_s, sieve->blocks) - s->top;
        if (has_ends && i == sieve->n_spans - 1)
            slack += blocks_within(s->spare_s, s->last_s, sieve->blocks) - s->top;
    }
    /* On one kind, the mean rank also has its share of the head and of the light blocks. */
    const double pp = t->layout->mesh.pp, all_s = sieve->blocks * t->spans->last_s + light_s +
                                                  m * t->outlines->head_s + (pp - 2) * send_s;
    return sieve->n_spans == 1 && all_s > pp * t->spans->spare_s ? -1 : slack;
}

/* With one chunk, every block before a rank lies on its way. */
static bool is_too_slow_in_line(const sifting *t)
{
    const int last = t->sieve->n_spans - 1;
    double rate = 1 / t->spans[last].last_s, spare_s = 0;
    for (int i = last; i >= 0; i--) {
        const timed_span *s = &t->spans[i];
        const int ranks = t->sieve->spans[i].end - t->sieve->spans[i].first - (i == last);
        rate = sc_block_raise_rate(rate, ranks, s->block_s, s->way_s);
        spare_s = sc_larger(spare_s, s->spare_s);
    }
    return t->sieve->blocks > rate * spare_s;
}

typedef struct {
    int first, end;
} ranks;

/* The lowest count of microbatches that does not fit, or INT_MAX if `most` do. */
static int first_too_many(double room_bytes, double each_bytes, int most)
{
    return room_bytes < most * each_bytes ? (int)(room_bytes / each_bytes) + 1 : INT_MAX;
}

/* Those with the memory for n blocks, if they recompute for `left_s`. A rank holds a microbatch for
 * itself and for each later rank, or in a V for each earlier one. Deferred weight passes hold one
 * for itself and for each earlier rank. */
static ranks ranks_with_room(const sifting *t, int i, const sc_block_activations *a, int n,
                             double left_s)
{
    const sc_sieve_span *span = &t->sieve->spans[i];
    const sc_block_state *state = &span->state;
    const double room_bytes =
        (state->room_bytes - state->buffer_bytes - a->running_bytes) / n - state->bytes;
    if (room_bytes < 0 || n > state->most)
        return (ranks){span->end, span->first};
    const double open_s = n * t->spans[i].open_s, share = left_s < open_s ? left_s / open_s : 1;
    const int pp = t->layout->mesh.pp,
              most = t->traits.reruns_stages ? 1 : SC_MIN(pp, t->layout->microbatches),
              kept = first_too_many(room_bytes, a->kept_bytes - share * a->dropped_bytes, most);
    ranks r = {span->first, span->end};
    if (t->traits.defers_weights)
        r.end = SC_MIN(r.end, first_too_many(room_bytes, a->deferred_bytes, most) - 1);
    if (t->traits.defers_weights && t->traits.has_chunks)
        r.end = SC_MIN(r.end, kept - 1);
    else
        r.first = SC_MAX(r.first, pp - kept + 1);
    return r;
}

/* How many ranks of a span can take n blocks. A late one lacks the time, since each before it has a
 * block. `a` is NULL where memory is not minded. */
static int ranks_for(const sifting *t, int i, const sc_block_activations *a, int n)
{
    const double left_s = t->spans[i].spare_s - n * t->spans[i].block_s;
    ranks r = a ? ranks_with_room(t, i, a, n, left_s)
                : (ranks){t->sieve->spans[i].first, t->sieve->spans[i].end};
    if (t->way_s * t->layout->mesh.pp > left_s)
        r.end = SC_MIN(r.end, (int)(left_s / t->way_s) + 2 + t->outlines->n_light +
                                  t->traits.reruns_stages);
    if (left_s < t->spans[i].open_s && !t->traits.reruns_stages) /* K is at least 1. */
        r.end = SC_MIN(r.end, t->outlines[i].light_end);
    return SC_MAX(r.end - r.first, 0);
}

/* From the top down, each count of blocks is lost to the ranks that cannot take it. Gives what is
 * left of the slack. */
static int lose_blocks(const sifting *t, int i, const sc_block_activations *a, int slack)
{
    const sc_sieve_span *span = &t->sieve->spans[i];
    const int top = t->spans[i].top, stride = 1 + top / MOST_LEVELS;
    for (int n = top - stride + 1, lost = 1; n > 0 && lost && slack >= 0; n -= stride) {
        lost = span->end - span->first - ranks_for(t, i, a, n);
        slack -= lost * stride;
    }
    return slack;
}

/* Between the light blocks and the last rank, each stage needs a block. */
static bool has_room_for_stages(const sifting *t, int i, const sc_block_activations *a)
{
    const sc_sieve_span *span = &t->sieve->spans[i];
    const int first = SC_MAX(span->first, SC_MAX(t->outlines[i].light_end, 1)),
              end = SC_MIN(span->end, t->layout->mesh.pp - 1),
              n = 1 + (t->traits.defers_weights && t->traits.has_chunks);
    if (first >= end)
        return true;
    const ranks r =
        ranks_with_room(t, i, a, n, sc_larger(t->spans[i].spare_s - n * t->spans[i].block_s, 0));
    return r.first <= first && r.end >= end;
}

static bool is_too_full(const sifting *t, const sc_sim *sim, int slack, bool keeps_activations)
{
    for (int i = 0; i < t->sieve->n_spans; i++) {
        sc_block_activations a =
            sc_block_activations_of(sim, &sim->kinds[t->sieve->spans[i].kind], t->layout,
                                    &t->outlines[i], t->traits.reruns_stages);
        a.kept_bytes = keeps_activations ? a.kept_bytes : 0;
        if ((slack = lose_blocks(t, i, &a, slack)) < 0 || !has_room_for_stages(t, i, &a))
            return true;
    }
    return false;
}

static bool is_too_late(const sifting *t, double bar_s, int slack)
{
    const sc_outline *o = t->outlines;
    if (t->sieve->n_spans == 1 && o->all_s - o->all_weights_s > bar_s) /* one microbatch's trip */
        return true;
    for (int i = 0; i < t->sieve->n_spans; i++)
        slack = lose_blocks(t, i, NULL, slack);
    return slack < 0 || (!t->traits.has_chunks && is_too_slow_in_line(t));
}

/* Whether the outlines count the same blocks as those that it was set by. */
static bool can_sift(const sc_sieve *sieve, const sc_outline *outlines)
{
    for (int i = 0; i < sieve->n_spans; i++)
        if (outlines[i].counted != sieve->counted || outlines[i].forward_s <= 0)
            return false;
    return sieve->blocks > 0;
}

bool sc_sieve_is_too_busy(const sc_sieve *sieve, const sc_sim *sim, const sc_sieve_terms *terms,
                          const sc_layout *layout, const sc_outline *outlines)
{
    if (!can_sift(sieve, outlines))
        return false;
    const double pp = layout->mesh.pp, send_s = terms->send_s * outlines->output_bytes,
                 spare_s = terms->bar_s * SC_TIE / layout->microbatches - send_s;
    int most = 0;
    for (int i = 0; i < sieve->n_spans; i++) {
        const sc_sieve_span *span = &sieve->spans[i];
        const sc_kind_state *kind = &sim->kinds[span->kind];
        const sc_block_passes p = sc_block_add_traffic(
            kind, sc_block_passes_of(kind, layout, &outlines[i], false), span->transfers);
        const double block_s = p.forward_s + p.backward_s - p.open_s;
        if (sieve->n_spans == 1)
            return sieve->busiest * block_s > spare_s ||
                   sieve->blocks * block_s + p.light_s + outlines->head_s + (pp - 2) * send_s >
                       pp * spare_s;
        most += (span->end - span->first) * blocks_within(spare_s, block_s, sieve->blocks);
    }
    return most < sieve->blocks;
}

sc_sifted sc_sieve_test(const sc_sieve *sieve, const sc_sim *sim, const sc_sieve_terms *terms,
                        const sc_layout *layout, const sc_outline *outlines)
{
    if (!can_sift(sieve, outlines))
        return SC_SIEVE_PASSED;
    sifting t = {.sieve = sieve, .layout = layout, .outlines = outlines, .traits = terms->traits};
    const int slack = set_times(&t, sim, terms);
    if (slack < 0 || is_too_late(&t, terms->bar_s, slack))
        return SC_SIEVE_TOO_SLOW;
    if (!is_too_full(&t, sim, slack, true))
        return SC_SIEVE_PASSED;
    return layout->recompute.kind == SC_RECOMPUTE_NONE && is_too_full(&t, sim, slack, false)
               ? SC_SIEVE_FAR_TOO_FULL
               : SC_SIEVE_TOO_FULL;
}
