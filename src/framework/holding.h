/* What one pipeline rank holds, as a framework's record sees it.
 *
 * The simulator counts what every trainer holds: its share of the state, what the op lists save for
 * each microbatch in flight, and the largest layer's temporaries. A real framework differs by its
 * buckets, its second copies and the order in which it frees things. So its record has a function
 * that gets the facts below, lists the moments of a step at which the rank may be fullest, and
 * keeps the fullest. `stagecut check` compares the result with the framework's own code. */
#ifndef SC_HOLDING_H
#define SC_HOLDING_H
#include "framework/layout.h"
#include "model/model.h"
#include "model/parameter_class.h"

typedef enum {
    SC_MEMORY_WEIGHTS,
    SC_MEMORY_GRADIENTS,
    SC_MEMORY_OPTIMIZER,
    SC_MEMORY_ACTIVATIONS, /* of the microbatches in flight */
    SC_MEMORY_WORKING,     /* the running layer's temporaries, logits and recomputed activations */
    SC_MEMORY_BUFFERS,     /* gathered parameters, buckets, and messages between stages */
    SC_MEMORY_RESERVE,
    SC_N_MEMORY_PARTS
} sc_memory_part;

typedef struct {
    double of[SC_N_MEMORY_PARTS];
} sc_memory;

enum { SC_HELD_STAGES = 8 };

/* One microbatch of one cutpoint. All are 0 for a cutpoint that the rank lacks. */
typedef struct {
    double parameters[SC_N_PARAMETER_CLASSES]; /* before ZeRO; with a tied matrix */
    double largest_parameter;                  /* the elements of its largest tensor */
    double input_bytes, output_bytes;
    double saved_bytes;   /* from forward until backward, after what recomputation drops */
    double dropped_bytes; /* what recomputation drops */
    double working_bytes; /* the most that it needs beyond saved_bytes, with what it recomputes */
    double logits;        /* of a head: tokens x this rank's share of the vocabulary */
} sc_held_layer;

typedef struct {
    const sc_model *model; /* NULL for a layer table */
    const sc_job *job;
    const sc_layout *layout; /* Its loss is never SC_LOSS_DEFAULT. */
    int rank, in_flight;     /* in the pipeline; forward passes of a stage that await backward */
    int n_blocks;
    int n_stages, stage_blocks[SC_HELD_STAGES]; /* of its first stages, as many as fit */
    double stage_parameters[SC_HELD_STAGES];    /* of those blocks */
    double microbatch_bytes; /* what one microbatch saves in all the rank's stages */
    double parameters[SC_N_PARAMETER_CLASSES];    /* before ZeRO; a tied matrix counts once */
    sc_state_bytes whole[SC_N_PARAMETER_CLASSES]; /* for each of them, unsharded */
    int n_shards[SC_N_PARAMETER_CLASSES], n_replicas[SC_N_PARAMETER_CLASSES];
    double tied_parameters; /* of the model's tied matrix, if the rank has its second user */
    double message_bytes;   /* of one message between stages; 0 without a pipeline */
    double working_scale;   /* a calibration's factor, which the layers' working_bytes have */
    /* `block` has the largest of each figure. A layer table has blocks only. */
    sc_held_layer embedding, block, head;
} sc_holding;

/* Gets the simulator's count in *peak, and leaves the framework's there. The search relies on two
 * things: the sum never falls when the rank gains a cutpoint, and it is at least the simulator's
 * optimizer state with the larger of its gradients and its activations, to which a block that is
 * being recomputed adds what it had dropped. */
typedef void sc_hold_function(const sc_holding *rank, sc_memory *peak);

static inline double sc_memory_total(const sc_memory *memory)
{
    double sum = 0;
    for (int part = 0; part < SC_N_MEMORY_PARTS; part++)
        sum += memory->of[part];
    return sum;
}

static inline void sc_memory_keep_fuller(sc_memory *peak, const sc_memory *moment)
{
    if (sc_memory_total(moment) > sc_memory_total(peak))
        *peak = *moment;
}

static inline double sc_held_parameters(const double *by_class)
{
    double sum = 0;
    for (sc_parameter_class c = 0; c < SC_N_PARAMETER_CLASSES; c++)
        sum += by_class[c];
    return sum;
}

/* The rank's ZeRO shard of so many parameters. */
static inline double sc_held_shard(const sc_holding *rank, const double *by_class)
{
    double sum = 0;
    for (sc_parameter_class c = 0; c < SC_N_PARAMETER_CLASSES; c++)
        sum += by_class[c] / rank->n_shards[c];
    return sum;
}

#endif
