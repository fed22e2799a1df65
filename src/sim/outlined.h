/* A layout in outline, as its bounds see it. For use inside src/sim. */
#ifndef SC_SIM_OUTLINED_H
#define SC_SIM_OUTLINED_H
#include "sim/block.h"

/* A span of ranks, for whom each block costs the same. */
typedef struct {
    int first, end;
    /* In a whole step. */
    double block_s; /* of a block */
    sc_line reduce; /* the part of block_s and overhead_s that reduces gradients */
    double rerun_s; /* of a block, where that is left open */
    double head_s, overhead_s;
    double light_s;      /* of all light blocks */
    double in_s, back_s; /* what one block adds to the later ranks' ways in and back */

    double room_bytes, head_bytes, embedding_bytes;
    double state_bytes, most_by_state; /* of a block; the blocks whose state alone fits */
    double kept_bytes, dropped_bytes;  /* for each microbatch in flight; the second is optional */
    double deferred_bytes;             /* until a deferred weight pass */
} sc_outlined_span;

/* Where ranks share a node or a domain, some hops leave it. All is 0 if none is known to. */
typedef struct {
    int rank_gpus, box_gpus;
    double in_s, back_s, sends_s; /* beyond a near hop's hop_in_s, hop_back_s and sends_s */
} sc_far_hops;

/* The fewest between the first rank and that one. */
static inline int sc_far_hops_to(const sc_far_hops *far, int rank)
{
    return far->box_gpus && rank > 0 ? rank * far->rank_gpus / far->box_gpus : 0;
}

typedef struct {
    sc_outlined_span spans[SC_MAX_KINDS];
    int n_spans, blocks, light_end;
    sc_pipeline shape;
    sc_schedule_traits traits;
    int head_rank;
    bool reruns; /* whole stages, but for the last */
    bool fits;   /* as far as the totals show */
    /* For a rank's way in and its way back: each hop before it. */
    double hop_in_s, hop_back_s;
    sc_far_hops far;
    double last_s;       /* the reduction of the embedding's gradients, which come last */
    double sends_s;      /* what each send of a microbatch takes of a rank's step */
    bool is_even;        /* its chunks, or those of every shape that it may get */
    bool has_open_count; /* It recomputes some blocks of each stage. */
    sc_capacity capacity;
} sc_outlined_pipeline;

/* Once the pipeline has its shape and its memory. */
void sc_outlined_set_times(const sc_sim *sim, const sc_outlined *what, sc_outlined_pipeline *p);

#endif
