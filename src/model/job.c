#include "model/job.h"

#include <stddef.h>

const char *const sc_dtype_names[] = {"fp32", "fp16", "bf16", "fp8", "fp4", "index", "mask", NULL};
const char *const sc_precision_names[] = {"fp32", "fp16", "bf16", "fp8", "fp4", NULL};
const char *const sc_optimizer_names[] = {"adamw", "sgd", "lamb", "muon", NULL};
const char *const sc_attention_names[] = {"flash", "standard", NULL};
const char *const sc_gradient_names[] = {"default", "fp32", "bf16", "fp16", NULL};
const char *const sc_moment_names[] = {"default", "fp32", "bf16", "fp16", "int8", NULL};
const char *const sc_master_names[] = {"default", "fp32", "none", NULL};
const char *const sc_loss_names[] = {"default", "full", "chunked", "fused", NULL};
const char *const sc_cp_kind_names[] = {"default", "ring", "alltoall", "allgather", NULL};
const char *const sc_dispatcher_names[] = {"default", "alltoall", "allgather",
                                           "deepep",  "hybridep", NULL};
const char *const sc_switch_names[] = {"default", "no", "yes", NULL};
const char *const sc_fp8_recipe_names[] = {"default",   "delayed", "tensorwise", "rowwise",
                                           "blockwise", "mxfp8",   NULL};
const char *const sc_routing_names[] = {"balanced", "learned", NULL};
const char *const sc_method_names[] = {"sft", "dpo", NULL};
const char *const sc_quantization_names[] = {"none", "nf4", "gptq4", "int8", NULL};
const char *const sc_module_names[] = {"core_attn", "layernorm", "moe_act",        "mla_up_proj",
                                       "mlp",       "moe",       "shared_experts", NULL};

/* Every set of the bits, so that each is a choice like any other. */
const char *const sc_offload_names[] = {"none",
                                        "optimizer",
                                        "weights",
                                        "optimizer,weights",
                                        "activations",
                                        "optimizer,activations",
                                        "weights,activations",
                                        "optimizer,weights,activations",
                                        NULL};

const sc_framework_traits *sc_job_traits(const sc_job *job)
{
    static const sc_framework_traits usual = SC_USUAL_TRAITS;
    return job->framework ? job->framework : &usual;
}

static int storage_bytes(sc_storage storage)
{
    return storage == SC_STORE_FP32 ? 4 : storage == SC_STORE_INT8 ? 1 : 2;
}

static sc_storage storage_of(const sc_job *job, int bytes)
{
    return bytes >= 4 ? SC_STORE_FP32 : job->precision == SC_FP16 ? SC_STORE_FP16 : SC_STORE_BF16;
}

bool sc_job_has_master(const sc_job *job)
{
    return job->precision != SC_FP32 &&
           (job->master_weights ? job->master_weights == SC_MASTER_FP32
                                : !sc_job_traits(job)->no_master_weights);
}

/* The weights that the optimizer steps are fp32, or else 16 bits wide. */
static int stepped_bytes(const sc_job *job)
{
    return job->precision == SC_FP32 || sc_job_has_master(job) ? 4 : 2;
}

int sc_job_moment_bytes(const sc_job *job)
{
    return job->moment_precision ? storage_bytes(job->moment_precision) : stepped_bytes(job);
}

/* Where a flag adds or removes the master weights, the gradients follow the stepped weights. */
static int gradient_bytes(const sc_job *job)
{
    const sc_framework_traits *framework = sc_job_traits(job);
    const int own =
        job->precision == SC_FP16 ? framework->fp16_gradient_bytes : framework->bf16_gradient_bytes;
    const bool as_usual =
        job->precision != SC_FP32 && sc_job_has_master(job) != framework->no_master_weights;
    const int usual = as_usual ? own : stepped_bytes(job);
    return job->grad_precision && job->grad_precision != storage_of(job, usual)
               ? storage_bytes(job->grad_precision)
               : usual;
}

sc_job sc_job_resolved(const sc_job *job)
{
    const sc_framework_traits *framework = sc_job_traits(job);
    sc_job out = *job;
    if (!job->grad_precision)
        out.grad_precision = storage_of(job, gradient_bytes(job));
    if (!job->moment_precision)
        out.moment_precision = storage_of(job, stepped_bytes(job));
    if (!job->master_weights)
        out.master_weights = stepped_bytes(job) == 4 ? SC_MASTER_FP32 : SC_MASTER_NONE;
    if (!job->loss)
        out.loss = framework->chunks_loss ? SC_LOSS_CHUNKED : SC_LOSS_FULL;
    if (!job->cp_kind)
        out.cp_kind = framework->gathers_keys ? SC_CP_ALLGATHER : SC_CP_RING;
    if (!job->dispatcher)
        out.dispatcher = SC_DISPATCH_ALLTOALL;
    if (!job->fp8_recipe)
        out.fp8_recipe = framework->fp8_recipe ? framework->fp8_recipe : SC_FP8_DELAYED;
    if (!job->compile &&
        (framework->compiles_functions || (framework->compiles_casts && job->precision >= SC_FP8)))
        out.compile = SC_SWITCH_YES;
    if (!job->etp)
        out.etp = 1;
    sc_switch *const switches[] = {&out.tp_overlap, &out.ep_overlap,  &out.cuda_graphs,
                                   &out.compile,    &out.fp8_weights, NULL};
    for (sc_switch *const *one = switches; *one; one++)
        **one = **one ? **one : SC_SWITCH_NO;
    return out;
}

/* Only FlexAttention takes keys that were gathered. */
bool sc_job_has_portable_attention(const sc_job *job, int cp)
{
    const sc_framework_traits *framework = sc_job_traits(job);
    return framework->portable_attention ||
           (framework->gathers_keys && cp > 1 && job->cp_kind != SC_CP_ALLTOALL);
}

/* Mixed precision keeps 16-bit weights for the passes, and in the optimizer an fp32 master copy and
 * fp32 moments: with Adam and 16-bit gradients, the 2 + 2 + 12 bytes of Rajbhandari et al. (2020).
 * Frameworks differ in how wide the gradients are, and in whether there is a master at all. */
sc_state_bytes sc_job_state_bytes(const sc_job *job)
{
    const int gradients = gradient_bytes(job);
    const bool widens = job->precision == SC_FP16 && gradients < 4 && sc_job_has_master(job);
    return (sc_state_bytes){.weights = sc_dtype_bytes(sc_job_dtype(job)),
                            .gradients = gradients,
                            .optimizer =
                                4 * sc_job_has_master(job) +
                                sc_optimizer_moments(job->optimizer) * sc_job_moment_bytes(job) +
                                (widens ? sc_job_traits(job)->fp16_optimizer_extra_bytes : 0)};
}

sc_dtype sc_job_dtype(const sc_job *job)
{
    return job->precision >= SC_FP8 ? SC_BF16 : job->precision;
}

sc_dtype sc_job_gradient_dtype(const sc_job *job)
{
    return sc_job_state_bytes(job).gradients >= 4 ? SC_FP32 : sc_job_dtype(job);
}

bool sc_dtype_is_float(sc_dtype dtype)
{
    return dtype <= SC_FP8;
}

int sc_optimizer_moments(sc_optimizer optimizer)
{
    return optimizer == SC_SGD || optimizer == SC_MUON ? 1 : 2;
}
