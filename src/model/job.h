/* How a model is trained: the settings that decide its op list, apart from the layout. */
#ifndef SC_JOB_H
#define SC_JOB_H
#include <stdbool.h>
#include <stdint.h>

/* The first four are also a job's precisions. */
typedef enum { SC_FP32, SC_FP16, SC_BF16, SC_FP8, SC_INDEX, SC_MASK } sc_dtype;
typedef enum { SC_ADAMW, SC_SGD, SC_LAMB } sc_optimizer;
typedef enum { SC_FLASH, SC_STANDARD } sc_attention;

extern const char *const sc_dtype_names[], *const sc_precision_names[];
extern const char *const sc_optimizer_names[], *const sc_attention_names[];

/* How a framework builds its layers and holds its parameters. src/framework has one for each. */
typedef struct {
    const char *name;
    bool unfused; /* Hugging Face modules, op by op */
    bool eager;   /* plain PyTorch around fused attention; priced by factors, not by more ops */
    bool sequence_parallel; /* with tp > 1, norms and residuals hold 1/tp of the tokens */
    int vocab_multiple;     /* the vocabulary is padded to a multiple of this times tp */
    bool no_master_weights; /* a 16-bit model keeps its optimizer state in 16 bits too */
    int bf16_gradient_bytes, fp16_gradient_bytes; /* for each parameter, on every replica */
    int fp16_optimizer_extra_bytes; /* an fp32 copy of the gradient inside the optimizer */
} sc_framework_traits;

/* framework/setting_rows.h has a row for each member but the last. */
typedef struct {
    int seq_len;
    sc_dtype precision;
    sc_optimizer optimizer;
    sc_attention attention;
    const sc_framework_traits *framework; /* NULL: none is named */
    double dropout;            /* probability; a config.json's own figures are not used */
    bool no_sequence_parallel; /* whatever the framework offers */
} sc_job;

/* The piece of a cutpoint that one device runs at a time. All are at least 1. */
typedef struct {
    int microbatch, tp, cp, ep;
} sc_shard;

/* For a job that names no framework: a usual trainer, with fused kernels and fp32 gradients. */
/* clang-format off */
#define SC_USUAL_TRAITS {.name = "any", .sequence_parallel = true, .vocab_multiple = 1,            \
                         .bf16_gradient_bytes = 4, .fp16_gradient_bytes = 4}
/* clang-format on */

const sc_framework_traits *sc_job_traits(const sc_job *job); /* never NULL */

/* Bytes for each parameter, before any sharding. */
typedef struct {
    double weights, gradients, optimizer;
} sc_state_bytes;

sc_state_bytes sc_job_state_bytes(const sc_job *job);

/* What activations and weights are stored in: fp8 jobs keep bf16 outside their GEMMs. */
sc_dtype sc_job_dtype(const sc_job *job);
sc_dtype sc_job_gradient_dtype(const sc_job *job); /* what weight gradients accumulate in */

int sc_dtype_bytes(sc_dtype dtype); /* an index is int64, a mask one byte */
bool sc_dtype_is_float(sc_dtype dtype);
int sc_optimizer_moments(sc_optimizer optimizer); /* SGD keeps one, for momentum */

#endif
