/* PipeDream, whose plans are made from graphs in src/pipedream, and PipeDream-2BW. */
#include "framework/record.h"

SC_CONDITION(is_graph, false)

const sc_framework sc_pipedream = {
    .traits = {.name = "pipedream",
               .vocab_multiple = 1,
               .bf16_gradient_bytes = 4,
               .fp16_gradient_bytes = 4},
    .schedules = SC_BIT(SC_1F1B),
    .zero_stages = SC_BIT(0),
    .recompute_kinds = SC_BIT(SC_RECOMPUTE_NONE),
    .job_rule =
        &(const sc_rule){
            "graph", "PipeDream is planned from a graph.txt; for a model, use --for pipedream-2bw",
            is_graph},
    .title = "PipeDream",
};

const sc_framework sc_pipedream_2bw = {
    .traits = {.name = "pipedream-2bw",
               .vocab_multiple = 1,
               .bf16_gradient_bytes = 4,
               .fp16_gradient_bytes = 2,
               .fp16_optimizer_extra_bytes = 4},
    .settings[SC_SETTING_precision]
        .spellings = {[SC_FP32] = "", [SC_FP16] = "fp16", [SC_BF16] = "bf16"},
    .schedules = SC_BIT(SC_2BW),
    .zero_stages = SC_BIT(0),
    .recompute_kinds = SC_ALL_OR_NONE,
    .title = "PipeDream-2BW",
    .no_export =
        "give its script the plan's dp as the width, pp as the depth, and the blocks of each stage",
};
