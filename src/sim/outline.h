/* Lower bounds that need no cut, by which the search skips most layouts.
 *
 * They look at the model in outline: so many blocks, none lighter than a given one, and two ends.
 * In a step of T seconds a rank has time for only so many blocks, and its memory has room for only
 * so many, since it holds their state and the activations of each microbatch in flight. The bound
 * is the least T at which the ranks together can take all blocks. So it knows that 126 blocks on 32
 * ranks put four on some rank, and that the first rank of 1F1B fills up before the last. */
#ifndef SC_SIM_OUTLINE_H
#define SC_SIM_OUTLINE_H
#include "cost/traffic.h"
#include "sim/parameters.h"
#include "sim/sim.h"

/* One microbatch of a shard. Blocks that are far lighter than the mean count only in the totals. */
typedef struct sc_outline {
    int count;
    sc_id counted;          /* tells which layers those are */
    int n_light, light_end; /* the others between the ends; the cutpoint after their last */
    double light_share;     /* the least that one of those takes of a block's passes */
    /* The least of any block that counts. update_s is for each parameter. */
    double forward_s, backward_s, weights_s, selective_s, update_s;
    double saved_bytes, unselected_bytes, input_bytes; /* kept without, selective, full recompute */
    double deferred_bytes, working_bytes, parameters[SC_N_PARAMETER_CLASSES];

    bool has_experts;    /* each of those */
    double ep_traffic_s; /* the most of any that is not hidden */

    double output_bytes; /* the least that a stage sends */
    double head_s, head_weights_s, head_parameters, embedding_parameters;
    double tied_parameters; /* that the head shares with the embedding */
    double light_s, light_forward_s, light_selective_s; /* of the light blocks together */
    /* Sums over all cutpoints. */
    double all_s, all_weights_s, all_rerun_s, all_parameters[SC_N_PARAMETER_CLASSES];
} sc_outline;

/* With the times of `quick` and the bytes of `lean`, which are two variants of one shard. */
sc_outline sc_outline_of(const sc_costs *costs, const sc_shard_cost *quick,
                         const sc_shard_cost *lean);
void sc_outline_slim(sc_outline *outline, sc_outline other); /* Takes the fewer bytes of the two. */
/* Takes the quicker forward pass and recomputation of the two, and keeps its time in all. */
void sc_outline_hasten(sc_outline *outline, sc_outline other);
/* Becomes the other, but for what selective recomputation drops, and any bytes that it has fewer.
 */
void sc_outline_retime(sc_outline *outline, const sc_outline *other);
/* Adds what each block's experts take beyond it, less the traffic that this may hide. */
void sc_outline_slow_experts(sc_outline *outline, sc_op_times more, bool may_overlap);
sc_outline sc_outline_scaled(const sc_outline *outline, double sequences);

/* What a block's parameters hold on a rank, and the room that there is. */
typedef struct {
    double bytes, all_bytes; /* the second: the whole model's */
    double dense_bytes;      /* for each dense parameter */
    double buffer_bytes;     /* once for a rank, where ZeRO sends each block's */
    double room_bytes, most; /* the second: blocks whose state alone fits */
} sc_block_state;

/* Sets the simulator up for the layouts that have this one's mesh, placement and ZeRO stage, until
 * the next call or sc_sim_set_layout. It serves each outline of the mesh that counts the same
 * layers. `down_to` is as in sc_relaxed. */
void sc_sim_set_outline(sc_sim *sim, const sc_layout *layout, int down_to,
                        const sc_outline *outline);

/* Where chunks are even, each has its rank's mean of blocks or the next number, but the first may
 * have up to so many fewer, and the last any fewer. */
enum { SC_MOST_FOR_EMBEDDING = 2 };

/* If the layout's chunks are 0, the answer holds for every count, and for each of `schedules`.
 * Those are alike (sc_schedules_like). */
typedef struct {
    const sc_layout *layout;
    const sc_outline *outlines; /* one for each span of the placement */
    bool has_even_chunks;
    bool minds_binding; /* Otherwise memory_binds may be wrong. */
    bool is_rough;      /* It is worth only a quick look. */
    unsigned schedules; /* those that are left open, as bits; 0 for all */
} sc_outlined;

typedef struct {
    double step_s;     /* INFINITY if no cut fits */
    bool memory_binds; /* With more memory it would be lower, and not above `enough_s`. */
    int fewest_blocks; /* Under block:K, no lower K is within `enough_s`. */
} sc_outline_bound;

/* It may stop at any figure above `enough_s`. */
sc_outline_bound sc_sim_outline_bound(const sc_sim *sim, const sc_outlined *what, double enough_s);

/* False if no cut fits when each device has `extra_bytes` more than it does. */
bool sc_sim_outline_fits(const sc_sim *sim, const sc_outlined *what, double extra_bytes);

#endif
