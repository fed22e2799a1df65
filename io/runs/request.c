/* The hardware and software that a row describes. */
#include "io/runs/row.h"

#include "base/arith.h"
#include "cost/estimate.h"
#include "framework/rules.h"
#include "io/gpu_name.h"
#include "io/hardware_file.h"

#include <math.h>
#include <string.h>

/* Examples for fine-tuning are short, and those that are packed together do not see each other. The
 * length is assumed, unless the row gives `document_len`. */
enum { PACKED_EXAMPLE_TOKENS = 512 };

/* Deterministic attention does without the newer GPUs' own kernels. Each multiprocessor then
 * reaches about this, on an H100 as on a GB200: it fits the three timed runs of mcore in
 * docs/evidence.md. */
#define DETERMINISTIC_ATTENTION_TFLOPS 1.6

const char *const sc_row_problem_columns[] = {
    "gpu", "gpu_mem_gib", "gpus_per_node", "network",   "framework", "precision",
    "seq", "attention",   "seq_parallel",  "optimizer", "dropout",   NULL};

/* From gpu_mem_gib, else from the GPU's name; 0 if neither says. */
static sc_status read_memory(sc_row row, bool by_name, double *out, sc_error *err)
{
    const double named = by_name ? sc_gpu_name_read(sc_row_cell(row, "gpu")).memory_bytes : 0;
    *out = 0;
    SC_TRY(sc_csv_quantity(row.csv, row.index, "gpu_mem_gib", true, SC_DEVICE_MEMORY, out, err));
    if (fmod(*out, 1e9) == 0) /* Vendors write GB for GiB. */
        *out = *out / 1e9 * 0x1p30;
    if (*out > 0 && named > 0 && fabs(*out / named - 1) > SC_NOMINAL_MARGIN)
        return sc_fail(err, SC_ERR_INPUT, "its gpu has %s, and its gpu_mem_gib is %s; correct one",
                       sc_label_bytes(sc_whole(named)).text, sc_label_bytes(sc_whole(*out)).text);
    *out = *out > 0 ? *out : named;
    return SC_OK;
}

static sc_status read_node_size(sc_row row, int usual, int *out, sc_error *err)
{
    int nodes, gpus;
    SC_TRY(sc_row_int(row, "nodes", 0, 0, SC_MAX_GPUS, &nodes, err));
    SC_TRY(sc_row_int(row, "gpus", 0, 0, SC_MAX_GPUS, &gpus, err));
    return sc_row_int(row, "gpus_per_node", nodes && gpus ? (int)sc_ceil_div(gpus, nodes) : usual,
                      1, SC_MAX_GPUS, out, err);
}

/* Transformer Engine keeps the activations of that many layers on the host. A run chooses as many
 * as the compute hides, so they count as neither memory nor time. */
static sc_status read_offloaded_layers(sc_row row, sc_hardware *hardware, sc_error *err)
{
    int layers, offloaded = 0;
    SC_TRY(sc_row_int(row, "layers", 0, 1, SC_MAX_CUTPOINTS - 2, &layers, err));
    SC_TRY(sc_row_feature_int(row, "offload_layers", layers - 1, &offloaded, err));
    hardware->factors.of[SC_FACTOR_ACTIVATIONS] *= 1 - (double)offloaded / layers;
    return SC_OK;
}

static void read_determinism(sc_row row, sc_hardware *hardware)
{
    double *efficiency = &hardware->factors.of[SC_FACTOR_ATTENTION];
    if (sc_row_has_feature(row, "deterministic", false) && hardware->bf16_tflops > 0)
        *efficiency = fmin(*efficiency, DETERMINISTIC_ATTENTION_TFLOPS * hardware->multiprocessors /
                                            hardware->bf16_tflops);
}

sc_status sc_row_hardware(sc_row row, const sc_hardware *given, sc_hardware *out, sc_error *err)
{
    double nominal_bytes;
    SC_TRY(read_memory(row, !given, &nominal_bytes, err));
    if (given)
        *out = *given;
    else if (!sc_row_cell(row, "gpu")[0])
        return sc_fail(err, SC_ERR_INPUT, "its gpu is blank; fill it in, or give --hardware");
    else
        SC_TRY(sc_hardware_find(sc_row_cell(row, "gpu"), nominal_bytes, out, err));
    sc_hardware_resize(out, nominal_bytes);
    SC_TRY(read_node_size(row, out->gpus_per_node, &out->gpus_per_node, err));
    SC_TRY(sc_row_feature_int(row, "nvlink_domain", SC_MAX_GPUS, &out->nvlink_domain, err));
    SC_TRY(read_offloaded_layers(row, out, err));
    read_determinism(row, out);
    return sc_row_network(row, out, err);
}

/* A row that names no release ran on the newest that has its settings. If its GPU cannot run that
 * one, or it has torchtitan's old per-op policy, it gets the oldest, which holds the most. */
static void choose_generation(sc_row row, const sc_hardware *hardware, sc_job *job)
{
    if (!job->framework || job->framework_version)
        return;
    sc_error ignored;
    job->framework = &sc_generation_with_settings(job)->traits;
    const bool is_old = sc_names_have("per_op", sc_row_feature(row, "selective").text) ||
                        sc_estimate_check(hardware, job, &ignored) != SC_OK;
    for (const sc_framework *g = sc_framework_of(job)->older; is_old && g; g = g->older) {
        job->framework = &g->traits;
        job->framework_version = g->since;
    }
}

sc_status sc_row_job(sc_row row, sc_request *request, sc_error *err)
{
    sc_job *job = &request->job;
    SC_TRY(sc_row_framework(row, request, err));
    int precision = (int)sc_usual_precision(request->hardware, job->framework);
    int attention = (int)sc_usual_attention(request->hardware), optimizer = SC_ADAMW,
        splits_sequence;
    SC_TRY(sc_row_int(row, "seq", 0, 1, SC_MAX_DIMENSION, &job->seq_len, err));
    SC_TRY(sc_row_choice(row, "precision", sc_precision_names, &precision, err));
    SC_TRY(sc_row_choice(row, "attention", sc_attention_names, &attention, err));
    SC_TRY(sc_row_choice(row, "optimizer", sc_optimizer_names, &optimizer, err));
    SC_TRY(sc_row_switch(row, "seq_parallel", true, &splits_sequence, err));
    job->precision = (sc_dtype)precision;
    job->attention = (sc_attention)attention;
    job->optimizer = (sc_optimizer)optimizer;
    job->no_sequence_parallel = !splits_sequence;
    job->post_validation = sc_row_has_feature(row, "post_validation", false);
    job->fused_experts = sc_row_has_feature(row, "fused_experts", false);
    /* Megatron-Bridge's recipes switch it off under FSDP. */
    job->no_wgrad_fusion = sc_row_has_feature(row, "no_wgrad_fusion", false) ||
                           sc_row_has_feature(row, "megatron_fsdp", false);

    /* GPT-2's and GPT-3's recipes drop a tenth; those written for fused attention drop nothing. */
    if (job->attention == SC_STANDARD && sc_row_spells(row, "arch", "gpt"))
        job->dropout = 0.1;
    if (sc_row_cell(row, "dropout")[0])
        SC_TRY(sc_csv_number(row.csv, row.index, "dropout", 100, &job->dropout, err));
    if (sc_names_have("packed", sc_row_feature(row, "data").text))
        job->document_len = SC_MIN(job->seq_len, PACKED_EXAMPLE_TOKENS);
    SC_TRY(sc_row_settings(row, job, err));
    choose_generation(row, request->hardware, job);
    if (job->dropout >= 1)
        return sc_fail(err, SC_ERR_INPUT, "its dropout drops everything; give less than 1");
    return sc_estimate_check(request->hardware, job, err);
}
