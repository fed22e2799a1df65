/* One rank's training step, written down: launches, messages and waits, in order. It needs neither
 * a device nor other ranks. */
#ifndef SC_REHEARSE_SCRIPT_H
#define SC_REHEARSE_SCRIPT_H
#include "kernels/backend.h"
#include "model/parameter_class.h"
#include "model/traits.h"
#include "mpi/rehearse/plan.h"
#include "mpi/rehearse/pool.h"

/* A stream carries its messages in order, beside the other streams and the launches. Those up to
 * SC_STREAM_RING_OUT join two neighbours, first the one before and then the one after. */
typedef enum {
    SC_STREAM_FORWARD_IN,
    SC_STREAM_FORWARD_OUT,
    SC_STREAM_BACKWARD_OUT,
    SC_STREAM_BACKWARD_IN,
    SC_STREAM_RING_IN,
    SC_STREAM_RING_OUT,
    SC_STREAM_TP,
    SC_STREAM_EP,
    SC_STREAM_SHARDS, /* This and the next are one for each class of parameter. */
    SC_STREAM_REPLICAS = SC_STREAM_SHARDS + SC_N_PARAMETER_CLASSES,
    SC_STREAM_TIED = SC_STREAM_REPLICAS + SC_N_PARAMETER_CLASSES,
    SC_N_STREAMS
} sc_stream;

typedef struct {
    sc_collective operation;
    int64_t bytes;
} sc_script_message;

/* An op on particular blocks, for which a kernel is prepared. */
typedef struct {
    int binding, op;
    int blocks[SC_N_OPERANDS][2]; /* each operand's value and gradient; 0 if the pass has no need */
} sc_placed_op;

typedef enum {
    SC_SCRIPT_LAUNCH, /* `pass` of placed op `index`, with `amount` bytes held */
    SC_SCRIPT_POST,   /* the next message of stream `index`, once the launches so far are done */
    SC_SCRIPT_WAIT,   /* until `amount` messages of that stream are through */
    SC_SCRIPT_MEET,   /* all ranks */
    SC_SCRIPT_HOOK,   /* the schedule's pass `index` is next; only if the plan has hooks */
} sc_script_action;

typedef struct {
    sc_script_action kind;
    sc_pass pass;
    int index;
    int64_t amount;
} sc_script_instruction;

typedef struct {
    sc_pool pool; /* the blocks that are still held last from step to step */
    sc_work **works;
    sc_binding *bindings; /* one for each work */
    sc_placed_op *ops;
    sc_script_instruction *instructions;
    sc_script_message *messages[SC_N_STREAMS];
    int n_works, n_ops, n_instructions, n_messages[SC_N_STREAMS];
    sc_map op_at;
} sc_script;

void sc_script_free(sc_script *script);

/* Whether that pipeline rank has one of several copies of the tied embedding. */
bool sc_script_shares_embedding(const sc_rehearsal *plan, int pipeline_rank);

#endif
