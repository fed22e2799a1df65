/* Tensors that skip a stage, which PipeDream's runtime cannot be trusted with.
 *
 * It sends such a tensor straight to the last stage that takes it, and to no other. It counts and
 * routes those messages as if that stage were the next one. So the run hangs or, with replicas,
 * joins tensors of different minibatches. The GNMT models that PipeDream ships were edited so that
 * each stage hands such a tensor on to the next, and relays do the same. */
#ifndef SC_GRAPH_SKIPS_H
#define SC_GRAPH_SKIPS_H
#include "pipedream/graph.h"
#include "pipedream/warmup.h"

/* Adds a reason for each output that does not reach its users as it should, and gives the worst
 * outcome. With none, the run completes if sc_warmup_judge says so. */
sc_run_outcome sc_graph_judge_skips(const sc_graph *graph, const int *stage_of, const int *replicas,
                                    sc_notes *reasons);

/* The graph with a relay, a node without text, in each stage that a tensor would skip. Each node of
 * *out has its stage, and the caller frees it. SC_ERR_INPUT: it would have too many nodes. */
sc_status sc_graph_add_relays(const sc_graph *graph, const int *stage_of, sc_graph *out,
                              sc_error *err);

#endif
