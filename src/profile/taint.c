#include "profile/taint.h"

#include "base/alloc.h"
#include "base/map.h"
#include "profile/health.h"

#include <math.h>

enum { INSIDE = 1, BETWEEN = 2 };

static sc_id pair_key(sc_id first, int second)
{
    return sc_hash_bytes(first, &second, sizeof second);
}

/* By rank: the tiers in which it is to blame for a slow link. */
static int *blame_ranks(const sc_roster *roster, const sc_health *health)
{
    int *tiers = sc_alloc(roster->n_ranks, sizeof *tiers);
    for (const sc_slow_link *l = health->links; l < health->links + health->n_links; l++)
        tiers[sc_slow_link_culprit(l)] |= l->between_nodes ? BETWEEN : INSIDE;
    return tiers;
}

static void taint_roster(const sc_profile *profile, const sc_roster *roster,
                         const sc_health *health, bool *tainted)
{
    int *blame = blame_ranks(roster, health);
    sc_map slow_sends = {0}, group_blame = {0};
    for (const sc_slow_link *l = health->links; l < health->links + health->n_links; l++)
        sc_map_put(&slow_sends, pair_key((sc_id)l->from << 32, l->to), 0);
    for (int64_t i = 0; i < profile->n_groups; i++) {
        const sc_group_row *member = &profile->groups[i];
        const sc_id key = pair_key(member->run, member->group);
        const int64_t so_far = sc_map_get(&group_blame, key);
        if (member->rank < roster->n_ranks)
            sc_map_put(&group_blame, key, (so_far < 0 ? 0 : so_far) | blame[member->rank]);
    }
    for (int64_t i = 0; i < profile->n_transfers; i++) {
        const sc_transfer_row *row = &profile->transfers[i];
        if (sc_roster_age(roster, row->run) < 0)
            continue;
        if (row->operation == SC_SEND) {
            tainted[i] = sc_map_get(&slow_sends, pair_key((sc_id)row->from << 32, row->to)) >= 0;
        } else {
            const int64_t tiers = sc_map_get(&group_blame, pair_key(row->run, row->group));
            tainted[i] = tiers > 0 && tiers & ((row->ranks > row->nodes ? INSIDE : 0) |
                                               (row->nodes > 1 ? BETWEEN : 0));
        }
    }
    sc_map_free(&group_blame);
    sc_map_free(&slow_sends);
    free(blame);
}

static void taint_capped(const sc_profile *profile, const sc_roster *roster, bool *tainted)
{
    for (int64_t i = 0; i < profile->n_transfers; i++)
        tainted[i] |= sc_roster_is_capped(roster, &profile->transfers[i]) &&
                      sc_roster_age(roster, profile->transfers[i].run) >= 0;
}

bool *sc_tainted_transfers(const sc_profile *profile)
{
    bool *tainted = sc_alloc(profile->n_transfers, sizeof *tainted);
    sc_map judged = {0};
    for (sc_id run = sc_roster_newest_run(profile, INFINITY); run;
         run = sc_roster_newest_run(profile, sc_profile_run_time(profile, run))) {
        if (sc_map_get(&judged, run) >= 0)
            continue;
        sc_roster roster = sc_roster_of(profile, run);
        sc_health health = sc_health_of(profile, &roster);
        if (health.n_links > 0)
            taint_roster(profile, &roster, &health, tainted);
        taint_capped(profile, &roster, tainted);
        for (int i = 0; i < roster.n_runs; i++)
            sc_map_put(&judged, roster.runs[i], 0);
        sc_health_free(&health);
        sc_roster_free(&roster);
    }
    sc_map_free(&judged);
    return tainted;
}
