/* A work: the op list of one cutpoint on one device, with the shapes of its tensors and no data.
 * Measuring, memory and estimates all read it, so they cannot disagree. */
#ifndef SC_WORK_H
#define SC_WORK_H
#include "base/arith.h"
#include "base/collective.h"
#include "base/error.h"
#include "model/op.h"

typedef enum {
    SC_ACTIVATION, /* made by an op */
    SC_INPUT,      /* from the cutpoint before, which wants its gradient */
    SC_DATA,       /* ids, labels or pixels of this microbatch; no gradient */
    SC_TABLE,      /* constants that all layers and microbatches of a device share; no gradient */
    SC_PARAMETER,
    SC_STATE, /* the optimizer's; positive */
} sc_role;

typedef struct {
    int64_t rows, cols;
    sc_dtype dtype;
    sc_role role;
    int64_t limit;           /* of index data: values lie below it; 0 asks for a permutation */
    bool tied;               /* a parameter that an earlier cutpoint owns */
    bool expert;             /* a parameter that expert parallelism shards */
    bool adapter, quantized; /* a parameter of LoRA's own; a frozen one that is stored narrow */
    bool frozen;             /* a parameter that gets no gradient */
    bool rerun, dropped;     /* --recompute-modules runs its op again; and does not keep it */
    double idle;             /* the share of such a parameter that a token does not meet */
} sc_tensor;

typedef enum { SC_AXIS_TP, SC_AXIS_CP, SC_AXIS_EP, SC_AXIS_ETP } sc_axis;

/* Traffic inside a cutpoint. It is priced from the links, and is no part of the measured time. */
typedef struct {
    sc_collective operation;
    sc_axis axis;
    bool backward;
    int64_t bytes;
    int count;
    int behind_op; /* it runs beside this op's `behind_pass`; -1 if nothing hides it */
    sc_pass behind_pass;
    int top_k;  /* > 0: a dispatcher's all-to-all, whose bytes hold so many copies of each token */
    bool rerun; /* --recompute-modules runs it again */
} sc_exchange;

typedef struct sc_work {
    int batch, seq_len;
    sc_dtype gradient_dtype; /* of parameters; other gradients have their tensor's dtype */
    sc_tensor *tensors;      /* [0] is not used */
    sc_op *ops;
    sc_exchange *exchanges;
    int n_tensors, n_ops, n_exchanges;
    int output;            /* the tensor whose gradient starts the backward pass; 0 in an update */
    int64_t carried_bytes; /* passed on beside the output, such as an encoder's result */
    int64_t routing_bytes; /* saved for backward by bookkeeping that no op stands for */
    /* The framework's; see extra_bytes.h. */
    int64_t extra_saved_bytes, extra_working_bytes, extra_selective_bytes, least_working_bytes;
    int logits; /* the head's tensor of them, or 0; every later tensor belongs to the loss */
    /* Of the ops that are marked fp8: SC_FP8 or SC_FP4, and how they scale. */
    sc_dtype narrow_dtype;
    sc_fp8_recipe recipe;
    double narrow_saved_bytes; /* > 0: they save their input in so many bytes for each value */
    bool portable_attention;   /* as the job's */
    bool fused_experts;        /* as the job's */
    /* Where sequences are uneven, these ops are of the mean length, and memory is that work's. */
    struct sc_work *longest;
} sc_work;

sc_work *sc_work_create(int batch, int seq_len, sc_dtype gradient_dtype);
void sc_work_free(sc_work *work); /* Accepts NULL. */

/* Both give the new item's index. */
int sc_work_add_tensor(sc_work *work, sc_tensor tensor);
int sc_work_add_op(sc_work *work, sc_op op);
void sc_work_add_exchange(sc_work *work, sc_exchange exchange);

sc_view sc_work_whole(const sc_work *work, int tensor);

/* SC_ERR_INPUT: the tensors exceed SC_MAX_WORK_BYTES. Sums over a checked work cannot overflow. */
sc_status sc_work_check(const sc_work *work, sc_error *err);

/* One optimizer step over that many parameters, or over 2^26 of them: beyond any cache, its time
 * grows in proportion. */
sc_work *sc_work_create_update(const sc_job *job, int64_t parameters);

static inline int64_t sc_tensor_bytes(const sc_tensor *tensor)
{
    return sc_mul(sc_mul(tensor->rows, tensor->cols), sc_dtype_bytes(tensor->dtype));
}

#endif
