/* A search in progress: its stores, and the plans so far. For use inside src/plan. */
#ifndef SC_SEARCHER_H
#define SC_SEARCHER_H
#include "plan/least_work.h"
#include "plan/ranking.h"

/* It points into itself, so it stays where it was begun. */
typedef struct {
    const sc_query *query;
    sc_space space;
    sc_sim *sim;
    sc_shards shards[SC_MAX_KINDS];
    sc_known_work work[SC_MAX_KINDS];
    sc_families families;
    int *cut, *given; /* scratch */
    sc_outline outlines[SC_MAX_KINDS];

    sc_ranking ranking;
    int *variants;  /* of each plan: its place among its shard's */
    int room;       /* for plans */
    double limit_s; /* plans must be faster than this too */
    double spread;  /* and within this factor of the first */
    bool counting;  /* rejections are recorded */
    bool exhaustive;
    int others;           /* searchers with which it shares the room for what it keeps */
    struct sc_team *team; /* its helpers, once it has needed any */
} sc_searcher;

void sc_searcher_begin(sc_searcher *searcher, const sc_query *query);
sc_ranking sc_searcher_end(sc_searcher *searcher); /* The caller frees what it gives. */

bool sc_searcher_gives_up(const sc_searcher *searcher);
bool sc_searcher_is_long(const sc_searcher *searcher);

/* Those of all the shards that it keeps. */
int64_t sc_searcher_priced_layers(const sc_searcher *searcher);
/* Also those of the problem's costs, so that any that were borrowed become invalid. */
void sc_searcher_forget_shards(sc_searcher *searcher);

/* No slower plan can enter the ranking: of any mesh, or of that one. */
double sc_searcher_bar_s(const sc_searcher *searcher);
double sc_searcher_mesh_bar_s(const sc_searcher *searcher, sc_mesh mesh);

/* Copies the plan if it enters. Ties go to the simpler, so the order of offers does not matter. */
void sc_searcher_offer(sc_searcher *searcher, const sc_plan *plan, int variant);

/* Takes the leader's plans and aims in place of its own, and counts from 0. */
void sc_searcher_follow(sc_searcher *searcher, const sc_searcher *leader);
/* Takes in the helper's plans and counts. */
void sc_searcher_absorb(sc_searcher *searcher, const sc_searcher *helper);

void sc_searcher_reject(sc_searcher *searcher, const char *name, const char *reason);
void sc_searcher_reject_cost(sc_searcher *searcher, const sc_shard_cost *uncovered);
void sc_searcher_reject_memory(sc_searcher *searcher);

/* Those of the first kind in its placement. */
const sc_shard_facts *sc_searcher_facts(sc_searcher *searcher, const sc_layout *layout);

/* Gives the layout the first variant from `first` on that keeps the rules, and gives its place; or
 * -1, with a rule that it breaks in *broken. */
int sc_searcher_take_variant(sc_searcher *searcher, sc_layout *layout, int first,
                             const sc_rule **broken);

/* Whether no later variant may make a quicker step, on any kind in its placement. */
bool sc_searcher_is_quickest(sc_searcher *searcher, const sc_layout *layout, int variant);

/* From that variant on, the leanest that keeps the rules. */
void sc_searcher_take_leanest(sc_searcher *searcher, sc_layout *layout, int variant);

/* Gives the layout a chunked loss, if the search and the rules allow that. */
bool sc_searcher_chunk_loss(const sc_searcher *searcher, sc_layout *layout);

bool sc_searcher_evens_chunks(const sc_searcher *searcher, const sc_layout *layout);

/* As sc_shard_outline, with one for each span. They live until the next call. */
const sc_outline *sc_searcher_outlines(sc_searcher *searcher, const sc_layout *layout,
                                       sc_outline_grade *grade);

/* False, with a rejection, if the layout cannot be priced or the framework's own cut is unusable.
 */
bool sc_searcher_request(sc_searcher *searcher, const sc_layout *layout, double to_beat_s,
                         sc_cut_request *out);

#endif
