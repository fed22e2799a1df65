
#include "mpi/rehearse/layer.h"

#include "base/alloc.h"
#include "model/lower.h"

sc_status sc_write_layer(sc_writer *w, int index, sc_error *err)
{
    const sc_rehearsal *plan = w->plan;
    sc_work *work;
    SC_TRY(sc_lower(plan->model, index, &plan->job, sc_layout_shard(&plan->layout), &work, err));
    sc_layer_use *layer = &w->layers[index];
    *layer = (sc_layer_use){.binding = sc_write_work(w, work),
                            .output_bytes = sc_footprint_of(work).output_bytes,
                            .input = work->tensors[1].role == SC_INPUT,
                            .last_op = sc_alloc(work->n_tensors, sizeof(int)),
                            .unselected = sc_alloc(work->n_tensors, sizeof(bool))};
    const sc_lifetime *lives = w->script->bindings[layer->binding].lives;
    bool *made_again = sc_alloc(work->n_tensors, sizeof *made_again);
    for (int o = 0; o < work->n_ops; o++)
        for (int i = 0; i < SC_N_OPERANDS; i++) {
            const sc_op *op = &work->ops[o];
            const int t = sc_op_operand(op, i);
            layer->last_op[t] = o;
            made_again[t] |= op->selective && i >= SC_MAX_INPUTS;
            layer->unselected[t] |= op->selective ? !made_again[t] : lives[t].saved;
        }
    free(made_again);
    return SC_OK;
}

static const sc_binding *binding_of(const sc_writer *w, const sc_visit *visit)
{
    return &w->script->bindings[visit->cutpoint->layer->binding];
}

/* Gives the block of that value or gradient, and takes one if it has none. */
static int hold(sc_writer *w, const sc_visit *visit, int tensor, bool gradient)
{
    const sc_binding *binding = binding_of(w, visit);
    const int index = sc_binding_index(binding, tensor, gradient);
    const sc_role role = binding->work->tensors[tensor].role;
    int *block =
        (role == SC_PARAMETER || role == SC_TABLE ? visit->cutpoint->blocks : visit->blocks) +
        index;
    if (!*block)
        *block = sc_pool_take(&w->script->pool, &binding->buffers[index]);
    return *block;
}

/* Gives the ticket on the stream that completes it. */
static int post_exchange(sc_writer *w, const sc_exchange *exchange, sc_stream *stream)
{
    int ticket = 0;
    *stream = exchange->axis == SC_AXIS_TP   ? SC_STREAM_TP
              : exchange->axis == SC_AXIS_EP ? SC_STREAM_EP
                                             : SC_STREAM_RING_IN;
    for (int i = 0; i < exchange->count; i++) {
        if (*stream == SC_STREAM_RING_IN)
            sc_write_post(w, SC_STREAM_RING_OUT, SC_SEND, exchange->bytes);
        ticket = sc_write_post(w, *stream, exchange->operation, exchange->bytes);
    }
    return ticket;
}

/* A work does not say between which ops these come; nothing runs beside them in any case. */
static void write_exposed_exchanges(sc_writer *w, const sc_work *work, bool backward)
{
    for (int i = 0; i < work->n_exchanges; i++)
        if (work->exchanges[i].behind_op < 0 && work->exchanges[i].backward == backward) {
            sc_stream stream;
            const int ticket = post_exchange(w, &work->exchanges[i], &stream);
            sc_write_wait(w, stream, ticket);
        }
}

static void write_op(sc_writer *w, const sc_visit *visit, int o, sc_pass pass)
{
    const sc_binding *binding = binding_of(w, visit);
    const sc_work *work = binding->work;
    const sc_op *op = &work->ops[o];
    const unsigned inputs = sc_op_differentiates(work, op, pass);
    if (pass != SC_FORWARD && !inputs)
        return;
    const unsigned values = pass == SC_FORWARD ? ~0U : sc_op_reads(op, pass);
    const unsigned gradients = pass == SC_FORWARD ? 0 : inputs | SC_OUT(0);
    sc_placed_op placed = {.binding = visit->cutpoint->layer->binding, .op = o};
    for (int i = 0; i < SC_N_OPERANDS; i++)
        for (int gradient = 0; gradient < 2 && sc_op_operand(op, i); gradient++)
            if ((gradient ? gradients : values) & 1U << i)
                placed.blocks[i][gradient] = hold(w, visit, sc_op_operand(op, i), gradient);

    int tickets[SC_N_STREAMS] = {0};
    for (int i = 0; i < work->n_exchanges; i++)
        if (work->exchanges[i].behind_op == o && work->exchanges[i].behind_pass == pass) {
            sc_stream stream;
            const int ticket = post_exchange(w, &work->exchanges[i], &stream);
            tickets[stream] = ticket;
        }
    if (sc_binding_launches(binding, o, pass))
        sc_write_launch(w, &placed, pass);
    for (sc_stream stream = 0; stream < SC_N_STREAMS; stream++)
        sc_write_wait(w, stream, tickets[stream]);
}

static void release_after_forward(sc_writer *w, const sc_visit *visit, int o, sc_keeping keeping)
{
    const sc_binding *binding = binding_of(w, visit);
    const sc_layer_use *layer = visit->cutpoint->layer;
    for (int t = 1; t < binding->work->n_tensors; t++) {
        const bool kept[] = {[SC_KEEP_ALL] = binding->lives[t].saved,
                             [SC_KEEP_SELECTIVE] = layer->unselected[t],
                             [SC_KEEP_INPUT] = binding->work->tensors[t].role == SC_INPUT,
                             [SC_KEEP_NOTHING] = false};
        if (layer->last_op[t] <= o && (!kept[keeping] || binding->lives[t].regathered))
            sc_pool_release(&w->script->pool, &visit->blocks[2 * t]);
    }
}

static void release_after_backward(sc_writer *w, const sc_visit *visit, int o, sc_pass pass)
{
    const sc_binding *binding = binding_of(w, visit);
    const int step = sc_lifetime_step(binding->work, o, pass, w->schedule.defers_weights);
    for (int t = 1; t < binding->work->n_tensors; t++) {
        if (binding->lives[t].value.last <= step ||
            (binding->lives[t].regathered && !w->schedule.defers_weights))
            sc_pool_release(&w->script->pool, &visit->blocks[2 * t]);
        if (binding->lives[t].gradient.last <= step)
            sc_pool_release(&w->script->pool, &visit->blocks[2 * t + 1]);
    }
}

/* Unless the visit kept that buffer from before. */
static void hand_over(sc_writer *w, int *to, int block)
{
    if (*to)
        sc_pool_release(&w->script->pool, &block);
    else
        *to = block;
}

int sc_write_forward(sc_writer *w, const sc_visit *visit, int input, sc_keeping keeping)
{
    const sc_work *work = binding_of(w, visit)->work;
    int output = 0;
    hand_over(w, &visit->blocks[2 * visit->cutpoint->layer->input], input);
    for (int o = 0; o < work->n_ops; o++) {
        write_op(w, visit, o, SC_FORWARD);
        if (work->ops[o].out[0] == work->output)
            output = sc_pool_share(&w->script->pool, hold(w, visit, work->output, false));
        release_after_forward(w, visit, o, keeping);
    }
    write_exposed_exchanges(w, work, false);
    return output;
}

void sc_write_selective(sc_writer *w, const sc_visit *visit)
{
    const sc_work *work = binding_of(w, visit)->work;
    for (int o = 0; o < work->n_ops; o++)
        if (work->ops[o].selective) {
            write_op(w, visit, o, SC_FORWARD);
            release_after_forward(w, visit, o, SC_KEEP_ALL);
        }
}

/* The input pass gathers them and no later one does, so they wait for a deferred weight pass. */
static void hold_regathered(sc_writer *w, const sc_visit *visit, int o)
{
    const sc_binding *binding = binding_of(w, visit);
    for (int i = 0; i < SC_MAX_INPUTS; i++)
        if (binding->lives[binding->work->ops[o].in[i].tensor].regathered)
            hold(w, visit, binding->work->ops[o].in[i].tensor, false);
}

int sc_write_backward(sc_writer *w, const sc_visit *visit, int output_gradient)
{
    const sc_work *work = binding_of(w, visit)->work;
    const int input = visit->cutpoint->layer->input;
    int input_gradient = 0;
    hand_over(w, &visit->blocks[2 * work->output + 1], output_gradient);
    for (int o = work->n_ops - 1; o >= 0; o--) {
        if (w->schedule.defers_weights)
            hold_regathered(w, visit, o);
        write_op(w, visit, o, SC_INPUT_GRAD);
        if (!w->schedule.defers_weights)
            write_op(w, visit, o, SC_WEIGHT_GRAD);
        if (o == 0 && input)
            input_gradient = sc_pool_share(&w->script->pool, hold(w, visit, input, true));
        release_after_backward(w, visit, o, SC_INPUT_GRAD);
    }
    write_exposed_exchanges(w, work, true);
    return input_gradient;
}

void sc_write_deferred(sc_writer *w, const sc_visit *visit)
{
    for (int o = binding_of(w, visit)->work->n_ops - 1; o >= 0; o--) {
        write_op(w, visit, o, SC_WEIGHT_GRAD);
        release_after_backward(w, visit, o, SC_WEIGHT_GRAD);
    }
}
