#include "model/lower.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "model/builder.h"
#include "model/lifetime.h"

static int64_t local_vocab(const sc_builder *b, int vocab)
{
    return sc_round_up(vocab, (int64_t)b->target->vocab_multiple * b->shard.tp) / b->shard.tp;
}

static sc_view add_ids(sc_builder *b, int64_t count, int64_t limit)
{
    return sc_build_tensor(
        b,
        (sc_tensor){.rows = count, .cols = 1, .dtype = SC_INDEX, .role = SC_DATA, .limit = limit});
}

static sc_view look_up(sc_builder *b, int64_t n_ids, int64_t entries, int width, sc_view base)
{
    sc_op op = {.kind = SC_OP_EMBEDDING, .in[2] = base, .unfused = b->target->unfused};
    op.in[0] = add_ids(b, n_ids, entries);
    op.in[1] = sc_build_parameter(b, entries, width);
    return sc_build_op(b, op, b->tokens, width, b->dtype);
}

static sc_status lower_embedding(sc_builder *b, const sc_part *part, sc_error *err)
{
    (void)err;
    sc_view x = look_up(b, b->tokens, local_vocab(b, part->vocab), part->width, (sc_view){0});
    if (part->positions > 0)
        x = look_up(b, b->tokens / b->shard.microbatch, part->positions, part->width, x);
    b->x = b->stream = sc_build_dropout(b, sc_build_leave_split(b, x));
    return SC_OK;
}

static sc_status lower_norm(sc_builder *b, const sc_part *part, sc_error *err)
{
    (void)err;
    b->x = part->kind == SC_PART_LAYERNORM ? sc_build_layernorm(b, b->x, 1, part->bias)
                                           : sc_build_rmsnorm(b, b->x, 1);
    return SC_OK;
}

static sc_status lower_mlp(sc_builder *b, const sc_part *part, sc_error *err)
{
    int width;
    SC_TRY(sc_build_split(b, part->width, "the MLP's width", &width, err));
    sc_view x = sc_build_enter_split(b, b->x);
    if (!part->gated) {
        x = sc_build_activation(b, sc_build_linear(b, x, width, part->bias), part->activation);
    } else if (b->target->unfused) {
        const sc_view gate = sc_build_linear(b, x, width, part->bias);
        x = sc_build_gated(b, gate, sc_build_linear(b, x, width, part->bias), part->activation);
    } else {
        x = sc_build_linear(b, x, 2 * (int64_t)width, part->bias);
        x = sc_build_gated(b, sc_build_columns(x, 0, width), sc_build_columns(x, width, width),
                           part->activation);
    }
    x = sc_build_leave_split(b, sc_build_linear(b, x, b->x.cols, part->bias));
    b->x = sc_build_dropout(b, x);
    return SC_OK;
}

static sc_status lower_linear(sc_builder *b, const sc_part *part, sc_error *err)
{
    (void)err;
    b->x = sc_build_linear(b, b->x, part->width, part->bias);
    return SC_OK;
}

static sc_status lower_activation(sc_builder *b, const sc_part *part, sc_error *err)
{
    (void)err;
    b->x = sc_build_activation(b, b->x, part->activation);
    return SC_OK;
}

static sc_status lower_residual(sc_builder *b, const sc_part *part, sc_error *err)
{
    (void)part;
    if (b->x.cols != b->stream.cols)
        return sc_fail(err, SC_ERR_INPUT,
                       "a residual adds widths %lld and %lld; end the branch at the first of them",
                       (long long)b->stream.cols, (long long)b->x.cols);
    b->x = b->stream = sc_build_pair(b, SC_OP_ADD, b->stream, b->x);
    return SC_OK;
}

static sc_view add_loss(sc_builder *b, sc_view logits)
{
    /* Every framework takes the loss in fp32. */
    sc_view x = sc_build_cast(b, logits, SC_FP32);
    sc_op op = {.kind = SC_OP_CROSS_ENTROPY};
    int64_t labels = b->tokens, extra = b->tokens;
    if (b->target->unfused) {
        x = sc_build_alike(b, (sc_op){.kind = SC_OP_SOFTMAX, .in = {x}, .log = true});
        op.kind = SC_OP_NLL;
        extra = 1;
        /* The shifted labels of a lone sequence stay a view of the padded ones. */
        labels += b->shard.microbatch == 1;
    }
    op.in[0] = x;
    op.in[1] = add_ids(b, labels, x.cols);
    op.out[1] = sc_build_tensor(b, (sc_tensor){.rows = extra, .cols = 1, .dtype = SC_FP32}).tensor;
    return sc_build_op(b, op, b->tokens, 1, SC_FP32);
}

static sc_status lower_head(sc_builder *b, const sc_part *part, sc_error *err)
{
    (void)err;
    const sc_view logits =
        sc_build_linear(b, sc_build_enter_split(b, b->x), local_vocab(b, part->vocab), part->bias);
    sc_op *projection = &b->work->ops[b->work->n_ops - 1];
    projection->fp8 = false; /* fp8 recipes leave the head in 16 bits. */
    b->work->tensors[projection->in[1].tensor].tied = part->tied;
    b->x = add_loss(b, logits);
    return SC_OK;
}

static sc_status (*const lowerers[SC_N_PART_KINDS])(sc_builder *, const sc_part *, sc_error *) = {
    [SC_PART_EMBEDDING] = lower_embedding,
    [SC_PART_LAYERNORM] = lower_norm,
    [SC_PART_RMSNORM] = lower_norm,
    [SC_PART_ATTENTION] = sc_lower_attention,
    [SC_PART_MLP] = lower_mlp,
    [SC_PART_LINEAR] = lower_linear,
    [SC_PART_ACTIVATION] = lower_activation,
    [SC_PART_RESIDUAL] = lower_residual,
    [SC_PART_HEAD] = lower_head,
};

static sc_status lower_layer(sc_builder *b, const sc_layer *layer, sc_error *err)
{
    const int seq_len = b->job->seq_len, cp = b->shard.cp;
    const int pieces = (cp > 1 ? 2 * cp : 1) * (b->split_sequence ? b->shard.tp : 1);
    if (seq_len % pieces != 0)
        return sc_fail(err, SC_ERR_INPUT,
                       "tp %d and cp %d cut a sequence into %d pieces; use a --seq-len that is a "
                       "multiple of that, not %d",
                       b->shard.tp, cp, pieces, seq_len);
    if (layer->input_width > 0)
        b->x = b->stream = sc_build_tensor(
            b, (sc_tensor){.rows = b->tokens / (b->split_sequence ? b->shard.tp : 1),
                           .cols = layer->input_width,
                           .dtype = b->dtype,
                           .role = SC_INPUT});
    for (int i = 0; i < layer->n_parts; i++)
        SC_TRY(lowerers[layer->parts[i].kind](b, &layer->parts[i], err));
    b->work->output = b->x.tensor;
    return sc_work_check(b->work, err);
}

sc_status sc_lower(const sc_model *model, int layer, const sc_job *job, sc_shard shard,
                   sc_work **out, sc_error *err)
{
    const sc_target_traits *target = sc_target_traits_of(job->target);
    sc_builder builder = {
        .work = sc_work_create(shard.microbatch, job->seq_len, sc_job_gradient_dtype(job)),
        .job = job,
        .target = target,
        .shard = shard,
        .dtype = sc_job_dtype(job),
        .tokens = (int64_t)shard.microbatch * (job->seq_len / shard.cp),
        .split_sequence = shard.tp > 1 && target->sequence_parallel};
    const sc_status status = lower_layer(&builder, &model->layers[layer], err);
    *out = status == SC_OK ? builder.work : NULL;
    if (status != SC_OK) {
        sc_error_prefix(err, "%s, %s", model->name, model->layers[layer].name);
        sc_work_free(builder.work);
    }
    return status;
}

sc_status sc_model_size_of(const sc_model *model, sc_model_size *out, sc_error *err)
{
    const sc_job job = {.seq_len = 1};
    *out = (sc_model_size){0};
    for (int layer = 0; layer < model->n_layers; layer++) {
        sc_work *work;
        SC_TRY(sc_lower(model, layer, &job, (sc_shard){1, 1, 1, 1}, &work, err));
        const sc_footprint footprint = sc_footprint_of(work);
        sc_work_free(work);
        for (int i = 0; i < model->n_cutpoints; i++)
            if (model->layer_of[i] == layer)
                out->parameters += footprint.parameters - footprint.tied_parameters;
    }
    out->active_parameters = out->parameters;
    return SC_OK;
}
