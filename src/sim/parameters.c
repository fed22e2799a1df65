#include "sim/parameters.h"

/* DPO's reference is a frozen copy of the model. Under LoRA the frozen model itself serves. */
static sc_state_bytes model_bytes(const sc_job *job)
{
    sc_state_bytes bytes = sc_job_state_bytes(job);
    if (job->lora)
        return (sc_state_bytes){.weights = bytes.weights};
    bytes.weights *= job->method == SC_METHOD_DPO ? 2 : 1;
    return bytes;
}

static sc_state_bytes adapter_bytes(const sc_job *job)
{
    sc_job own = *job;
    if (sc_job_traits(job)->fp32_adapters) {
        own.precision = SC_FP32;
        own.grad_precision = SC_STORE_DEFAULT;
    }
    return sc_job_state_bytes(&own);
}

/* With their scales. NF4 has an fp32 one for 64 weights (Dettmers et al., 2023), and GPTQ 16 bits
 * and a 4-bit zero for 128. That of a whole int8 row is too little to count. */
static sc_state_bytes quantized_bytes(const sc_job *job)
{
    static const double bytes[] = {[SC_QUANTIZE_NONE] = 2,
                                   [SC_QUANTIZE_NF4] = 0.5 + 4.0 / 64,
                                   [SC_QUANTIZE_GPTQ4] = 0.5 + 2.5 / 128,
                                   [SC_QUANTIZE_INT8] = 1};
    return (sc_state_bytes){.weights = bytes[job->quantize]};
}

static const struct {
    sc_state_bytes (*bytes)(const sc_job *job);
    sc_group_kind peers;  /* the ranks that compute with the same parameters */
    sc_group_kind shards; /* those of them that share a copy under ZeRO */
} classes[SC_N_PARAMETER_CLASSES] = {
    [SC_DENSE] = {model_bytes, SC_GROUP_DP, SC_GROUP_SHARDS},
    [SC_EXPERT] = {model_bytes, SC_GROUP_EXPERT_DP, SC_GROUP_EXPERT_SHARDS},
    [SC_ADAPTER] = {adapter_bytes, SC_GROUP_DP, SC_GROUP_SHARDS},
    [SC_QUANTIZED] = {quantized_bytes, SC_GROUP_DP, SC_GROUP_SHARDS},
};

sc_state_bytes sc_parameter_bytes(sc_parameter_class c, const sc_job *job)
{
    return classes[c].bytes(job);
}

sc_sharding sc_sharding_of(const sc_layout *layout, const sc_runtime *runtime)
{
    const int zero = layout->zero;
    const bool keeps_gathered = zero == 3 && runtime->keeps_gathered && layout->mesh.pp > 1;
    sc_sharding sharding = {.splits_gradients = zero >= 2,
                            .splits_weights = zero == 3,
                            .reduces_layers = zero >= 2 && !keeps_gathered,
                            .gathers_layers = zero == 3 && !keeps_gathered};
    const sc_mesh mesh = layout->mesh;
    const int copies = sc_mesh_replicas(mesh), dense = mesh.dp * mesh.cp,
              expert = sc_mesh_group_size(mesh, SC_GROUP_EXPERT_DP);
    for (sc_parameter_class c = 0; c < SC_N_PARAMETER_CLASSES; c++) {
        const sc_group_kind peers = classes[c].peers, shards = classes[c].shards;
        const int count = peers == SC_GROUP_DP ? dense : expert;
        if (zero == 0)
            sharding.groups[c] =
                (sc_parameter_groups){SC_GROUP_SELF, peers, 1, count, SC_GROUP_SELF};
        else if (runtime->copies_weights)
            sharding.groups[c] = (sc_parameter_groups){peers, SC_GROUP_SELF, count, 1, shards};
        else
            sharding.groups[c] =
                (sc_parameter_groups){shards, SC_GROUP_REPLICAS, count / copies, copies, shards};
    }
    return sharding;
}
