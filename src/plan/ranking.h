/* What the search is asked, and what it answers. */
#ifndef SC_RANKING_H
#define SC_RANKING_H
#include "plan/plan.h"
#include "plan/space.h"

typedef struct {
    const sc_problem *problem;
    const sc_choices *choices;
    int global_batch, top;
    bool exhaustive;           /* hand every layout to the cutter, whatever its outline says */
    bool variants;             /* rank all layouts, not just the best of each mesh */
    struct sc_ranking *counts; /* or NULL; sc_search_best adds its outlines and cuts to it */
    /* Or 0. Past this effort, the search ends, and may have missed faster plans. */
    int64_t most_effort;
    int64_t long_effort; /* from which a search counts as long (plan/team.h); 0 for the usual */
} sc_query;

typedef struct {
    const char *name; /* static */
    char *reason;
    int64_t count;
} sc_rejection;

/* Starts as {0}. */
typedef struct sc_ranking {
    sc_plan *plans;
    int n_plans;
    int64_t candidates; /* legal layouts that were looked at one by one */
    int64_t simulated;  /* those of them whose stages the simulator priced */
    int64_t replayed;   /* those that got a step time */
    int64_t outlines;   /* bounds from outlines */
    int64_t meshes;     /* whose sizes were sifted */
    int64_t cuts;       /* calls of the cutter */
    int64_t cutting;    /* its further effort on long pipelines */
    double worst_bound; /* the highest share of its step that a layout's bound was; above 1 is a
                           fault */
    sc_rejection *rejections;
    int n_rejections;
    sc_shard *gaps; /* shards that layouts needed and the profile lacks */
    int n_gaps;
} sc_ranking;

/* A search's work, the same on every machine. The unit is an outline, which takes about 2 us with
 * its share of pricing shards. A mesh takes about 10 us, and a cut 30 to 100. */
static inline int64_t sc_ranking_effort(const sc_ranking *ranking)
{
    return ranking->outlines + 5 * ranking->meshes + 40 * ranking->cuts + ranking->cutting;
}

/* Adds what the other search counted, rejected and lacked. */
void sc_ranking_add_counts(sc_ranking *ranking, const sc_ranking *other);

/* `name` is static. */
void sc_ranking_reject(sc_ranking *ranking, const char *name, const char *reason, int64_t count);
void sc_ranking_add_gap(sc_ranking *ranking, sc_shard shard);

void sc_ranking_free(sc_ranking *ranking);

#endif
