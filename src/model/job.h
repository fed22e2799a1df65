/* How a model is trained: the settings that decide its op list, apart from the layout. */
#ifndef SC_JOB_H
#define SC_JOB_H
#include <stdbool.h>
#include <stdint.h>

/* The first five are also a job's precisions. No tensor is stored in fp4. */
typedef enum { SC_FP32, SC_FP16, SC_BF16, SC_FP8, SC_FP4, SC_INDEX, SC_MASK } sc_dtype;
typedef enum { SC_ADAMW, SC_SGD, SC_LAMB, SC_MUON } sc_optimizer;
typedef enum { SC_FLASH, SC_STANDARD } sc_attention;

/* In these, the first value leaves the choice to the framework; see sc_job_resolved. */
typedef enum {
    SC_STORE_DEFAULT,
    SC_STORE_FP32,
    SC_STORE_BF16,
    SC_STORE_FP16,
    SC_STORE_INT8
} sc_storage;
typedef enum { SC_MASTER_DEFAULT, SC_MASTER_FP32, SC_MASTER_NONE } sc_master;

/* A chunked loss takes a few tokens at a time through the head and back, so that no microbatch's
 * logits are ever whole. A fused one does that inside one kernel, as Liger's does. */
typedef enum { SC_LOSS_DEFAULT, SC_LOSS_FULL, SC_LOSS_CHUNKED, SC_LOSS_FUSED } sc_loss;

/* How cp's ranks share attention: keys go round a ring, heads are exchanged for tokens (Ulysses),
 * or all keys are gathered. */
typedef enum { SC_CP_DEFAULT, SC_CP_RING, SC_CP_ALLTOALL, SC_CP_ALLGATHER } sc_cp_kind;

/* How tokens reach their experts. */
typedef enum {
    SC_DISPATCH_DEFAULT,
    SC_DISPATCH_ALLTOALL,
    SC_DISPATCH_ALLGATHER,
    SC_DISPATCH_DEEPEP,
    SC_DISPATCH_HYBRIDEP
} sc_dispatcher;

typedef enum { SC_SWITCH_DEFAULT, SC_SWITCH_NO, SC_SWITCH_YES } sc_switch;
typedef enum {
    SC_FP8_DEFAULT,
    SC_FP8_DELAYED,
    SC_FP8_TENSORWISE,
    SC_FP8_ROWWISE,
    SC_FP8_BLOCKWISE,
    SC_FP8_MXFP8
} sc_fp8_recipe;

typedef enum { SC_ROUTING_BALANCED, SC_ROUTING_LEARNED } sc_routing;
typedef enum {
    SC_QUANTIZE_NONE,
    SC_QUANTIZE_NF4,
    SC_QUANTIZE_GPTQ4,
    SC_QUANTIZE_INT8
} sc_quantization;
typedef enum { SC_METHOD_SFT, SC_METHOD_DPO } sc_method;

enum { SC_OFFLOAD_OPTIMIZER = 1, SC_OFFLOAD_WEIGHTS = 2, SC_OFFLOAD_ACTIVATIONS = 4 };

/* What selective recomputation runs again, by Megatron-LM's names. Profiles store these bits. */
enum {
    SC_MODULE_CORE_ATTN = 1,
    SC_MODULE_LAYERNORM = 2,
    SC_MODULE_MOE_ACT = 4,
    SC_MODULE_MLA_UP_PROJ = 8,
    SC_MODULE_MLP = 16,
    SC_MODULE_MOE = 32,
    SC_MODULE_SHARED_EXPERTS = 64,
};

enum { SC_NAMES_BYTES = 96 }; /* of a list of names, with its commas and its NUL */

extern const char *const sc_cp_kind_names[], *const sc_dispatcher_names[], *const sc_switch_names[];
extern const char *const sc_fp8_recipe_names[], *const sc_routing_names[], *const sc_method_names[];
extern const char *const sc_quantization_names[], *const sc_offload_names[],
                                                      *const sc_module_names[];
extern const char *const sc_gradient_names[], *const sc_moment_names[];
extern const char *const sc_master_names[], *const sc_loss_names[];
extern const char *const sc_dtype_names[], *const sc_precision_names[];
extern const char *const sc_optimizer_names[], *const sc_attention_names[];

struct sc_part_use;
struct sc_extra_bytes;

/* How a framework builds its layers and holds its parameters. src/framework has one for each. */
typedef struct {
    const char *name;
    bool unfused; /* Hugging Face modules, op by op */
    bool eager;   /* plain PyTorch around fused attention; priced by factors, not by more ops */
    bool holds_unfused;      /* its memory is that of Hugging Face's modules all the same */
    bool sequence_parallel;  /* with tp > 1, norms and residuals hold 1/tp of the tokens */
    int vocab_multiple;      /* the vocabulary is padded to a multiple of this times tp */
    bool gathers_keys;       /* with cp it all-gathers keys and values, where others use a ring */
    bool portable_attention; /* FlashAttention-2 or FlexAttention, as sc_job_has_portable_attention
                              */
    /* Selective recomputation keeps what GEMMs and attention made, and runs the rest again. */
    bool reruns_between_gemms;
    bool reruns_every_other_gemm; /* and of a block's dense GEMMs, the second, fourth and so on */
    bool routes_gathered; /* The ranks that split an expert each route and send all their tokens. */
    /* Its names for the modules that LoRA targets, as in adapters.c; NULL for Hugging Face's. */
    const char *module_names;
    bool recasts_inputs; /* Its fp8 GEMMs save their input in 16 bits and cast it again. */
    int loss_chunks;     /* of its chunked loss; 0 for SC_USUAL_LOSS_CHUNKS */
    /* Adds what its module for one part holds beyond our ops (extra_bytes.h). May be NULL. */
    void (*add_extra_bytes)(const struct sc_part_use *use, struct sc_extra_bytes *extra);

    /* Its defaults. */
    bool chunks_loss;
    sc_fp8_recipe fp8_recipe; /* 0 for delayed scaling */
    bool compiles_functions;  /* It compiles the loss, gates and rope, but never a whole block. */
    bool compiles_casts;      /* It compiles a narrow job, whose casts would be slow op by op. */
    bool fp32_adapters;       /* as peft keeps them, whatever the model's type */
    bool no_master_weights;   /* a 16-bit model keeps its optimizer state in 16 bits too */
    int bf16_gradient_bytes, fp16_gradient_bytes; /* for each parameter, on every replica */
    int fp16_optimizer_extra_bytes; /* an fp32 copy of the gradient inside the optimizer */
} sc_framework_traits;

enum { SC_USUAL_LOSS_CHUNKS = 8 }; /* as in torchtitan and torchtune */

/* framework/setting_rows.h has a row for each member but the last. */
typedef struct {
    int seq_len;
    sc_dtype precision;
    sc_optimizer optimizer;
    sc_attention attention;
    const sc_framework_traits *framework; /* NULL: none is named */
    double dropout;        /* probability; a config.json's own figures are not used */
    int framework_version; /* as SC_RELEASE counts; 0 for the newest. It picks `framework`. */
    sc_storage grad_precision, moment_precision;
    sc_master master_weights;
    sc_loss loss;      /* as asked for; a layout has the one that runs */
    int shard_size;    /* likewise */
    int image_patches; /* in each sequence; 0 leaves a vision tower out */
    int document_len;  /* of packed documents that do not see each other; 0 for one document */

    /* As asked for. What is lowered and priced has a layout's values (variant.h). */
    sc_cp_kind cp_kind;
    sc_dispatcher dispatcher;
    sc_switch tp_overlap, ep_overlap;
    int recompute_modules; /* bits; 0 for the framework's own selective recomputation */
    int etp;               /* ranks that split each expert */

    sc_switch cuda_graphs, compile, fp8_weights;
    sc_fp8_recipe fp8_recipe;
    sc_routing routing;
    int mtp;     /* further tokens that are predicted, each by a block of its own */
    int offload; /* bits */

    int lora;                          /* the adapters' rank; 0 trains every parameter */
    char lora_targets[SC_NAMES_BYTES]; /* modules, with commas between; empty for all */
    sc_quantization quantize;
    sc_method method;
    int mean_seq_len; /* of sequences of uneven length; 0 if all have seq_len */
    /* A rank steps without waiting for the gradients' norm, and takes the step back if that is too
     * large (Qi et al., 2024, section 4). Only runs have it: no framework that we export does. */
    bool post_validation;
    /* One kernel runs all local experts' GEMMs with their activation and casts, and reads the
     * experts' loads on the GPU. Likewise only runs have it. */
    bool fused_experts;
    /* Megatron-LM's GEMMs return their weights' gradients. Likewise only runs have it. */
    bool no_wgrad_fusion;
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

/* The job with the framework's own value in place of each default. */
sc_job sc_job_resolved(const sc_job *job);

/* Whether its layers run op by op. Compiled, Hugging Face's modules run as fused ones do. */
static inline bool sc_job_is_unfused(const sc_job *job)
{
    return sc_job_traits(job)->unfused && job->compile != SC_SWITCH_YES;
}

/* Whether its fused attention is FlashAttention-2's or Triton's, which do not use the asynchronous
 * instructions of Hopper and later GPUs, as cuDNN and FlashAttention-3 do. */
bool sc_job_has_portable_attention(const sc_job *job, int cp);

/* Bytes for each parameter, before any sharding. */
typedef struct {
    double weights, gradients, optimizer;
} sc_state_bytes;

sc_state_bytes sc_job_state_bytes(const sc_job *job);

/* What activations and weights are stored in: fp8 and fp4 jobs keep bf16 outside their GEMMs. */
sc_dtype sc_job_dtype(const sc_job *job);
sc_dtype sc_job_gradient_dtype(const sc_job *job); /* what weight gradients accumulate in */

bool sc_job_has_master(const sc_job *job);  /* an fp32 copy of 16-bit weights */
int sc_job_moment_bytes(const sc_job *job); /* of one moment of one parameter */

/* In sc_dtype's order, since C++ reads this too. No tensor is fp4, and an index is int64. */
static inline int sc_dtype_bytes(sc_dtype dtype)
{
    static const int bytes[] = {4, 2, 2, 1, 0, 8, 1};
    return bytes[dtype];
}

bool sc_dtype_is_float(sc_dtype dtype);
int sc_optimizer_moments(sc_optimizer optimizer); /* SGD and Muon keep one, for momentum */

#endif
