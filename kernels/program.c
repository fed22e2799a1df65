#include "kernels/program.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "base/hash.h"
#include "kernels/arena.h"
#include "kernels/values.h"
#include "model/traits.h"

#include <limits.h>
#include <math.h>

/* A tensor's value or its gradient. */
typedef struct {
    char *data;
    sc_dtype dtype;
    bool given; /* no op of this work writes it, so it is filled once and never reused */
} buffer;

struct sc_program {
    const sc_device_api *api;
    sc_device *device;
    const sc_work *work;
    sc_lifetime *lives;
    buffer *buffers; /* two for each tensor */
    sc_call *calls;
    sc_kernel **kernels;
    void **allocations, *workspace;
    int n_allocations;
    int64_t peak_bytes, workspace_bytes;
    const char *fallback;
};

static buffer *buffer_of(const sc_program *program, int tensor, bool gradient)
{
    return &program->buffers[gradient ? 2 * program->lives[tensor].gradient_owner + 1 : 2 * tensor];
}

static int64_t count_of(const sc_program *program, int tensor)
{
    return program->work->tensors[tensor].rows * program->work->tensors[tensor].cols;
}

static sc_status allocate(sc_program *program, int64_t bytes, void **out, sc_error *err)
{
    SC_TRY(program->api->allocate(program->device, bytes, out, err));
    SC_APPEND(program->allocations, program->n_allocations, *out);
    program->peak_bytes += bytes;
    return SC_OK;
}

/* The inputs whose gradients an op really writes: not those that it shares with its result. */
static unsigned writes(const sc_program *program, const sc_op *op)
{
    unsigned inputs = sc_op_differentiates(program->work, op, SC_INPUT_GRAD) |
                      sc_op_differentiates(program->work, op, SC_WEIGHT_GRAD);
    for (int i = 0; i < SC_MAX_INPUTS; i++)
        if (op->kind == SC_OP_ADD &&
            program->lives[op->in[i].tensor].gradient_owner != op->in[i].tensor)
            inputs &= ~SC_IN(i);
    return op->kind == SC_OP_REMOTE ? 0 : inputs;
}

static void describe_buffers(sc_program *program, bool fp32_only)
{
    const sc_work *work = program->work;
    for (int i = 2; i < 2 * work->n_tensors; i++) {
        const sc_tensor *tensor = &work->tensors[i / 2];
        const bool gradient = i % 2;
        const sc_dtype dtype =
            gradient && tensor->role == SC_PARAMETER ? work->gradient_dtype : tensor->dtype;
        program->buffers[i] = (buffer){
            .dtype = fp32_only && sc_dtype_is_float(dtype) ? SC_FP32 : dtype,
            .given = gradient || tensor->role != SC_ACTIVATION || program->lives[i / 2].remote};
    }
    for (const sc_op *op = work->ops; op < work->ops + work->n_ops; op++)
        for (int i = 0; i < SC_MAX_INPUTS; i++)
            if (writes(program, op) & SC_IN(i) &&
                work->tensors[op->in[i].tensor].role != SC_PARAMETER)
                buffer_of(program, op->in[i].tensor, true)->given = false;
}

static sc_slot slot_of(const sc_program *program, int i)
{
    const sc_span life = i % 2 ? program->lives[i / 2].gradient : program->lives[i / 2].value;
    if (life.first > life.last && program->work->tensors[i / 2].role != SC_PARAMETER)
        return (sc_slot){0};
    return (sc_slot){.bytes = count_of(program, i / 2) * sc_dtype_bytes(program->buffers[i].dtype),
                     .life = program->buffers[i].given ? (sc_span){0, INT_MAX} : life};
}

static sc_status allocate_buffers(sc_program *program, bool keep_all, sc_error *err)
{
    const int n_slots = 2 * program->work->n_tensors;
    sc_slot *slots = sc_alloc(n_slots, sizeof *slots);
    for (int i = 2; i < n_slots; i++)
        slots[i] = slot_of(program, i);

    void *base = NULL;
    sc_status status = SC_OK;
    if (!keep_all)
        status =
            allocate(program, sc_arena_lay_out(slots, n_slots, SC_BUFFER_ALIGNMENT), &base, err);
    for (int i = 2; i < n_slots && status == SC_OK; i++) {
        if (slots[i].bytes == 0)
            continue;
        if (keep_all) /* Apart, so that a sanitizer sees an overrun. */
            status = allocate(program, slots[i].bytes, &base, err);
        if (status == SC_OK)
            program->buffers[i].data = (char *)base + slots[i].offset;
    }
    free(slots);
    return status;
}

static sc_status fill_indexes(sc_program *program, int tensor, uint64_t seed, sc_error *err)
{
    const int64_t count = count_of(program, tensor), limit = program->work->tensors[tensor].limit;
    int64_t *values = sc_alloc(count, sizeof *values);
    for (int64_t i = 0; i < count; i++) {
        const int64_t pick = sc_random_below(&seed, limit ? limit : i + 1);
        values[i] = limit ? pick : values[pick];
        if (!limit) /* Fisher and Yates's shuffle, inside out */
            values[pick] = i;
    }
    const sc_status status =
        program->api->upload(program->device, buffer_of(program, tensor, false)->data, values,
                             count * (int64_t)sizeof *values, err);
    free(values);
    return status;
}

/* Values of the sizes that training sees: near-zero operands run faster on a GPU. */
static sc_status fill(sc_program *program, int i, uint64_t seed, sc_error *err)
{
    const sc_tensor *tensor = &program->work->tensors[i / 2];
    const buffer *to = &program->buffers[i];
    if (to->dtype == SC_INDEX)
        return fill_indexes(program, i / 2, seed, err);
    float low = -1, high = 1;
    if (i % 2 == 0 && tensor->role == SC_PARAMETER && tensor->rows > 1) {
        high = sqrtf(3 / (float)tensor->cols); /* so that a product keeps its input's variance */
        low = -high;
    } else if (i % 2 == 0 && tensor->role == SC_STATE) {
        low = 0.25F;
    }
    return program->api->fill(program->device, to->data, count_of(program, i / 2), to->dtype, low,
                              high, seed, err);
}

static sc_operand operand_of(const sc_program *program, sc_view view, bool has_gradient)
{
    if (!view.tensor)
        return (sc_operand){0};
    const sc_tensor *tensor = &program->work->tensors[view.tensor];
    const buffer *value = buffer_of(program, view.tensor, false);
    const buffer *gradient = buffer_of(program, view.tensor, true);
    sc_operand operand = {.data = value->data + view.first * sc_dtype_bytes(value->dtype),
                          .rows = tensor->rows,
                          .cols = view.cols,
                          .stride = tensor->cols,
                          .dtype = value->dtype,
                          .gradient_dtype = gradient->dtype};
    if (has_gradient && gradient->data)
        operand.gradient = gradient->data + view.first * sc_dtype_bytes(gradient->dtype);
    return operand;
}

/* Whether the backward pass writes this gradient before input i of op o does. */
static bool written_before(const sc_program *program, int o, int i)
{
    const sc_view view = program->work->ops[o].in[i];
    for (int later = o; later < program->work->n_ops; later++) {
        const sc_op *op = &program->work->ops[later];
        for (int j = 0; j < (later == o ? i : SC_MAX_INPUTS); j++)
            if (op->in[j].tensor == view.tensor && op->in[j].first == view.first &&
                writes(program, op) & SC_IN(j))
                return true;
    }
    return false;
}

static sc_status prepare(sc_program *program, int o, sc_error *err)
{
    const sc_work *work = program->work;
    const sc_op *op = &work->ops[o];
    sc_call *call = &program->calls[o];
    call->op = *op;
    for (int i = 0; i < SC_MAX_INPUTS; i++) {
        const bool parameter = work->tensors[op->in[i].tensor].role == SC_PARAMETER;
        call->in[i] = operand_of(program, op->in[i], parameter || writes(program, op) & SC_IN(i));
        call->in[i].accumulate = parameter || written_before(program, o, i);
    }
    for (int i = 0; i < SC_MAX_OUTPUTS; i++)
        call->out[i] = operand_of(program, sc_work_whole(work, op->out[i]), i == 0);

    sc_kernel_needs needs = {0};
    SC_TRY(program->api->prepare(program->device, call, &program->kernels[o], &needs, err));
    program->workspace_bytes = SC_MAX(program->workspace_bytes, needs.workspace_bytes);
    if (needs.fallback)
        program->fallback = needs.fallback;
    return SC_OK;
}

static sc_status build(sc_program *program, sc_program_options options, sc_error *err)
{
    const sc_work *work = program->work;
    SC_TRY(allocate_buffers(program, options.keep_all, err));
    for (int i = 2; i < 2 * work->n_tensors; i++) {
        const buffer *b = &program->buffers[i];
        if (b->data && (b->given || (options.keep_all && i % 2)))
            SC_TRY(fill(program, i, sc_random_next(&options.seed), err));
    }
    for (int o = 0; o < work->n_ops; o++)
        if (work->ops[o].kind != SC_OP_REMOTE)
            SC_TRY(prepare(program, o, err));
    if (program->workspace_bytes > 0)
        SC_TRY(allocate(program, program->workspace_bytes, &program->workspace, err));
    return SC_OK;
}

sc_status sc_program_create(sc_engine *engine, const sc_work *work, sc_program_options options,
                            sc_program **out, sc_error *err)
{
    sc_program *program = sc_alloc(1, sizeof *program);
    *program = (sc_program){.api = &engine->backend->device,
                            .device = engine->device,
                            .work = work,
                            .lives = sc_lifetimes_of(work, true),
                            .buffers = sc_alloc(2 * (int64_t)work->n_tensors, sizeof(buffer)),
                            .calls = sc_alloc(work->n_ops, sizeof(sc_call)),
                            .kernels = sc_alloc(work->n_ops, sizeof(sc_kernel *))};
    describe_buffers(program, engine->info.fp32_only);
    const sc_status status = build(program, options, err);
    *out = status == SC_OK ? program : NULL;
    if (status != SC_OK)
        sc_program_free(program);
    return status;
}

void sc_program_free(sc_program *program)
{
    if (!program)
        return;
    for (int o = 0; o < program->work->n_ops; o++)
        if (program->kernels[o])
            program->api->discard(program->device, program->kernels[o]);
    for (int i = 0; i < program->n_allocations; i++)
        program->api->release(program->device, program->allocations[i]);
    free(program->allocations);
    free(program->kernels);
    free(program->calls);
    free(program->buffers);
    free(program->lives);
    free(program);
}

static bool launches(const sc_program *program, const sc_op *op, sc_pass pass)
{
    return sc_op_runs(program->work, op, pass) &&
           (pass == SC_FORWARD || pass == SC_UPDATE || writes(program, op));
}

sc_status sc_program_launch(sc_program *program, sc_pass pass, sc_error *err)
{
    const int n_ops = program->work->n_ops;
    for (int i = 0; i < n_ops; i++) {
        const int o = pass == SC_FORWARD ? i : n_ops - 1 - i;
        const sc_op *op = &program->work->ops[o];
        for (int r = 0; r < op->repeats && launches(program, op, pass); r++)
            SC_TRY(program->api->launch(program->device, program->kernels[o], pass,
                                        program->workspace, err));
    }
    return SC_OK;
}

bool sc_program_has_pass(const sc_program *program, sc_pass pass)
{
    for (int o = 0; o < program->work->n_ops; o++)
        if (launches(program, &program->work->ops[o], pass))
            return true;
    return false;
}

sc_status sc_program_time(sc_program *program, sc_pass pass, double timeout_s, double *elapsed_s,
                          sc_error *err)
{
    *elapsed_s = 0;
    if (!sc_program_has_pass(program, pass))
        return SC_OK;
    SC_TRY(program->api->timer_start(program->device, err));
    SC_TRY(sc_program_launch(program, pass, err));
    return program->api->timer_stop(program->device, timeout_s, elapsed_s, err);
}

int64_t sc_program_peak_bytes(const sc_program *program)
{
    return program->peak_bytes;
}

int64_t sc_program_workspace_bytes(const sc_program *program)
{
    return program->workspace_bytes;
}

const char *sc_program_fallback(const sc_program *program)
{
    return program->fallback;
}

sc_device_state sc_program_device_state(const sc_program *program)
{
    return program->api->state ? program->api->state(program->device) : (sc_device_state){0};
}

bool sc_program_holds(const sc_program *program, int tensor, bool gradient)
{
    return buffer_of(program, tensor, gradient)->data != NULL;
}

sc_status sc_program_read(sc_program *program, int tensor, bool gradient, double *values,
                          sc_error *err)
{
    const buffer *from = buffer_of(program, tensor, gradient);
    const int64_t count = count_of(program, tensor), bytes = count * sc_dtype_bytes(from->dtype);
    void *raw = sc_alloc(bytes, 1);
    const sc_status status = program->api->download(program->device, raw, from->data, bytes, err);
    for (int64_t i = 0; i < count; i++)
        values[i] = sc_value_load(raw, i, from->dtype);
    free(raw);
    return status;
}

sc_status sc_program_write(sc_program *program, int tensor, bool gradient, const double *values,
                           sc_error *err)
{
    const buffer *to = buffer_of(program, tensor, gradient);
    const int64_t count = count_of(program, tensor), bytes = count * sc_dtype_bytes(to->dtype);
    void *raw = sc_alloc(bytes, 1);
    for (int64_t i = 0; i < count; i++)
        sc_value_store(raw, i, to->dtype, values[i]);
    const sc_status status = program->api->upload(program->device, to->data, raw, bytes, err);
    free(raw);
    return status;
}
