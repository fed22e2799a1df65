#include "sim/sieve.h"

#include "base/limits.h"
#include "sim/block.h"
#include "sim/margins.h"

#include <math.h>

enum { MOST_LEVELS = 24 }; /* of a span, that are looked at one by one */

bool sc_sieve_set(sc_sieve *sieve, sc_sim *sim, const sc_layout *layout, const sc_outline *outlines)
{
    double room_bytes = 0, least_bytes = INFINITY, most = 0;
    sc_sim_hold_parameters(sim, layout, outlines->all_parameters);
    sieve->n_spans = sim->n_spans;
    sieve->blocks = outlines->count;
    for (int i = 0; i < sim->n_spans; i++) {
        const sc_kind_state *kind = sim->spans[i];
        const int ranks = kind->topology.mesh.pp;
        const sc_block_state state = sc_block_state_of(sim, kind, layout, &outlines[i], 0);
        sieve->spans[i] = (sc_sieve_span){.kind = (int)(kind - sim->kinds),
                                          .first = kind->first_rank,
                                          .end = kind->first_rank + ranks,
                                          .state = state};
        sieve->blocks = outlines[i].count == sieve->blocks ? sieve->blocks : 0;
        room_bytes += ranks * state.room_bytes;
        least_bytes = sc_smaller(least_bytes, state.all_bytes);
        most += ranks * (double)(int)sc_larger(sc_smaller(state.most, outlines->count), 0);
    }
    if (least_bytes > room_bytes || most < sieve->blocks)
        return false;
    for (int i = 0; i < sim->n_spans && sim->sharding.reduces_layers; i++) {
        sc_sim_price_block(sim, sim->spans[i], outlines->parameters);
        sieve->spans[i].gather_s = sim->spans[i]->block_gather_s;
        sieve->spans[i].scatter_s = sim->spans[i]->block_scatter_s;
    }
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
        own->gather_s = sc_smaller(own->gather_s, theirs->gather_s);
        own->scatter_s = sc_smaller(own->scatter_s, theirs->scatter_s);
    }
}

sc_sieve sc_sieve_without_traffic(const sc_sieve *sieve)
{
    sc_sieve bare = *sieve;
    for (sc_sieve_span *span = bare.spans; span < bare.spans + bare.n_spans; span++)
        span->gather_s = span->scatter_s = span->state.buffer_bytes = 0;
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
    bool reruns, may_turn;
    double send_s;  /* one way */
    double light_s; /* of all light blocks */
    double way_s;   /* the least of any span */
    timed_span spans[SC_MAX_KINDS];
} sifting;

static int blocks_within(double time_s, double block_s, int blocks)
{
    return (int)sc_larger(sc_smaller(time_s / block_s, blocks), 0);
}

/* Gives how many more blocks than there are the ranks have time for, if none had to wait. */
static int set_times(const sc_sim *sim, const sc_sieve_terms *terms, sifting *t)
{
    const sc_sieve *sieve = t->sieve;
    const double m = t->layout->microbatches;
    const bool has_ends = t->layout->mesh.pp > 1;
    int slack = -sieve->blocks;
    t->send_s = m * terms->send_s * t->outlines->output_bytes;
    t->way_s = INFINITY;
    for (int i = 0; i < sieve->n_spans; i++) {
        const sc_sieve_span *span = &sieve->spans[i];
        const sc_kind_state *kind = &sim->kinds[span->kind];
        const sc_outline *o = &t->outlines[i];
        const sc_block_passes p =
            sc_block_add_traffic(kind, sc_block_passes_of(kind, t->layout, o, t->reruns),
                                 span->gather_s, span->scatter_s);
        timed_span *s = &t->spans[i];
        s->open_s = m * p.open_s;
        s->last_s = m * (p.forward_s + p.backward_s - p.open_s);
        s->block_s = s->last_s + (t->reruns && has_ends ? s->open_s : 0);
        s->spare_s = terms->bar_s * SC_TIE - sc_kind_factor(kind, SC_FACTOR_STEP) - t->send_s;
        s->way_s = sc_block_in_s(terms->traits, t->may_turn, o) +
                   sc_block_back_s(terms->traits, t->layout, o);
        s->top = blocks_within(s->spare_s - t->send_s, s->block_s, sieve->blocks);
        t->light_s = m * p.light_s;
        t->way_s = sc_smaller(t->way_s, s->way_s);
        slack += (span->end - span->first) * s->top;
        if (has_ends && i == 0)
            slack += blocks_within(s->spare_s, s->block_s, sieve->blocks) - s->top;
        if (has_ends && i == sieve->n_spans - 1)
            slack += blocks_within(s->spare_s, s->last_s, sieve->blocks) - s->top;
    }
    return slack;
}

/* On one kind: the mean rank, with the head and the light blocks; or one microbatch's trip. */
static bool is_too_slow_in_all(const sifting *t, double bar_s)
{
    const sc_outline *o = t->outlines;
    const double pp = t->layout->mesh.pp, all_s = o->count * t->spans->last_s + t->light_s +
                                                  t->layout->microbatches * o->head_s +
                                                  (pp - 2) * t->send_s;
    return all_s > pp * t->spans->spare_s || o->all_s - o->all_weights_s > bar_s;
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

/* The most microbatches that a rank with n blocks can hold, if it recomputes for `left_s`. */
static double most_in_flight(const sifting *t, int i, const sc_block_activations *a, int n,
                             double left_s)
{
    const sc_block_state *state = &t->sieve->spans[i].state;
    const double room_bytes =
        (state->room_bytes - state->buffer_bytes - a->running_bytes) / n - state->bytes;
    if (room_bytes < 0 || n > state->most)
        return 0;
    const double open_s = n * t->spans[i].open_s, share = left_s < open_s ? left_s / open_s : 1,
                 kept_bytes = a->kept_bytes - share * a->dropped_bytes;
    return kept_bytes > 0 ? room_bytes / kept_bytes : INFINITY;
}

/* The ranks of a span that can take n blocks. A late rank lacks the time, since each before it has
 * a block. An early one lacks the memory, since it holds a microbatch for itself and for each later
 * rank; a V is at best the mirror image. `a` is NULL where memory is not minded. */
static int ranks_for(const sifting *t, int i, const sc_block_activations *a, int n)
{
    const int pp = t->layout->mesh.pp, first = t->sieve->spans[i].first;
    const double left_s = t->spans[i].spare_s - n * t->spans[i].block_s;
    int end = t->sieve->spans[i].end;
    if (t->way_s * pp > left_s)
        end = SC_MIN(end, (int)(left_s / t->way_s) + 2 + t->outlines->n_light + t->reruns);
    const double held = a ? most_in_flight(t, i, a, n, left_s) : INFINITY;
    const int in_time = SC_MAX(end - first, 0);
    if (held >= (t->reruns ? 1 : SC_MIN(pp, t->layout->microbatches)))
        return in_time;
    const int late = end - SC_MAX(first, pp - (int)held),
              early = t->may_turn && t->sieve->n_spans > 1 ? SC_MIN((int)held, end) - first : 0;
    return SC_MIN(SC_MAX(late, 0) + SC_MAX(early, 0), in_time);
}

/* From the top down, each count of blocks is lost to the ranks that cannot take it. */
static bool loses_more(const sifting *t, const sc_sim *sim, int slack, bool minds_memory)
{
    for (int i = 0; i < t->sieve->n_spans && slack >= 0; i++) {
        const sc_sieve_span *span = &t->sieve->spans[i];
        const sc_block_activations a = sc_block_activations_of(
            sim, &sim->kinds[span->kind], t->layout, &t->outlines[i], t->reruns);
        const int top = t->spans[i].top, stride = 1 + top / MOST_LEVELS;
        for (int n = top - stride + 1, lost = 1; n > 0 && lost && slack >= 0; n -= stride) {
            lost = span->end - span->first - ranks_for(t, i, minds_memory ? &a : NULL, n);
            slack -= lost * stride;
        }
    }
    return slack < 0;
}

sc_sifted sc_sieve_test(const sc_sieve *sieve, const sc_sim *sim, const sc_sieve_terms *terms,
                        const sc_layout *layout, const sc_outline *outlines)
{
    for (int i = 0; i < sieve->n_spans; i++)
        if (outlines[i].count != sieve->blocks || outlines[i].forward_s <= 0)
            return SC_SIEVE_PASSED;
    sifting t = {.sieve = sieve,
                 .layout = layout,
                 .outlines = outlines,
                 .reruns = terms->traits.reruns_stages,
                 .may_turn = terms->traits.has_chunks && terms->traits.defers_weights};
    const int slack = set_times(sim, terms, &t);
    if (slack < 0 || (sieve->n_spans == 1 && is_too_slow_in_all(&t, terms->bar_s)) ||
        (!terms->traits.has_chunks && is_too_slow_in_line(&t)) ||
        (t.way_s > 0 && loses_more(&t, sim, slack, false)))
        return SC_SIEVE_TOO_SLOW;
    return loses_more(&t, sim, slack, true) ? SC_SIEVE_TOO_FULL : SC_SIEVE_PASSED;
}
