#include "kernels/cuda/check/check.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "model/lower.h"
#include "model/transformer.h"

sc_status sc_check_open(sc_check *check, const char *device, sc_error *err)
{
    const sc_device_request request = {.local_ranks = 1, .gpu_index = 0};
    SC_TRY(sc_engine_open(device, &request, &check->engine, err));
    if (strcmp(check->engine.backend->name, "cuda") != 0)
        return sc_fail(err, SC_ERR_INPUT, "%s is not the CUDA plug-in", device);
    return sc_cuda_stream_open(&check->stream, false, err);
}

sc_status sc_check_close(sc_check *check, sc_status so_far, sc_error *err)
{
    sc_cuda_stream_close(check->engine.device, &check->stream);
    const sc_status status =
        sc_engine_finish(&check->engine, so_far == SC_OK ? err : &(sc_error){0});
    return so_far == SC_OK ? status : so_far;
}

void sc_check_note(sc_check_tally *tally, const char *name, double share)
{
    const bool missed = share < tally->target;
    fprintf(stderr, "  %-44s %5.1f%%%s\n", name, 100 * share, missed ? "  below the target" : "");
    tally->missed += missed;
    if (tally->count++ == 0 || share < tally->lowest) {
        tally->lowest = share;
        snprintf(tally->slowest, sizeof tally->slowest, "%s", name);
    }
}

void sc_check_print(const sc_check_tally *tally, const char *yardstick)
{
    printf("%s\t%d of %d reach %.0f%% of %s; lowest %.0f%% (%s)\n",
           tally->missed || !tally->count ? "MISS" : "pass", tally->count - tally->missed,
           tally->count, 100 * tally->target, yardstick, 100 * tally->lowest, tally->slowest);
}

bool sc_check_skips(const sc_engine *engine, sc_dtype precision)
{
    sc_error err;
    if (engine->backend->device.check_precision(engine->device, precision, &err) == SC_OK)
        return false;
    printf("skip\t%.*s\n", (int)strcspn(err.message, ";"), err.message);
    return true;
}

sc_status sc_check_time(sc_check *check, sc_program *program, sc_pass pass, double *each_s,
                        sc_error *err)
{
    const sc_device_api *api = &check->engine.backend->device;
    SC_TRY(api->timer_start(check->engine.device, err));
    for (int i = 0; i < SC_CHECK_REPEATS; i++)
        SC_TRY(sc_program_launch(program, pass, err));
    SC_TRY(api->timer_stop(check->engine.device, SC_CHECK_TIMEOUT_S, each_s, err));
    *each_s /= SC_CHECK_REPEATS;
    return SC_OK;
}

sc_status sc_check_stop(const sc_check *check, double *each_s, sc_error *err)
{
    SC_TRY(SC_CUDA(cudaEventRecord(check->stream.ended, check->stream.handle), err));
    const double since_s = sc_clock_now_s();
    bool done = false;
    while (!done && sc_cuda_keep_waiting(since_s, SC_CHECK_TIMEOUT_S))
        SC_TRY(sc_cuda_stream_poll(&check->stream, &done, each_s, err));
    if (!done)
        return sc_fail(err, SC_ERR_RUN, "the GPU hangs");
    *each_s /= SC_CHECK_REPEATS;
    return SC_OK;
}

sc_status sc_check_lower(sc_check_family family, sc_check_layer layer, const sc_job *job,
                         int microbatch, sc_work **out, sc_error *err)
{
    const bool gpt = family == SC_CHECK_GPT;
    sc_transformer shape = {.layers = 1,
                            .hidden = 4096,
                            .vocab = 128256,
                            .max_seq_len = 8192,
                            .attention = {.kind = SC_PART_ATTENTION,
                                          .heads = 32,
                                          .kv_heads = 8,
                                          .head_dim = 128,
                                          .rotary_dim = gpt ? 0 : 128,
                                          .causal = true,
                                          .fp32_softmax = true},
                            .mlp = {.kind = SC_PART_MLP,
                                    .width = 14336,
                                    .gated = !gpt,
                                    .activation = gpt ? SC_GELU_TANH : SC_SILU},
                            .rms_norm = !gpt,
                            .norm_bias = gpt};
    if (family == SC_CHECK_EXPERTS) {
        shape.experts = shape.mlp;
        shape.experts.kind = SC_PART_EXPERTS;
        shape.experts.experts = 8;
        shape.experts.top_k = 2;
    }
    sc_model *model = sc_model_create("llama-3-8b", "llama");
    *out = NULL;
    sc_status status = sc_transformer_build(&shape, model, err);
    if (status == SC_OK)
        status = sc_lower(model, (int)layer, job, (sc_shard){microbatch, 1, 1, 1}, out, err);
    sc_model_free(model);
    return status;
}

sc_work *sc_check_isolate(const sc_work *work, sc_op op)
{
    sc_work *alone = sc_work_create(work->batch, work->seq_len, work->gradient_dtype);
    for (sc_view *in = op.in; in < op.in + SC_MAX_INPUTS; in++) {
        sc_tensor tensor = work->tensors[in->tensor];
        tensor.role = tensor.role == SC_ACTIVATION ? SC_INPUT : tensor.role;
        in->tensor = in->tensor ? sc_work_add_tensor(alone, tensor) : 0;
    }
    for (int i = 0; i < SC_MAX_OUTPUTS && op.out[i]; i++)
        op.out[i] = sc_work_add_tensor(alone, work->tensors[op.out[i]]);
    alone->output = op.out[0];
    sc_work_add_op(alone, op);
    return alone;
}
