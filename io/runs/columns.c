/* The columns of a table of runs, and their other names: our own flags' and plans', and those of
 * Megatron, DeepSpeed, torchtitan and Hugging Face's configs. */
#include "io/runs/row.h"

#include "base/alloc.h"

#include <ctype.h>
#include <string.h>

/* clang-format off */
const sc_column sc_row_columns[] = {
    {.name = "hidden", .others = "hidden_size d_model n_embd"},
    {.name = "layers", .others = "num_layers n_layers n_layer num_hidden_layers"},
    {.name = "heads", .others = "num_heads n_heads n_head num_attention_heads"},
    {.name = "seq", .others = "seq_len seq_length sequence_length context_length"},
    {.name = "arch"},
    {.name = "kv_heads", .others = "num_kv_heads n_kv_heads num_key_value_heads num_query_groups"},
    {.name = "head_dim", .others = "head_size kv_channels"},
    {.name = "ffn", .others = "ffn_size ffn_dim ffn_hidden ffn_hidden_size intermediate_size d_ff"},
    {.name = "vocab", .others = "vocab_size"},
    {.name = "gated_mlp", .others = "gated swiglu"},
    {.name = "tied_embeddings", .others = "tied tie_embeddings tie_word_embeddings"},
    {.name = "experts", .others = "num_experts n_experts num_local_experts n_routed_experts"},
    {.name = "topk", .others = "moe_router_topk num_experts_per_tok"},
    {.name = "expert_ffn", .others = "moe_ffn_hidden_size moe_intermediate_size"},
    {.name = "model_extra"},

    {.name = "gpu", .others = "hardware gpu_type gpu_name gpu_model", .is_free_text = true},
    {.name = "gpu_mem_gib", .others = "gpu_mem gpu_memory", .unit = "GiB",
     .stems = "gpu_mem gpu_memory"},
    {.name = "gpus_per_node", .others = "nproc_per_node"},
    {.name = "network", .others = "interconnect fabric network_bandwidth", .is_free_text = true,
     .unclear = "bandwidth network_gbps network_gbit"},
    {.name = "framework", .others = "for", .is_free_text = true},
    {.name = "precision", .others = "dtype torch_dtype mixed_precision", .unclear = "bf16 fp16 fp8"},
    {.name = "attention", .others = "attn attn_implementation flash_attention flash_attn"},
    {.name = "optimizer", .others = "optim optimiser"},
    {.name = "seq_parallel", .others = "sequence_parallel"},
    {.name = "dropout"},

    {.name = "gpus", .others = "num_gpus n_gpus world_size"},
    {.name = "nodes", .others = "num_nodes n_nodes"},
    {.name = "dp", .others = "dp_size dp_degree data_parallel data_parallel_size"},
    {.name = "tp", .others = "tp_size tp_degree tensor_parallel tensor_parallel_size "
                             "tensor_parallel_degree tensor_model_parallel_size",
     .unclear = "mp mp_degree model_parallel_size"},
    {.name = "pp", .others = "pp_size pp_degree pipeline_parallel pipeline_parallel_size "
                             "pipeline_parallel_degree pipeline_model_parallel_size"},
    {.name = "cp", .others = "cp_size cp_degree context_parallel context_parallel_size "
                             "context_parallel_degree"},
    {.name = "ep", .others = "ep_size ep_degree expert_parallel expert_parallel_size "
                             "expert_parallel_degree expert_model_parallel_size"},
    {.name = "vpp", .others = "chunks vp vpp_size vpp_degree virtual_pipeline_model_parallel_size",
     .unclear = "num_layers_per_virtual_pipeline_stage"},
    {.name = "mbs", .others = "microbatch micro_batch_size per_device_train_batch_size "
                              "train_micro_batch_size_per_gpu micro_bs per_device_batch_size",
     .unclear = "local_batch_size per_gpu_batch"},
    {.name = "microbatches", .others = "num_microbatches gradient_accumulation_steps grad_accum"},
    {.name = "global_batch", .others = "gbs global_batch_size train_batch_size",
     .unclear = "batch batch_size bs"},
    {.name = "zero", .others = "zero_stage", .unclear = "fsdp sharding_stage"},
    {.name = "recompute", .others = "recomputation recompute_granularity activation_checkpointing "
                                    "gradient_checkpointing"},
    {.name = "schedule", .others = "pipeline_schedule"},
    {.name = "scheduler"}, /* of the learning rate or the cluster, and so no typo */
    {.name = "stage_layers"},

    {.name = "status"},
    {.name = "iter_s", .others = "step_time iter_time iteration_time", .unit = "s",
     .stems = "iter step step_time iter_time iteration_time"},
    {.name = "mem_bytes", .others = "peak peak_mem peak_memory", .unit = "B",
     .stems = "mem peak peak_mem peak_memory"},
    {.name = "mem_kind"},
    {.name = "mem_scope"},
    {0}};
/* clang-format on */

/* The first name of each list is ours. */
static const struct {
    const char *column, *names;
} spellings[] = {
    {"precision", "bf16 bfloat16 torch.bfloat16 bf16-mixed amp_bf16 mixed_bfloat16"},
    {"precision", "fp16 float16 torch.float16 half 16-mixed fp16-mixed amp_fp16 mixed_float16"},
    {"precision", "fp32 float32 torch.float32 float 32-true tf32"},
    {"precision", "fp8 float8 amp_fp8 e4m3 fp8_e4m3 float8_e4m3fn"},
    {"attention",
     "flash flash2 flash3 fa fa2 fa3 flash_attn flash_attn_2 flash_attn_3 flash_attention "
     "flash_attention_2 flash_attention_3 sdpa fused yes true 1"},
    {"attention", "standard eager unfused no false 0"},
    {"optimizer", "adamw adam fused_adam fused_adamw adamw_torch adamw_torch_fused"},
    {"recompute", "none no off false 0"},
    {"recompute", "full yes on true 1"},
    {"zero", "0 zero0 stage0 off no false"},
    {"zero", "1 zero1 stage1"},
    {"zero", "2 zero2 stage2 shard_grad_op"},
    {"zero", "3 zero3 stage3 full_shard fsdp"},
    {"schedule", "interleaved interleaved_1f1b"},
    {"arch", "gpt gpt2 gpt3"},
    {"arch", "llama llama2 llama3 llama3.1 mistral"},
    {"arch", "deepseek deepseek_v2 deepseek_v3"},
    {"status", "ok success succeeded completed done"},
    {"status", "oom out_of_memory cuda_oom"},
    {"status", "failed fail error crashed"},
    {"mem_kind", "reserved max_memory_reserved"},
    {"mem_kind", "allocated max_memory_allocated"},
    {"mem_scope", "max_over_ranks max"},
};

bool sc_row_spells(sc_row row, const char *column, const char *name)
{
    const char *cell = sc_row_cell(row, column);
    const size_t length = strlen(name);
    if (!isalnum((unsigned char)cell[0])) /* Marks do not count in names, but -1 is not 1. */
        return false;
    for (int i = 0; i < SC_COUNT(spellings); i++)
        if (strcmp(spellings[i].column, column) == 0 &&
            strncmp(spellings[i].names, name, length) == 0 && spellings[i].names[length] == ' ')
            return sc_names_have(spellings[i].names, cell);
    return sc_names_have(name, cell);
}
