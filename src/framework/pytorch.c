/* Plain PyTorch: Hugging Face's modules under DDP and torch.distributed.pipelining. */
#include "framework/record.h"

const sc_framework sc_pytorch = {
    .traits = {.name = "pytorch",
               .unfused = true,
               .vocab_multiple = 1,
               .no_master_weights = true,
               .bf16_gradient_bytes = 2,
               .fp16_gradient_bytes = 2},
    .runtime.overlaps_gradients = true,
    /* An fp8 model is bf16 until the user's script converts its linear layers. */
    .settings[SC_SETTING_precision].spellings = {[SC_FP32] = "float32",
                                                 [SC_FP16] = "float16",
                                                 [SC_BF16] = "bfloat16",
                                                 [SC_FP8] = "bfloat16"},
    .settings[SC_SETTING_attention].spellings = {[SC_FLASH] = "sdpa", [SC_STANDARD] = "eager"},
    .schedules = SC_TORCH_SCHEDULES,
    .zero_stages = SC_BIT(0),
    .recompute_kinds = SC_ALL_OR_NONE,
    .rules = (const sc_rule *const[]){&sc_rule_filled, NULL},
    .title = "PyTorch",
    .checked = "2.13.0",
    .since = SC_RELEASE(2, 4),
    .settings_name = "stagecut_plan.py",
};
