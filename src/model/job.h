/* How a model is trained: the settings that decide its op list, apart from the layout. */
#ifndef SC_JOB_H
#define SC_JOB_H
#include <stdbool.h>
#include <stdint.h>

/* The first four are also a job's precisions. */
typedef enum { SC_FP32, SC_FP16, SC_BF16, SC_FP8, SC_INDEX, SC_MASK } sc_dtype;
typedef enum { SC_ADAMW, SC_SGD, SC_LAMB } sc_optimizer;
typedef enum { SC_FLASH, SC_STANDARD } sc_attention;
typedef enum {
    SC_FOR_ANY,
    SC_FOR_MEGATRON,
    SC_FOR_TORCHTITAN,
    SC_FOR_DEEPSPEED,
    SC_FOR_NANOTRON,
    SC_FOR_PYTORCH,
    SC_FOR_VARUNA,
    SC_FOR_PIPEDREAM,
    SC_FOR_2BW,
    SC_N_FRAMEWORKS
} sc_framework_id;

extern const char *const sc_dtype_names[], *const sc_precision_names[];
extern const char *const sc_optimizer_names[], *const sc_attention_names[];
extern const char *const sc_framework_names[];

typedef struct {
    int seq_len;
    sc_dtype precision;
    sc_optimizer optimizer;
    sc_attention attention;
    sc_framework_id framework;
    double dropout;            /* probability; a config.json's own figures are not used */
    bool no_sequence_parallel; /* no sequence parallelism, whatever the framework offers; for
                                  `predict` */
} sc_job;

/* The piece of a cutpoint that one device runs at a time. All are at least 1. */
typedef struct {
    int microbatch, tp, cp, ep;
} sc_shard;

/* How a framework builds its layers. */
typedef struct {
    bool unfused; /* Hugging Face modules, op by op */
    bool eager;   /* plain PyTorch around fused attention; priced by factors, not by more ops */
    bool sequence_parallel; /* with tp > 1, norms and residuals hold 1/tp of the tokens */
    int vocab_multiple;     /* the vocabulary is padded to a multiple of this times tp */
    bool no_master_weights; /* a 16-bit model keeps its optimizer state in 16 bits too */
    int bf16_gradient_bytes, fp16_gradient_bytes; /* for each parameter, on every replica */
    int fp16_optimizer_extra_bytes; /* an fp32 copy of the gradient inside the optimizer */
} sc_framework_traits;

const sc_framework_traits *sc_framework_traits_of(sc_framework_id framework);

/* Bytes for each parameter, before any sharding. */
typedef struct {
    double weights, gradients, optimizer;
} sc_state_bytes;

sc_state_bytes sc_job_state_bytes(const sc_job *job);

/* What activations and weights are stored in: fp8 jobs keep bf16 outside their matrix products. */
sc_dtype sc_job_dtype(const sc_job *job);
sc_dtype sc_job_gradient_dtype(const sc_job *job); /* what weight gradients accumulate in */

int sc_dtype_bytes(sc_dtype dtype); /* an index is int64, a mask one byte */
bool sc_dtype_is_float(sc_dtype dtype);
int sc_optimizer_moments(sc_optimizer optimizer); /* SGD keeps one, for momentum */

#endif
