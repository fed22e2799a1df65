/* The least that a block of an outline takes and holds under a layout, as sums.c, timeline.c and
 * memory.c count it, with whatever can only add to it left out. For use inside src/sim. */
#ifndef SC_SIM_BLOCK_H
#define SC_SIM_BLOCK_H
#include "base/arith.h"
#include "sim/outline.h"
#include "sim/state.h"

/* Of one microbatch. */
typedef struct {
    double forward_s, backward_s; /* the second with all that may be recomputed */
    double open_s;                /* the part of that which some blocks may be spared */
    double light_s;               /* of all light blocks */
} sc_block_passes;

/* `reruns` is for a schedule that reruns whole stages, but for the last. */
static inline sc_block_passes sc_block_passes_of(const sc_kind_state *kind, const sc_layout *layout,
                                                 const sc_outline *o, bool reruns)
{
    const sc_recompute_kind recompute = reruns ? SC_RECOMPUTE_BLOCK : layout->recompute.kind;
    const double rerun_s = recompute == SC_RECOMPUTE_NONE        ? 0
                           : recompute == SC_RECOMPUTE_SELECTIVE ? o->selective_s
                                                                 : o->forward_s;
    return (sc_block_passes){
        .forward_s = o->forward_s * (kind->costs->sources.job.method == SC_METHOD_DPO ? 2 : 1),
        .backward_s = o->backward_s + o->weights_s + rerun_s,
        .open_s = recompute == SC_RECOMPUTE_BLOCK ? rerun_s : 0,
        .light_s = o->light_s + (recompute == SC_RECOMPUTE_FULL        ? o->light_forward_s
                                 : recompute == SC_RECOMPUTE_SELECTIVE ? o->light_selective_s
                                                                       : 0)};
}

static inline double sc_block_exposed_s(const sc_kind_state *kind, double transfer_s,
                                        double behind_s)
{
    return transfer_s > 0
               ? sc_links_exposed(sc_kind_links(kind), (sc_price){.s = transfer_s}, behind_s).s
               : 0;
}

/* With ZeRO's traffic in each pass. */
static inline sc_block_passes sc_block_add_traffic(const sc_kind_state *kind, sc_block_passes p,
                                                   sc_transfers t)
{
    p.forward_s += sc_block_exposed_s(kind, t.gather_s, p.forward_s);
    p.backward_s += sc_block_exposed_s(kind, t.gather_s + t.scatter_s, p.backward_s);
    return p;
}

/* What it adds to a later rank's wait for its first input. */
static inline double sc_block_in_s(sc_schedule_traits traits, const sc_outline *o)
{
    return traits.no_flush ? 0 : o->forward_s;
}

/* And to the way back of that rank's last gradient. */
static inline double sc_block_back_s(sc_schedule_traits traits, const sc_layout *layout,
                                     const sc_outline *o)
{
    const bool is_full = layout->recompute.kind == SC_RECOMPUTE_FULL && !traits.reruns_stages;
    return traits.no_flush || traits.defers_weights
               ? 0
               : o->backward_s + o->weights_s + (is_full ? o->forward_s : 0);
}

/* With one chunk, a block takes block_s of its rank's step and way_s of each later rank's. If
 * blocks could be split, that is a linear program, which is solved from the last rank back: with t
 * seconds left when its input arrives, a rank and those after it can take rate x t blocks. A rank
 * takes all that it can, unless each block would cost the later ones more than one. This gives the
 * rate with so many more ranks in front. */
static inline double sc_block_raise_rate(double rate, int ranks, double block_s, double way_s)
{
    const double left = 1 - way_s * rate;
    if (way_s <= 0 || left <= 0 || ranks == 0)
        return way_s > 0 ? rate : rate + ranks / block_s;
    return way_s >= block_s ? rate + left / block_s
                            : (1 - left * __builtin_powi(1 - way_s / block_s, ranks)) / way_s;
}

double sc_block_tier_send_s(const sc_sim *sim, const sc_kind_state *kind, const sc_layout *layout,
                            sc_tier tier, double bytes);

/* Over the nearest tier that two pipeline ranks can share. */
double sc_block_send_s(const sc_sim *sim, const sc_kind_state *kind, const sc_layout *layout,
                       double bytes);

/* The part of a send that keeps its rank from other work. */
static inline double sc_block_busy_s(const sc_sim *sim, const sc_kind_state *kind, double send_s,
                                     bool has_chunks)
{
    return has_chunks && sim->problem.runtime.overlaps_interleaved_sends
               ? sc_block_exposed_s(kind, send_s, 1e6 * send_s)
               : send_s;
}

/* On devices with `extra_bytes` more than they have. */
sc_block_state sc_block_state_of(const sc_sim *sim, const sc_kind_state *kind,
                                 const sc_layout *layout, const sc_outline *o, double extra_bytes);

typedef struct {
    double kept_bytes, dropped_bytes; /* for each microbatch in flight; the second is optional */
    double deferred_bytes;            /* until a deferred weight pass */
    double running_bytes;             /* once for a rank */
} sc_block_activations;

static inline sc_block_activations sc_block_activations_of(const sc_sim *sim,
                                                           const sc_kind_state *kind,
                                                           const sc_layout *layout,
                                                           const sc_outline *o, bool reruns)
{
    const sc_recompute_kind recompute = layout->recompute.kind;
    const double scale = sc_kind_factor(kind, SC_FACTOR_ACTIVATIONS),
                 saved = scale * o->saved_bytes;
    const double least = reruns || recompute == SC_RECOMPUTE_NONE ? saved
                         : recompute == SC_RECOMPUTE_SELECTIVE    ? scale * o->unselected_bytes
                                                                  : SC_MIN(saved, o->input_bytes);
    sc_block_activations a = {.running_bytes = saved - least};
    if (!sim->hold) {
        a.deferred_bytes = scale * o->deferred_bytes;
        a.running_bytes += sc_kind_factor(kind, SC_FACTOR_WORKING) * o->working_bytes +
                           (layout->mesh.pp > 1 ? 2 * o->output_bytes : 0);
    }
    if (!(sim->offload & SC_OFFLOAD_ACTIVATIONS)) {
        a.kept_bytes = recompute == SC_RECOMPUTE_BLOCK ? saved : least;
        a.dropped_bytes = a.kept_bytes - least;
    }
    return a;
}

#endif
