/* How long a step must be for the ranks of a pipeline to take so many equal blocks. For use inside
 * src/sim. */
#ifndef SC_SIM_CAPACITY_H
#define SC_SIM_CAPACITY_H
#include <stdbool.h>

/* What bounds the blocks that a rank can take. Times are for a whole step. */
typedef struct {
    int rank, count;                   /* It stands for so many from that one on. */
    double fixed_s, back_s;            /* the second: on the way back, in place of the reduction */
    double block_s, reduce_s, rerun_s; /* for each block; the second is part of the first */
    double room_bytes, block_bytes, dropped_bytes;
    double freeing_s; /* what recomputation takes for each byte that it frees */
    int most;         /* blocks that fit, with all recomputed that can be */
    int fewest;       /* that it must take, since each stage has a cutpoint */
    int stages;       /* each of which recomputes K blocks under block:K */
    int spared;       /* blocks by which they may recompute fewer, in all */
} sc_rank_limits;

/* A range of K under block:K; 0 to 0 otherwise. */
typedef struct {
    int low, high;
} sc_counts;

typedef struct {
    const sc_rank_limits *ranks;
    int n_ranks, blocks;
    int most;   /* that any rank has room for */
    int chunks; /* 0 if they are left open */
    sc_counts counts;
    double in_s, back_s; /* what each block before a rank adds to its way in, and to its way back */
    bool is_plain;       /* It has one chunk, whatever shape it gets. */
    bool is_even;        /* It has several, each with about its rank's mean of blocks. */
    int n_light;         /* further blocks, which count only on the ways */
    double light_share;  /* of a block, there */
    double light_s;      /* of all those, in a step */
    bool is_uniform;     /* A block takes each rank as long. */
    int end_blocks;      /* by how many the first stage of even chunks may differ from the mean */
} sc_capacity;

/* If it does, the range of K loses those at its low end that do not. */
bool sc_capacity_suffices(sc_capacity *capacity, double step_s);
bool sc_capacity_has_time(const sc_capacity *capacity, double step_s); /* whatever the memory */

/* Raises a step that is no longer than the shortest that suffices. `high_s` does suffice. */
double sc_capacity_shortest_s(const sc_capacity *capacity, double low_s, double high_s);

#endif
