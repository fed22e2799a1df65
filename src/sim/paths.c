#include "sim/paths.h"

#include "base/alloc.h"
#include "sim/sums.h"
#include "sim/timeline.h"

#include <string.h>

enum { MOST_KEPT_STAGES = 1 << 18 }; /* 16 MB */

sc_stage_terms sc_sim_stage_terms(sc_sim *sim, int stage, int first, int end)
{
    sc_stage_terms terms = {0};
    sc_sim_stage_durations(sim, stage, first, end, terms.passes);
    if (sim->layout.chunks > 1) {
        terms.update_s = sc_sim_stage(sim, stage, first, end).update_s;
        terms.tied_s = stage == 0 ? sim->least_tied_s : 0;
        return terms;
    }
    sim->bounds[stage] = first;
    sim->bounds[stage + 1] = end;
    const sc_step_tail tail = sc_sim_tail(sim, sim->bounds, stage, NULL);
    terms.reduce_s = tail.reduce_s;
    terms.update_s = tail.update_s;
    terms.tied_s = tail.tied_s;
    return terms;
}

static sc_duration *count_passes(const sc_sim *sim, sc_duration *counts)
{
    if (!counts)
        counts = sc_alloc((int64_t)sc_layout_stages(&sim->layout) * SC_N_ACTIONS, sizeof *counts);
    sc_replay_critical_path(&sim->replayer, sc_layout_pipeline(&sim->layout), sim->durations,
                            sim->end.reduced_last, counts);
    return counts;
}

void sc_sim_critical_path(sc_sim *sim, sc_stage_terms *counts)
{
    sc_duration *passes = count_passes(sim, NULL);
    for (int s = 0; s < sc_layout_stages(&sim->layout); s++) {
        counts[s] = (sc_stage_terms){.reduce_s = sim->rank_of[s] == sim->end.reduced_last,
                                     .update_s = sim->rank_of[s] == sim->end.updated_last};
        memcpy(counts[s].passes, &passes[(ptrdiff_t)s * SC_N_ACTIONS], sizeof counts[s].passes);
        if (sim->problem.costs->sources.job.post_validation && s < sim->end.reduced_last) {
            counts[s].passes[SC_DO_FORWARD].busy_s--;
            counts[s].passes[SC_DO_FORWARD].lag_s--;
        }
    }
    free(passes);
}

static sc_id key_of(const sc_sim *sim)
{
    const sc_pipeline shape = sc_layout_pipeline(&sim->layout);
    return sc_key_add(0, &shape, sizeof shape);
}

void sc_sim_remember_path(sc_sim *sim)
{
    sc_path_store *store = &sim->paths;
    if (store->stages > MOST_KEPT_STAGES / (1 + sim->replayer.others))
        sc_sim_forget_paths(sim);
    int64_t at = sc_map_get(&store->at, key_of(sim));
    if (!store->shapes || at < 0) {
        sc_map_put(&store->at, key_of(sim), at = store->n_shapes);
        SC_APPEND(store->shapes, store->n_shapes, (sc_known_paths){0});
    }
    sc_known_paths *known = &store->shapes[at];
    const int place = known->count++ % SC_KNOWN_PATHS;
    store->stages += known->counts[place] ? 0 : sc_layout_stages(&sim->layout);
    known->counts[place] = count_passes(sim, known->counts[place]);
    known->ranks[place] = sim->end.reduced_last;
}

void sc_sim_forget_paths(sc_sim *sim)
{
    sc_path_store *store = &sim->paths;
    for (int shape = 0; shape < store->n_shapes; shape++)
        for (int i = 0; i < SC_KNOWN_PATHS; i++)
            free(store->shapes[shape].counts[i]);
    free(store->shapes);
    sc_map_free(&store->at);
    *store = (sc_path_store){0};
}

void sc_sim_follow_paths(sc_sim *sim)
{
    const int64_t at = sc_map_get(&sim->paths.at, key_of(sim));
    if (at < 0)
        return;
    const sc_known_paths *known = &sim->paths.shapes[at];
    const int n_durations = sc_layout_stages(&sim->layout) * SC_N_ACTIONS;
    for (int i = 0; i < SC_MIN(known->count, SC_KNOWN_PATHS); i++) {
        const sc_duration *counts = known->counts[i], *times = sim->durations;
        sc_duration sums[SC_N_ACTIONS] = {{0}}; /* apart, so that they are added side by side */
        for (int d = 0; d < n_durations; d += SC_N_ACTIONS)
            for (int action = 0; action < SC_N_ACTIONS; action++) {
                sums[action].busy_s += counts[d + action].busy_s * times[d + action].busy_s;
                sums[action].lag_s += counts[d + action].lag_s * times[d + action].lag_s;
            }
        double end_s = 0;
        for (int action = 0; action < SC_N_ACTIONS; action++)
            end_s += sums[action].busy_s + sums[action].lag_s;
        sim->ends_s[known->ranks[i]] = sc_larger(sim->ends_s[known->ranks[i]], end_s);
    }
}
