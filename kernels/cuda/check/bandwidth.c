/* Our own kernels, at the sizes of real layers, against a copy from device to device. */
#include "kernels/cuda/check/check.h"

#include "base/alloc.h"
#include "base/stats.h"
#include "base/text.h"
#include "base/units.h"
#include "model/traits.h"

enum { COPY_BYTES = 512 << 20, SMALLEST_BYTES = 128 << 20 }; /* Less shows latency, or the cache. */

typedef struct {
    sc_check *check;
    double copy_rate;
    sc_check_tally tally;
    sc_notes seen;
} survey;

static sc_status time_copies(const sc_check *check, char *buffer, double *rate, sc_error *err)
{
    double times_s[SC_CHECK_ROUNDS];
    for (int round = 0; round < SC_CHECK_ROUNDS; round++) {
        SC_TRY(SC_CUDA(cudaEventRecord(check->stream.started, check->stream.handle), err));
        for (int i = 0; i < SC_CHECK_REPEATS; i++)
            SC_TRY(SC_CUDA(cudaMemcpyAsync(buffer + COPY_BYTES, buffer, COPY_BYTES,
                                           cudaMemcpyDefault, check->stream.handle),
                           err));
        SC_TRY(sc_check_stop(check, &times_s[round], err));
    }
    *rate = 2.0 * COPY_BYTES / sc_median(times_s, SC_CHECK_ROUNDS);
    return SC_OK;
}

/* One touch of each operand, but where PyTorch too needs more: two results that are made apart
 * each read dy, and a vocabulary's log-softmax reads rows again that no cache holds. */
static double bytes_of(const sc_work *work, sc_pass pass)
{
    const sc_op *op = work->ops;
    const bool pair = (op->kind == SC_OP_ADD || op->kind == SC_OP_MUL) && pass == SC_INPUT_GRAD;
    const int64_t again = pair || op->log ? sc_tensor_bytes(&work->tensors[op->out[0]]) : 0;
    return sc_op_bytes(work, op, pass) + (double)again;
}

static char *name_of(const sc_work *work)
{
    const sc_op *op = work->ops;
    const bool casts = op->kind == SC_OP_COPY &&
                       work->tensors[op->in[0].tensor].dtype != work->tensors[op->out[0]].dtype;
    const char *detail = op->kind == SC_OP_MAP      ? sc_function_names[op->function]
                         : op->kind == SC_OP_UPDATE ? sc_optimizer_names[op->optimizer]
                         : casts                    ? "cast"
                         : op->heads > op->kv_heads ? "heads"
                         : op->log                  ? "log"
                                                    : "";
    const bool no_master = op->kind == SC_OP_UPDATE && !op->in[1].tensor &&
                           work->tensors[op->in[0].tensor].dtype != SC_FP32;
    return sc_format("%s%s%s%s%s", sc_op_name(op->kind), detail[0] ? " " : "", detail,
                     op->unfused ? " unfused" : "", no_master ? " in 16 bits" : "");
}

static sc_status time_passes(survey *s, const sc_work *work, const char *name, sc_error *err)
{
    sc_program *program;
    sc_status status =
        sc_program_create(&s->check->engine, work, (sc_program_options){0}, &program, err);
    for (sc_pass pass = SC_FORWARD; pass < SC_N_PASSES && status == SC_OK; pass++) {
        if (!sc_program_has_pass(program, pass))
            continue;
        double times_s[SC_CHECK_ROUNDS];
        for (int round = 0; round < SC_CHECK_ROUNDS && status == SC_OK; round++)
            status = sc_check_time(s->check, program, pass, &times_s[round], err);
        char *label = sc_format("%s, %s", name, sc_pass_names[pass]);
        if (status == SC_OK && bytes_of(work, pass) >= SMALLEST_BYTES)
            sc_check_note(&s->tally, label,
                          bytes_of(work, pass) / sc_median(times_s, SC_CHECK_ROUNDS) /
                              s->copy_rate);
        free(label);
    }
    sc_program_free(program);
    if (status == SC_ERR_MEMORY)
        fprintf(stderr, "  %-44s does not fit\n", name);
    return status == SC_ERR_MEMORY ? SC_OK : status;
}

/* Times the first large op of each name. Takes the work. */
static sc_status survey_work(survey *s, sc_work *work, sc_error *err)
{
    sc_status status = SC_OK;
    for (int i = 0; i < work->n_ops && status == SC_OK; i++) {
        const sc_op *op = &work->ops[i];
        double bytes = 0;
        for (sc_pass pass = SC_FORWARD; pass < SC_N_PASSES; pass++)
            bytes += sc_op_bytes(work, op, pass);
        if (sc_op_flops(work, op, SC_FORWARD) > 0 || bytes < SMALLEST_BYTES)
            continue;
        sc_work *alone = sc_check_isolate(work, *op);
        char *name = name_of(alone);
        const int known = s->seen.count;
        sc_notes_add(&s->seen, "%s", name);
        if (s->seen.count > known)
            status = time_passes(s, alone, name, err);
        free(name);
        sc_work_free(alone);
    }
    sc_work_free(work);
    return status;
}

static sc_status survey_all(survey *s, sc_error *err)
{
    static const struct {
        sc_check_family family;
        sc_check_layer layer;
        int microbatch;
        sc_job job;
    } layers[] = {
        {SC_CHECK_LLAMA, SC_CHECK_EMBEDDING, 8, {0}},
        {SC_CHECK_LLAMA, SC_CHECK_BLOCK, 8, {0}},
        {SC_CHECK_LLAMA, SC_CHECK_HEAD, 1, {0}},
        {SC_CHECK_GPT, SC_CHECK_BLOCK, 8, {.attention = SC_STANDARD, .dropout = 0.1}},
        {SC_CHECK_EXPERTS, SC_CHECK_BLOCK, 8, {0}},
        {SC_CHECK_LLAMA, SC_CHECK_BLOCK, 8, {.framework = &sc_check_unfused}},
        {SC_CHECK_LLAMA, SC_CHECK_HEAD, 1, {.framework = &sc_check_unfused}},
    };
    const sc_dtype precision = s->check->engine.info.default_precision;
    for (int i = 0; i < SC_COUNT(layers); i++) {
        sc_job job = layers[i].job;
        job.seq_len = 2048;
        job.precision = precision;
        sc_work *work;
        SC_TRY(sc_check_lower(layers[i].family, layers[i].layer, &job, layers[i].microbatch, &work,
                              err));
        SC_TRY(survey_work(s, work, err));
    }
    const sc_job steps[] = {{.precision = precision, .optimizer = SC_ADAMW},
                            {.precision = SC_FP16, .optimizer = SC_SGD},
                            {.precision = precision, .optimizer = SC_LAMB},
                            {.precision = precision, .framework = &sc_check_unfused}};
    for (int i = 0; i < SC_COUNT(steps); i++)
        SC_TRY(survey_work(s, sc_work_create_update(&steps[i], INT64_MAX), err));
    return SC_OK;
}

sc_status sc_check_bandwidth(sc_check *check, sc_error *err)
{
    const sc_device_api *api = &check->engine.backend->device;
    survey s = {.check = check, .tally.target = 0.85};
    void *buffer;
    SC_TRY(api->allocate(check->engine.device, 2 * (int64_t)COPY_BYTES, &buffer, err));
    sc_status status = time_copies(check, buffer, &s.copy_rate, err);
    api->release(check->engine.device, buffer);
    if (status == SC_OK) {
        fprintf(stderr, "  a copy reads and writes %s\n", sc_label_rate(s.copy_rate).text);
        status = survey_all(&s, err);
    }
    if (status == SC_OK)
        sc_check_print(&s.tally, "a copy");
    sc_notes_free(&s.seen);
    return status;
}
