#include "model/lifetime.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "model/traits.h"

#include <limits.h>

int sc_lifetime_step(const sc_work *work, int op, sc_pass pass, bool deferred)
{
    if (pass == SC_FORWARD || pass == SC_UPDATE)
        return op;
    return (pass == SC_WEIGHT_GRAD && deferred ? 3 : 2) * work->n_ops - 1 - op;
}

static void include(sc_span *span, int step)
{
    span->first = SC_MIN(span->first, step);
    span->last = SC_MAX(span->last, step);
}

static bool covers(sc_span span, int step)
{
    return span.first <= step && step <= span.last;
}

/* A term that only its sum reads has the sum's gradient, so frameworks make no copy of it. */
static void share_gradients(const sc_work *work, sc_lifetime *lives)
{
    int *readers = sc_alloc(work->n_tensors, sizeof *readers);
    for (int o = 0; o < work->n_ops; o++)
#pragma GCC unroll 6
        for (int i = 0; i < SC_MAX_INPUTS; i++)
            readers[work->ops[o].in[i].tensor]++;
    for (int o = work->n_ops - 1; o >= 0; o--) {
        const sc_op *op = &work->ops[o];
        for (int i = 0; op->kind == SC_OP_ADD && i < 2; i++) {
            const int term = op->in[i].tensor;
            if (readers[term] == 1 && work->tensors[term].role == SC_ACTIVATION)
                lives[term].gradient_owner = lives[op->out[0]].gradient_owner;
        }
    }
    free(readers);
}

static int first_of(const sc_op *op, unsigned operands)
{
    return sc_op_operand(op, __builtin_ctz(operands));
}

static void trace_backward(const sc_work *work, const sc_op *op, sc_pass pass, int step,
                           sc_lifetime *lives)
{
    const unsigned gradients = sc_op_differentiates(work, op, pass);
    if (!gradients)
        return;
    include(&lives[lives[op->out[0]].gradient_owner].gradient, step);
    for (unsigned left = gradients; left; left &= left - 1)
        include(&lives[lives[first_of(op, left)].gradient_owner].gradient, step);
    for (unsigned left = sc_op_reads(op, pass); left; left &= left - 1) {
        include(&lives[first_of(op, left)].value, step);
        lives[first_of(op, left)].saved = true;
    }
}

/* Of all passes but the weights'. */
static sc_lifetime *trace_inputs(const sc_work *work)
{
    const sc_span never = {INT_MAX, -1};
    sc_lifetime *lives = sc_alloc(work->n_tensors, sizeof *lives);
    for (int t = 0; t < work->n_tensors; t++) {
        lives[t] = (sc_lifetime){.value = never, .gradient = never, .gradient_owner = t};
        if (work->tensors[t].role != SC_ACTIVATION)
            include(&lives[t].value, 0);
    }
    share_gradients(work, lives);

    for (int o = 0; o < work->n_ops; o++) {
        const sc_op *op = &work->ops[o];
#pragma GCC unroll 9
        for (int i = 0; i < SC_N_OPERANDS; i++)
            if (sc_op_operand(op, i))
                include(&lives[sc_op_operand(op, i)].value, o);
        lives[op->out[0]].remote = op->kind == SC_OP_REMOTE;
        lives[op->out[0]].regathered = op->regather;
        trace_backward(work, op, SC_INPUT_GRAD, sc_lifetime_step(work, o, SC_INPUT_GRAD, false),
                       lives);
    }
    if (work->output) {
        include(&lives[work->output].value, work->n_ops - 1);
        include(&lives[work->output].gradient, work->n_ops);
    }
    for (int t = 1; t < work->n_tensors; t++) /* The cutpoint before waits for this gradient. */
        if (work->tensors[t].role == SC_INPUT)
            include(&lives[t].gradient, 2 * work->n_ops - 1);
    return lives;
}

static sc_lifetime *trace_weights(const sc_work *work, bool deferred, sc_lifetime *lives)
{
    for (int o = 0; o < work->n_ops; o++)
        trace_backward(work, &work->ops[o], SC_WEIGHT_GRAD,
                       sc_lifetime_step(work, o, SC_WEIGHT_GRAD, deferred), lives);
    return lives;
}

sc_lifetime *sc_lifetimes_of(const sc_work *work, bool deferred)
{
    return trace_weights(work, deferred, trace_inputs(work));
}

static bool is_activation(const sc_tensor *tensor)
{
    return tensor->role != SC_PARAMETER && tensor->role != SC_STATE;
}

static bool repeats_operand(const sc_op *op, int i)
{
    for (int j = 0; j < i; j++)
        if (sc_op_operand(op, j) == sc_op_operand(op, i))
            return true;
    return false;
}

/* What only this op holds: a result that is made again for it, and, in an unfused backward pass, a
 * temporary for a weight's gradient. */
static int64_t own_bytes(const sc_work *work, const sc_lifetime *lives, const sc_op *op, int step)
{
    int64_t bytes = 0;
    for (unsigned left = sc_op_operands(op); left; left &= left - 1) {
        const int t = first_of(op, left);
        const sc_tensor *tensor = &work->tensors[t];
        const bool is_held = is_activation(tensor)
                                 ? lives[t].regathered && covers(lives[t].value, step)
                                 : op->unfused && step >= work->n_ops && !tensor->frozen;
        if (is_held && !repeats_operand(op, __builtin_ctz(left)))
            bytes += sc_tensor_bytes(tensor);
    }
    return bytes;
}

static inline void add_span(int64_t *changes, int n_steps, sc_span span, int64_t bytes)
{
    if (span.first > span.last || span.first >= n_steps)
        return;
    changes[span.first] += bytes;
    changes[SC_MIN(span.last + 1, n_steps)] -= bytes;
}

/* The most that the forward and the input pass hold beyond so many bytes. */
static int64_t bytes_beyond(const sc_work *work, const sc_lifetime *lives, int64_t held)
{
    const int n_steps = 2 * work->n_ops;
    int64_t *changes = sc_alloc(n_steps + 1, sizeof *changes), live = 0, most = held,
            regathered = 0;
    for (int t = 1; t < work->n_tensors; t++) {
        if (!is_activation(&work->tensors[t]))
            continue;
        const int64_t bytes = sc_tensor_bytes(&work->tensors[t]);
        add_span(changes, n_steps, lives[t].value, lives[t].regathered ? 0 : bytes);
        add_span(changes, n_steps, lives[t].gradient, bytes);
        regathered += lives[t].regathered ? bytes : 0;
    }
    for (int step = 0; step < n_steps; step++) {
        live += changes[step];
        const sc_op *op = &work->ops[SC_MIN(step, n_steps - 1 - step)];
        const bool may_matter = op->unfused || live + regathered > most;
        const int64_t all = live + (may_matter ? own_bytes(work, lives, op, step) : 0);
        most = SC_MAX(most, all);
    }
    free(changes);
    return most - held;
}

/* The forms in which a tensor is saved. */
enum { AS_IT_IS = 1, AS_CAST = 2 };

/* A narrow GEMM saves its input as it cast it, also where that input is gathered again. The caller
 * frees the list, which has an entry for each tensor. */
static uint8_t *saved_forms(const sc_work *work)
{
    uint8_t *forms = sc_alloc(work->n_tensors, sizeof *forms);
    for (int o = work->n_ops - 1; o >= 0; o--) {
        const sc_op *op = &work->ops[o];
        const bool casts = op->fp8 || (op->kind == SC_OP_REMOTE && forms[op->out[0]] == AS_CAST);
        for (sc_pass pass = SC_INPUT_GRAD; pass <= SC_WEIGHT_GRAD; pass++) {
            const unsigned reads = sc_op_differentiates(work, op, pass) ? sc_op_reads(op, pass) : 0;
            for (int i = 0; i < SC_N_OPERANDS; i++)
                if (reads & (1U << i))
                    forms[sc_op_operand(op, i)] |= casts && i == 0 ? AS_CAST : AS_IT_IS;
        }
    }
    return forms;
}

/* Turns the sums from tensors as they are into tensors as they are saved. */
static void save_narrow(const sc_work *work, const sc_lifetime *lives, sc_footprint *sum)
{
    uint8_t *forms = saved_forms(work);
    for (int t = 1; t < work->n_tensors; t++) {
        const sc_tensor *x = &work->tensors[t];
        if (!(forms[t] & AS_CAST) || lives[t].regathered)
            continue;
        const int64_t change =
            sc_whole((double)x->rows * (double)x->cols * work->narrow_saved_bytes) -
            (forms[t] & AS_IT_IS ? 0 : sc_tensor_bytes(x));
        sum->saved_bytes += change;
        sum->selective_bytes += x->dropped ? change : 0;
    }
    free(forms);
}

static void add_deferred(const sc_work *work, const sc_lifetime *lives, sc_footprint *sum)
{
    const int first_step = 2 * work->n_ops;
    for (int t = 1; t < work->n_tensors; t++)
        if (is_activation(&work->tensors[t]))
            sum->deferred_bytes +=
                ((lives[t].value.last >= first_step) + (lives[t].gradient.last >= first_step)) *
                sc_tensor_bytes(&work->tensors[t]);
    sum->deferring_bytes = bytes_beyond(work, lives, SC_MAX(sum->saved_bytes, sum->deferred_bytes));
}

sc_footprint sc_footprint_of(const sc_work *work)
{
    if (work->longest)
        work = work->longest;
    sc_footprint sum = {.saved_bytes = work->routing_bytes,
                        .output_bytes =
                            work->carried_bytes + sc_tensor_bytes(&work->tensors[work->output])};
    sc_lifetime *lives = trace_inputs(work),
                *deferring =
                    trace_weights(work, true, sc_copy(lives, work->n_tensors, sizeof *lives));
    trace_weights(work, false, lives);
    for (int t = 1; t < work->n_tensors; t++) {
        const sc_tensor *tensor = &work->tensors[t];
        const int64_t count = tensor->rows * tensor->cols, bytes = sc_tensor_bytes(tensor);
        if (tensor->role == SC_PARAMETER) {
            sum.parameters += count;
            sum.largest_parameter = SC_MAX(sum.largest_parameter, count);
            sum.tied_parameters += tensor->tied ? count : 0;
            sum.expert_parameters += tensor->expert ? count : 0;
            sum.adapter_parameters += tensor->adapter && !tensor->expert ? count : 0;
            sum.quantized_parameters += tensor->quantized && !tensor->expert ? count : 0;
            sum.idle_parameters += sc_whole((double)count * tensor->idle);
        }
        if (tensor->role == SC_INPUT)
            sum.input_bytes += bytes;
        if (is_activation(tensor) && lives[t].saved && !lives[t].regathered) {
            sum.saved_bytes += bytes;
            sum.logit_bytes += work->logits && t >= work->logits ? bytes : 0;
            sum.table_bytes += tensor->role == SC_TABLE ? bytes : 0;
            sum.selective_bytes += tensor->dropped ? bytes : 0;
        }
    }
    sum.working_bytes = bytes_beyond(work, lives, sum.saved_bytes);
    add_deferred(work, deferring, &sum);
    if (work->narrow_saved_bytes > 0)
        save_narrow(work, lives, &sum);
    sum.logits = work->tensors[work->logits].rows * work->tensors[work->logits].cols;
    sum.extra_saved_bytes = SC_MAX(work->extra_saved_bytes, -sum.saved_bytes);
    sum.extra_working_bytes =
        SC_MAX(work->extra_working_bytes, work->least_working_bytes - sum.working_bytes);
    sum.selective_bytes += work->extra_selective_bytes;
    sum.saved_bytes += sum.extra_saved_bytes;
    sum.working_bytes += sum.extra_working_bytes;
    sum.deferring_bytes += sum.extra_working_bytes;
    free(deferring);
    free(lives);
    return sum;
}
