/* A step's time: its passes with their sends; then the gradients' reduction and the optimizer. */
#include "sim/timeline.h"

#include "sim/sim.h"
#include "sim/sums.h"

#include <string.h>

sc_group sc_sim_hop(const sc_sim *sim, int from, int to)
{
    const sc_kind_state *kind = sim->ranks[from].kind;
    return kind == sim->ranks[to].kind
               ? sc_topology_hop(&kind->topology, from - kind->first_rank, to - kind->first_rank)
               : sc_tiers[SC_TIER_NETWORK].pair;
}

static sc_price slower(sc_price a, sc_price b)
{
    return a.s >= b.s ? a : b;
}

/* Two kinds of GPU meet over the slower of their networks. */
static sc_price price_pair(const sc_sim *sim, sc_collective operation, int from, int to,
                           double bytes)
{
    const sc_rank_state *a = &sim->ranks[from], *b = &sim->ranks[to];
    const sc_group hop = sc_sim_hop(sim, from, to);
    sc_price price = sc_links_price(sc_kind_links(a->kind), operation, hop, bytes);
    if (b->kind != a->kind)
        price = slower(price, sc_links_price(sc_kind_links(b->kind), operation, hop, bytes));
    const sc_tier tier = sc_group_tier(hop);
    price.s *= sc_larger(a->slow.links[tier], b->slow.links[tier]);
    return price;
}

static sc_price price_regather(const sc_kind_state *kind, double bytes)
{
    return sc_links_price(sc_kind_links(kind), SC_ALL_GATHER,
                          sc_topology_group(&kind->topology, SC_GROUP_TP), bytes);
}

static sc_price price_hop(const sc_sim *sim, int from, int to, double bytes)
{
    if (!sim->problem.runtime.scatters_sends ||
        !sim->problem.costs->sources.job.no_sequence_parallel)
        return price_pair(sim, SC_SEND, from, to, bytes);
    sc_price price = price_pair(sim, SC_SEND, from, to, bytes / sim->layout.mesh.tp);
    price.s += sc_larger(price_regather(sim->ranks[from].kind, bytes).s,
                         price_regather(sim->ranks[to].kind, bytes).s);
    return price;
}

sc_price sc_sim_price_hop(const sc_sim *sim, int from, int to, int64_t bytes)
{
    sc_known_send *known = &sim->ranks[from == to + 1 ? to : from].send;
    if (known->bytes != bytes)
        *known = (sc_known_send){bytes, price_hop(sim, from, to, (double)bytes)};
    return known->price;
}

sc_price sc_sim_price_send(const sc_sim *sim, int stage, int end)
{
    if (end == sim->n_cutpoints || sim->rank_of[stage] == sim->rank_of[stage + 1])
        return (sc_price){0};
    const sc_layer_cost *last = sim->spans[0]->cost->layers[sim->layer_of[end - 1]];
    return sc_sim_price_hop(sim, sim->rank_of[stage], sim->rank_of[stage + 1],
                            last->footprint.output_bytes);
}

/* A send occupies its rank, unless the framework overlaps it with the next pass. */
static inline sc_duration with_send(const sc_sim *sim, int stage, double compute_s, sc_price send)
{
    if (!sim->schedule.has_chunks || !sim->problem.runtime.overlaps_interleaved_sends)
        return (sc_duration){compute_s + send.s, 0};
    const double busy_s =
        sc_links_exposed(sc_kind_links(sc_sim_kind_of(sim, stage)), send, compute_s).s;
    return (sc_duration){compute_s + busy_s, send.s - busy_s};
}

static inline void set_stage(const sc_sim *sim, int stage, int first, int end, sc_price back,
                             sc_price onward, sc_duration *out)
{
    const sc_sums sums = sc_sim_stage(sim, stage, first, end);
    const double weights_s = sim->schedule.defers_weights ? sums.weights_s : 0;
    const double rerun_s = sim->schedule.reruns_stages ? sums.recompute_s : 0;
    out[SC_DO_FORWARD] = with_send(sim, stage, sums.forward_s, onward);
    out[SC_DO_BACKWARD] = with_send(
        sim, stage, sums.backward_s + (sums.weights_s - weights_s) + (sums.recompute_s - rerun_s),
        back);
    out[SC_DO_WEIGHTS] = (sc_duration){weights_s, 0};
    out[SC_DO_RECOMPUTE] = (sc_duration){rerun_s, 0};
}

void sc_sim_stage_durations(const sc_sim *sim, int stage, int first, int end, sc_duration *out)
{
    set_stage(sim, stage, first, end,
              stage > 0 ? sc_sim_price_send(sim, stage - 1, first) : (sc_price){0},
              sc_sim_price_send(sim, stage, end), out);
}

void sc_sim_set_durations(sc_sim *sim, const int *cut)
{
    sc_price back = {0};
    for (int s = 0; s < sc_layout_stages(&sim->layout); s++) {
        const sc_price onward = sc_sim_price_send(sim, s, cut[s + 1]);
        set_stage(sim, s, cut[s], cut[s + 1], back, onward,
                  &sim->durations[(ptrdiff_t)s * SC_N_ACTIONS]);
        back = onward;
    }
    memcpy(sim->timed_cut, cut, (size_t)(sc_layout_stages(&sim->layout) + 1) * sizeof *cut);
    sim->has_durations = true;
}

/* Whether both stages, and the cutpoint before each, lie in one run of equal layers. */
static bool are_alike(const sc_sim *sim, const int *a, const int *b)
{
    const int size = a[1] - a[0];
    return size == b[1] - b[0] &&
           (a[0] == b[0] ||
            (a[0] > 0 && b[0] > 0 && sim->run_end[a[0] - 1] == sim->run_end[b[0] - 1] &&
             SC_MAX(a[1], b[1]) <= sim->run_end[a[0] - 1]));
}

void sc_sim_update_durations(sc_sim *sim, const int *cut)
{
    const int n_stages = sc_layout_stages(&sim->layout);
    if (!sim->has_durations) {
        sc_sim_set_durations(sim, cut);
        return;
    }
    for (int s = 0; s < n_stages; s++)
        if (!are_alike(sim, &cut[s], &sim->timed_cut[s]))
            sc_sim_stage_durations(sim, s, cut[s], cut[s + 1],
                                   &sim->durations[(ptrdiff_t)s * SC_N_ACTIONS]);
    memcpy(sim->timed_cut, cut, (size_t)(n_stages + 1) * sizeof *cut);
}

/* What a transfer of all a rank's parameters adds to the step. The first cutpoint's gradients come
 * last and its weights are needed first, so only the others' share can hide behind `behind_s`. */
static double exposed_s(const sc_sim *sim, int rank, sc_price all, double first_share,
                        double behind_s, sc_tally *sources)
{
    const sc_price rest = {all.s * (1 - first_share), all.source};
    if (sim->hides_gradients && all.s > 0)
        all.s = all.s * first_share +
                sc_links_exposed(sc_kind_links(sim->ranks[rank].kind), rest, behind_s).s;
    return sc_tally_add(sources, all);
}

static double total(const double *parameters)
{
    double sum = 0;
    for (sc_parameter_class c = 0; c < SC_N_PARAMETER_CLASSES; c++)
        sum += parameters[c];
    return sum;
}

static const sc_known_traffic *price_traffic(const sc_sim *sim, int rank, const double *parameters)
{
    sc_rank_state *own = &sim->ranks[rank];
    sc_known_traffic *known = &own->traffic;
    bool is_known = true;
    for (sc_parameter_class c = 0; c < SC_N_PARAMETER_CLASSES; c++) {
        is_known = is_known && known->parameters[c] == parameters[c];
        known->parameters[c] = parameters[c];
    }
    if (is_known)
        return known;
    if (sim->has_many_sizes) {
        sc_line reduce, gather;
        sc_sim_least_transfers(own->kind, parameters, &reduce, &gather);
        known->reduce.s = reduce.fixed_s + reduce.each_s;
        known->gather.s = gather.fixed_s + gather.each_s;
        return known;
    }
    known->reduce = sc_sim_price_parameters(sim, SC_ALL_REDUCE, parameters, own);
    if (!sim->sharding.reduces_layers) {
        const sc_price scatter = sc_sim_price_parameters(sim, SC_REDUCE_SCATTER, parameters, own);
        known->reduce.s += scatter.s;
        known->reduce.source = SC_MAX(known->reduce.source, scatter.source);
    }
    if (!sim->sharding.gathers_layers)
        known->gather = sc_sim_price_parameters(sim, SC_ALL_GATHER, parameters, own);
    return known;
}

/* Under hpZ, a step's first forward pass gathers the new weights from all their shards. */
static double refill_s(const sc_kind_state *kind, const double *parameters, double forward_s,
                       sc_tally *sources)
{
    const sc_class_state *dense = &kind->classes[SC_DENSE];
    const sc_price all = sc_links_price(sc_kind_links(kind), SC_ALL_GATHER, dense->shards,
                                        total(parameters) * dense->whole.weights);
    return sc_tally_add(sources, sc_links_exposed(sc_kind_links(kind), all, forward_s));
}

sc_step_tail sc_sim_tail(const sc_sim *sim, const int *cut, int rank, sc_tally *sources)
{
    const int *layer_of = sim->layer_of;
    const sc_kind_state *kind = sim->ranks[rank].kind;
    const sc_straggler *slow = &sim->ranks[rank].slow;
    double parameters[SC_N_PARAMETER_CLASSES] = {0}, maxima[SC_N_MAXIMA] = {0};
    double forward_s = 0, backward_s = 0, update_s = 0;
    for (int chunk = 0; chunk < sim->layout.chunks; chunk++) {
        const int s = sc_sim_stage_at(sim, rank, chunk);
        const sc_sums sums = sc_sim_stage(sim, s, cut[s], cut[s + 1]);
        if (rank > 0 && sim->problem.costs->has_tied)
            sc_sim_raise_maxima(sim, kind, cut[s], cut[s + 1], maxima);
        for (sc_parameter_class c = 0; c < SC_N_PARAMETER_CLASSES; c++)
            parameters[c] += sums.parameters[c];
        forward_s += sums.forward_s;
        backward_s += sums.weights_s +
                      (sim->schedule.defers_weights ? 0 : sums.backward_s + sums.recompute_s);
        update_s += sums.update_s;
    }
    forward_s *= sc_sim_hiding_passes(&sim->layout);
    backward_s *= sc_sim_hiding_passes(&sim->layout);
    sc_step_tail t = {0};
    const double tied = maxima[SC_MAX_OF_TIED];
    if (tied > 0) { /* The copy's step costs what the embedding's does, parameter for parameter. */
        const sc_sums *embedding = &kind->layers[layer_of[0]].sums;
        update_s += slow->compute * embedding->update_s * tied /
                    sc_larger(embedding->parameters[SC_DENSE], tied);
        parameters[SC_DENSE] += tied;
        t.tied_s =
            sc_tally_add(sources, price_pair(sim, SC_ALL_REDUCE, 0, rank,
                                             tied * kind->classes[SC_DENSE].sent_gradient_bytes));
    }
    t.update_s = update_s + sc_tally_add(sources, (sc_price){sc_kind_factor(kind, SC_FACTOR_STEP),
                                                             SC_DATASHEET});
    const sc_sums *first = &kind->layers[layer_of[cut[sc_sim_stage_at(sim, rank, 0)]]].sums;
    const double share = total(first->parameters) / sc_larger(total(parameters), 1),
                 first_share = SC_MIN(share, 1);
    const sc_known_traffic *traffic = price_traffic(sim, rank, parameters);
    sc_price reduce = traffic->reduce;
    const int reductions = sim->problem.runtime.reduces_each_microbatch && sim->layout.mesh.pp == 1
                               ? sim->layout.microbatches
                               : 1;
    reduce.s *= reductions * (sc_sim_all_reduces_shards(sim) ? 2 : 1);
    t.reduce_s = exposed_s(sim, rank, reduce, first_share, reductions * backward_s, sources);
    if (!sim->sharding.gathers_layers)
        t.gather_s = exposed_s(sim, rank, traffic->gather, first_share, forward_s, sources);
    else if (sim->problem.runtime.copies_weights && sc_mesh_replicas(sim->layout.mesh) > 1)
        t.gather_s = refill_s(kind, parameters, forward_s, sources);
    t.update_s += t.gather_s;
    return t;
}

/* Clipping the gradients' norm makes every rank wait for all reductions before its update. */
double sc_sim_least_tied_s(const sc_sim *sim, int head_rank, double parameters)
{
    if (head_rank == 0 || parameters == 0)
        return 0;
    const sc_kind_state *first = sim->spans[0], *last = sim->spans[sim->n_spans - 1];
    const sc_group hop = first == last ? sc_topology_hop(&first->topology, 0, head_rank)
                                       : sc_tiers[SC_TIER_NETWORK].pair;
    const double bytes = parameters * last->classes[SC_DENSE].sent_gradient_bytes;
    return sc_links_price(sc_kind_links(first), SC_ALL_REDUCE, hop, bytes).s;
}

double sc_sim_finish_s(sc_sim *sim, const int *cut)
{
    double reduced_s = 0, tied_s = 0, update_s = 0, start_s = 0;
    sim->end = (sc_step_end){0};
    for (int rank = 0; rank < sim->layout.mesh.pp; rank++) {
        const sc_duration *first = &sim->durations[(ptrdiff_t)rank * SC_N_ACTIONS + SC_DO_FORWARD];
        if (sim->problem.costs->sources.job.post_validation) /* It also starts that much later. */
            sim->ends_s[rank] -= start_s;
        start_s += first->busy_s + first->lag_s;
        const sc_step_tail t = sc_sim_tail(sim, cut, rank, NULL);
        if (sim->ends_s[rank] + t.reduce_s > reduced_s) {
            reduced_s = sim->ends_s[rank] + t.reduce_s;
            sim->end.reduced_last = rank;
        }
        if (t.update_s > update_s) {
            update_s = t.update_s;
            sim->end.updated_last = rank;
        }
        tied_s += t.tied_s;
    }
    return reduced_s + tied_s + update_s;
}

double sc_sim_step_s(sc_sim *sim, const int *cut)
{
    sc_sim_set_durations(sim, cut);
    sc_replay(&sim->replayer, sc_layout_pipeline(&sim->layout), sim->durations, sim->ends_s);
    return sc_sim_finish_s(sim, cut);
}

double sc_sim_passes_s(sc_sim *sim, const int *cut)
{
    sim->has_durations = false;
    for (int s = 0; s < sc_layout_stages(&sim->layout); s++)
        set_stage(sim, s, cut[s], cut[s + 1], (sc_price){0}, (sc_price){0},
                  &sim->durations[(ptrdiff_t)s * SC_N_ACTIONS]);
    sc_replay(&sim->replayer, sc_layout_pipeline(&sim->layout), sim->durations, sim->ends_s);
    double step_s = 0;
    for (int rank = 0; rank < sim->layout.mesh.pp; rank++)
        step_s = sc_larger(step_s, sim->ends_s[rank]);
    return step_s;
}
