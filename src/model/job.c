#include "model/job.h"

#include <stddef.h>

const char *const sc_dtype_names[] = {"fp32", "fp16", "bf16", "fp8", "index", "mask", NULL};
const char *const sc_precision_names[] = {"fp32", "fp16", "bf16", "fp8", NULL};
const char *const sc_optimizer_names[] = {"adamw", "sgd", "lamb", NULL};
const char *const sc_attention_names[] = {"flash", "standard", NULL};

const sc_framework_traits *sc_job_traits(const sc_job *job)
{
    static const sc_framework_traits usual = SC_USUAL_TRAITS;
    return job->framework ? job->framework : &usual;
}

/* Mixed precision keeps 16-bit weights for the passes, and in the optimizer an fp32 master copy and
 * fp32 moments: with Adam and 16-bit gradients, the 2 + 2 + 12 bytes of Rajbhandari et al. (2020).
 * Frameworks differ in how wide the gradients are, and in whether there is a master at all. */
sc_state_bytes sc_job_state_bytes(const sc_job *job)
{
    const sc_framework_traits *framework = sc_job_traits(job);
    const int moments = sc_optimizer_moments(job->optimizer);
    if (job->precision == SC_FP32)
        return (sc_state_bytes){.weights = 4, .gradients = 4, .optimizer = 4 * moments};

    const bool fp16 = job->precision == SC_FP16;
    return (sc_state_bytes){
        .weights = 2,
        .gradients = fp16 ? framework->fp16_gradient_bytes : framework->bf16_gradient_bytes,
        .optimizer = (framework->no_master_weights ? 2 * moments : 4 + 4 * moments) +
                     (fp16 ? framework->fp16_optimizer_extra_bytes : 0)};
}

sc_dtype sc_job_dtype(const sc_job *job)
{
    return job->precision == SC_FP8 ? SC_BF16 : job->precision;
}

sc_dtype sc_job_gradient_dtype(const sc_job *job)
{
    return sc_job_state_bytes(job).gradients >= 4 ? SC_FP32 : sc_job_dtype(job);
}

int sc_dtype_bytes(sc_dtype dtype)
{
    static const int bytes[] = {
        [SC_FP32] = 4, [SC_FP16] = 2, [SC_BF16] = 2, [SC_FP8] = 1, [SC_INDEX] = 8, [SC_MASK] = 1};
    return bytes[dtype];
}

bool sc_dtype_is_float(sc_dtype dtype)
{
    return dtype <= SC_FP8;
}

int sc_optimizer_moments(sc_optimizer optimizer)
{
    return optimizer == SC_SGD ? 1 : 2;
}
