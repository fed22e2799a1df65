/* The least work of a sequence on one kind of GPU, for each way to split a layer. Most are never
 * priced, since in a huge microbatch a further split only adds traffic, on all but odd links. For
 * use inside src/plan. */
#ifndef SC_LEAST_WORK_H
#define SC_LEAST_WORK_H
#include "plan/shards.h"

/* GPU-seconds: in all, and in each of so many blocks. */
typedef struct {
    double all_s, block_s;
    int blocks;
} sc_least_work;

typedef struct sc_class_bound sc_class_bound;

/* Starts as {0}. */
typedef struct {
    sc_class_bound *classes[2]; /* for jobs of several nodes, and of one */
    bool inherits;              /* The links are such that a further split never gains. */
} sc_known_work;

void sc_known_work_free(sc_known_work *known);

/* On a mesh of that tp, cp, ep and etp, and of at least `gpus`. all_s is INFINITY if none can be
 * priced. It may stop at any figures whose all_s is above `enough_s`. */
sc_least_work sc_least_work_of(sc_known_work *known, sc_shards *shards, sc_mesh mesh, int gpus,
                               double enough_s);

#endif
