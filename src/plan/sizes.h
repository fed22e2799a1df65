/* The step that splits a mesh. For use inside src/plan. */
#ifndef SC_SIZES_H
#define SC_SIZES_H
#include "plan/queue.h"

/* Pushes a candidate for each ZeRO stage, microbatch size and recomputation that may enter the
 * ranking. Each stands for a range of shard sizes. */
void sc_sizes_list(sc_queue *queue, sc_candidate mesh);

#endif
