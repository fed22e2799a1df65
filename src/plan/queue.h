/* The search's candidates, in the order in which they are refined. For use inside src/plan. */
#ifndef SC_QUEUE_H
#define SC_QUEUE_H
#include "base/heap.h"
#include "plan/searcher.h"

/* The steps, in their order. */
typedef enum {
    SC_TO_WEIGH,   /* meshes that split a layer alike, by its least work; then one for each */
    SC_TO_PLACE,   /* one for each placement */
    SC_TO_SHARD,   /* one for each ZeRO stage, microbatch size and recomputation */
    SC_TO_SKETCH,  /* by the best outline at hand */
    SC_TO_OUTLINE, /* by its own */
    SC_TO_SHAPE,   /* one for each schedule and count of chunks; until then, chunks is 0 */
    SC_TO_RELAX,   /* by the cutter's bounds, as if its savings took no time */
    SC_TO_PROVE,   /* by its fastest cut, likewise, where those bounds are loose */
    SC_TO_SIZE,    /* one for each shard size; beyond ZeRO 1 this comes before the shapes */
    SC_TO_BOUND,   /* by the cutter's bounds, as it is */
    SC_TO_CUT,     /* briefly */
    SC_TO_FINISH,  /* with all the cutter's effort, where that was too little */
} sc_next_step;

enum { SC_OFFER_RECOMPUTATIONS = 1, SC_OFFER_VARIANTS = 2, SC_OFFER_CHUNKED_LOSS = 4 };

/* A set of layouts, with a lower bound on their steps. */
typedef struct {
    sc_layout layout;
    double bound_s;
    sc_next_step next;
    const sc_mesh *meshes; /* until it is weighed */
    int n_meshes, variant;
    int down_to;       /* the smallest shard size that it stands for, or 0 if only its own */
    int fewest_blocks; /* Under block:K, no lower K can enter the ranking. */
    bool was_simulated;
    unsigned savings; /* those that are still to be offered, if memory binds */
} sc_candidate;

typedef struct {
    sc_searcher *searcher;
    sc_heap in_order, dives, unfinished;
    sc_heap overflow;      /* Those for which `in_order` has no room go first, depth first. */
    double frontier_s;     /* the bound of the last candidate that was taken in order */
    bool is_barred;        /* from the start, so that the order of meshes matters little */
    bool holds_unfinished; /* back, since more candidates are to come */
    int meshes;            /* that have been split */
    int cuts;              /* calls of the cutter */
    int replays;           /* in dives */
    sc_candidate outlined; /* what the simulator is set to; its pp is 0 if it has a whole layout */
    sc_id counted;         /* by that one's outline */
} sc_queue;

sc_queue sc_queue_create(sc_searcher *searcher);
void sc_queue_free(sc_queue *queue);

/* No slower layout of that mesh can enter the ranking. */
double sc_queue_bar_s(const sc_queue *queue, sc_mesh mesh);
bool sc_queue_is_out(const sc_queue *queue, const sc_candidate *candidate);

int sc_queue_length(const sc_queue *queue); /* Some of those may be out by now. */

/* Whether recomputation is tried even where memory does not bind. */
bool sc_queue_tries_all(const sc_queue *queue);

void sc_queue_push(sc_queue *queue, const sc_candidate *candidate); /* unless it is out */

/* Such a candidate waits for all others, since most are soon ruled out by the last bar. Then they
 * come by `step_s`, which is their brief cut's. */
void sc_queue_push_unfinished(sc_queue *queue, sc_candidate c, double step_s);

bool sc_queue_pop(sc_queue *queue, sc_candidate *out); /* False once all are out. */

#endif
