#include "plan/ranking.h"

#include "base/alloc.h"
#include "base/arith.h"

#include <string.h>

void sc_ranking_reject(sc_ranking *r, const char *name, const char *reason, int64_t count)
{
    for (int i = 0; i < r->n_rejections; i++)
        if (r->rejections[i].name == name) {
            r->rejections[i].count += count;
            return;
        }
    SC_APPEND(r->rejections, r->n_rejections, (sc_rejection){name, sc_strdup(reason), count});
}

void sc_ranking_add_gap(sc_ranking *r, sc_shard shard)
{
    for (int i = 0; i < r->n_gaps; i++)
        if (memcmp(&r->gaps[i], &shard, sizeof shard) == 0)
            return;
    SC_APPEND(r->gaps, r->n_gaps, shard);
}

void sc_ranking_add_counts(sc_ranking *r, const sc_ranking *other)
{
    r->candidates += other->candidates;
    r->simulated += other->simulated;
    r->replayed += other->replayed;
    r->outlines += other->outlines;
    r->meshes += other->meshes;
    r->cuts += other->cuts;
    r->cutting += other->cutting;
    r->worst_bound = sc_larger(r->worst_bound, other->worst_bound);
    for (int i = 0; i < other->n_rejections; i++) {
        const sc_rejection *own = &other->rejections[i];
        sc_ranking_reject(r, own->name, own->reason, own->count);
    }
    for (int i = 0; i < other->n_gaps; i++)
        sc_ranking_add_gap(r, other->gaps[i]);
}

void sc_ranking_free(sc_ranking *ranking)
{
    for (int i = 0; i < ranking->n_plans; i++)
        sc_plan_free(&ranking->plans[i]);
    free(ranking->plans);
    for (int i = 0; i < ranking->n_rejections; i++)
        free(ranking->rejections[i].reason);
    free(ranking->rejections);
    free(ranking->gaps);
    *ranking = (sc_ranking){0};
}
