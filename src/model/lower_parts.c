/* Lowers a layer part by part, and those parts that need no file of their own. */
#include "model/lower_parts.h"

#include "base/arith.h"
#include "base/limits.h"
#include "model/adapters.h"
#include "model/extra_bytes.h"
#include "model/rerun.h"
#include "model/steps.h"

#include <math.h>

static sc_view look_up(sc_builder *b, int64_t n_ids, int64_t entries, int64_t width, sc_view base)
{
    sc_op op = {.kind = SC_OP_EMBEDDING, .in[2] = base, .unfused = b->framework->unfused};
    op.in[0] = sc_build_indexes(b, n_ids, 1, entries);
    op.in[1] = sc_build_parameter(b, entries, width);
    return sc_build_op(b, op, base.tensor ? sc_build_rows(b, base) : b->tokens, width, b->dtype);
}

static sc_status lower_embedding(sc_builder *b, const sc_part *part, sc_error *err)
{
    (void)err;
    if (part->kind == SC_PART_DECODER)
        b->memory = b->x;
    const sc_view x =
        look_up(b, b->tokens, sc_build_local_vocab(b, part->vocab), part->width, (sc_view){0});
    sc_build_tie(b, part->tied);
    b->x = b->stream = sc_build_dropout(b, sc_build_leave_split(b, x));
    return SC_OK;
}

static sc_status lower_patches(sc_builder *b, const sc_part *part, sc_error *err)
{
    (void)err;
    const sc_tensor pixels = {
        .rows = sc_build_stream_rows(b), .cols = part->vocab, .dtype = b->dtype, .role = SC_DATA};
    b->x = b->stream = sc_build_linear(b, sc_build_tensor(b, pixels), part->width, part->bias);
    return SC_OK;
}

static sc_status lower_positions(sc_builder *b, const sc_part *part, sc_error *err)
{
    (void)err;
    const int64_t n_ids = sc_build_rows(b, b->x) / b->shard.microbatch;
    b->x = b->stream = look_up(b, n_ids, part->vocab, b->x.cols, b->x);
    return SC_OK;
}

static sc_status lower_norm(sc_builder *b, const sc_part *part, sc_error *err)
{
    (void)err;
    if (part->kind == SC_PART_LAYERNORM)
        b->x = sc_build_centred_norm(b, part, b->x);
    else
        b->x = part->no_gain ? sc_build_gainless_norm(b, b->x, 1) : sc_build_norm(b, part, b->x, 1);
    b->normed = b->x;
    if (part->on_stream)
        b->stream = b->x;
    return SC_OK;
}

static sc_status lower_linear(sc_builder *b, const sc_part *part, sc_error *err)
{
    (void)err;
    b->x = sc_build_module(b, b->x, "linear", part->width, part->bias);
    return SC_OK;
}

static sc_status lower_activation(sc_builder *b, const sc_part *part, sc_error *err)
{
    (void)err;
    b->x = sc_build_activation(b, b->x, part->activation);
    return SC_OK;
}

static sc_status add_to(sc_builder *b, sc_view other, sc_error *err)
{
    if (b->x.cols != other.cols || sc_build_rows(b, b->x) != sc_build_rows(b, other))
        return sc_fail(err, SC_ERR_INPUT,
                       "a residual adds widths %lld and %lld; end the branch in the shape that it "
                       "started with",
                       (long long)other.cols, (long long)b->x.cols);
    b->x = sc_build_pair(b, SC_OP_ADD, other, b->x);
    return SC_OK;
}

static sc_status lower_parallel(sc_builder *b, const sc_part *part, sc_error *err)
{
    if (b->branch.tensor)
        SC_TRY(add_to(b, b->branch, err));
    b->branch = b->x;
    b->x = part->shared_norm && b->normed.tensor ? b->normed : b->stream;
    return SC_OK;
}

static sc_status lower_sum(sc_builder *b, const sc_part *part, sc_error *err)
{
    (void)part;
    if (b->branch.tensor)
        SC_TRY(add_to(b, b->branch, err));
    b->branch = (sc_view){0};
    return SC_OK;
}

static sc_status lower_residual(sc_builder *b, const sc_part *part, sc_error *err)
{
    SC_TRY(lower_sum(b, part, err));
    if (b->spread.tensor)
        b->x = sc_lower_spread(b);
    SC_TRY(add_to(b, b->stream, err));
    b->stream = b->x;
    return SC_OK;
}

/* A table's rows plus a projection of the stream. They travel beside the stream to the blocks. */
static sc_status lower_block_embedding(sc_builder *b, const sc_part *part, sc_error *err)
{
    (void)err;
    const int64_t width = (int64_t)part->blocks * part->width;
    const sc_view rows = sc_build_leave_split(
        b, look_up(b, b->tokens, sc_build_local_vocab(b, part->vocab), width, (sc_view){0}));
    const sc_view x =
        sc_build_norm(b, part, sc_build_module(b, b->x, "per_layer_model_projection", width, false),
                      part->blocks);
    b->memory = sc_build_pair(b, SC_OP_ADD, rows, x);
    sc_build_join(b, b->memory);
    return SC_OK;
}

static sc_status lower_block_input(sc_builder *b, const sc_part *part, sc_error *err)
{
    (void)err;
    sc_tensor own = {
        .rows = sc_build_rows(b, b->x), .cols = part->width, .dtype = b->dtype, .role = SC_INPUT};
    const sc_view gate = sc_build_module(b, b->x, "per_layer_input_gate", part->width, false);
    const sc_view x = sc_build_gated(b, gate, sc_build_tensor(b, own), part->activation);
    b->x = sc_build_module(b, x, "per_layer_projection", b->x.cols, false);
    /* A cut after this block also passes the later blocks' inputs: on average, half of all. */
    b->work->carried_bytes +=
        SC_MIN(sc_mul(sc_tensor_bytes(&own), part->blocks) / 2, SC_MAX_WORK_BYTES);
    return SC_OK;
}

static sc_status lower_merge(sc_builder *b, const sc_part *part, sc_error *err)
{
    (void)err;
    const int64_t each = sc_ceil_div(sc_build_rows(b, b->x) / b->shard.microbatch, part->pooling);
    b->x = sc_build_reshape(b, b->x, each * b->shard.microbatch,
                            part->averages ? b->x.cols : sc_mul(b->x.cols, part->pooling));
    b->tokens = sc_build_rows(b, b->x);
    return SC_OK;
}

static sc_status lower_pool(sc_builder *b, const sc_part *part, sc_error *err)
{
    (void)part, (void)err;
    b->x = sc_build_resize(b, b->x, b->shard.microbatch);
    return SC_OK;
}

static sc_status (*const lowerers[SC_N_PART_KINDS])(sc_builder *, const sc_part *, sc_error *) = {
    [SC_PART_EMBEDDING] = lower_embedding,
    [SC_PART_PATCHES] = lower_patches,
    [SC_PART_POSITIONS] = lower_positions,
    [SC_PART_DECODER] = lower_embedding,
    [SC_PART_LAYERNORM] = lower_norm,
    [SC_PART_RMSNORM] = lower_norm,
    [SC_PART_ATTENTION] = sc_lower_attention,
    [SC_PART_MLP] = sc_lower_mlp,
    [SC_PART_EXPERTS] = sc_lower_experts,
    [SC_PART_LINEAR] = lower_linear,
    [SC_PART_ACTIVATION] = lower_activation,
    [SC_PART_PARALLEL] = lower_parallel,
    [SC_PART_RESIDUAL] = lower_residual,
    [SC_PART_POOL] = lower_pool,
    [SC_PART_HEAD] = sc_lower_head,
    [SC_PART_DELTA_NET] = sc_lower_delta_net,
    [SC_PART_MAMBA] = sc_lower_mamba,
    [SC_PART_CONV] = sc_lower_conv,
    [SC_PART_COMPRESSED] = sc_lower_compressed,
    [SC_PART_SUM] = lower_sum,
    [SC_PART_WIDEN] = sc_lower_widen,
    [SC_PART_NARROW] = sc_lower_narrow,
    [SC_PART_BLOCK_EMBEDDING] = lower_block_embedding,
    [SC_PART_BLOCK_INPUT] = lower_block_input,
    [SC_PART_MERGE] = lower_merge,
};

static void add_extra_bytes(sc_builder *b, const sc_part *part, int64_t width, bool is_rerun)
{
    if (!b->framework->add_extra_bytes)
        return;
    sc_extra_bytes extra = {0};
    b->framework->add_extra_bytes(&(sc_part_use){.part = part,
                                                 .family = b->family,
                                                 .job = b->job,
                                                 .shard = b->shard,
                                                 .tokens = (double)b->tokens,
                                                 .stream_tokens = (double)sc_build_stream_rows(b),
                                                 .width = (double)width,
                                                 .adapter_inputs = b->adapter_inputs,
                                                 .value_bytes = sc_dtype_bytes(b->dtype)},
                                  &extra);
    if (is_rerun)
        extra.selective = extra.saved;
    const double most = SC_MAX_WORK_BYTES; /* sc_work_check refuses what is larger. */
    b->work->extra_saved_bytes += llround(fmax(fmin(extra.saved, most), -most));
    b->work->extra_working_bytes += llround(fmax(fmin(extra.working, most), -most));
    b->work->extra_selective_bytes += llround(fmax(fmin(extra.selective, most), -most));
    b->work->least_working_bytes =
        SC_MAX(b->work->least_working_bytes, llround(fmin(extra.least_working, most)));
}

/* The module of --recompute-modules that a whole part is, or 0. Megatron-Core's other norms are
 * inside the linear layer that follows them. `next` may be NULL. */
static int module_of(const sc_part *part, const sc_part *next)
{
    if (part->kind == SC_PART_MLP || part->kind == SC_PART_EXPERTS)
        return part->kind == SC_PART_MLP ? SC_MODULE_MLP : SC_MODULE_MOE;
    const bool is_norm = part->kind == SC_PART_RMSNORM || part->kind == SC_PART_LAYERNORM;
    const bool stands_alone = next && (next->kind == SC_PART_EXPERTS || next->kv_rank > 0);
    return is_norm && stands_alone ? SC_MODULE_LAYERNORM : 0;
}

sc_status sc_lower_parts(sc_builder *b, const sc_layer *layer, sc_error *err)
{
    for (int i = 0; i < layer->n_parts; i++) {
        const sc_part *part = &layer->parts[i];
        const int module = module_of(part, i + 1 < layer->n_parts ? part + 1 : NULL);
        const int64_t width = b->x.cols;
        const sc_mark start = sc_build_mark(b);
        b->adapter_inputs = 0;
        b->overlaps_tp = b->job->tp_overlap == SC_SWITCH_YES && part->kind != SC_PART_HEAD &&
                         part->kind != SC_PART_EMBEDDING;
        if (b->framework->unfused && part->input_copies > 0)
            sc_build_keep(b, sc_build_rows(b, b->x), part->input_copies * width, b->dtype);
        SC_TRY(lowerers[part->kind](b, part, err));
        if (part->extra_parameters > 0)
            sc_build_parameter(b, 1, part->extra_parameters);
        sc_build_rerun(b, module, start);
        add_extra_bytes(b, part, width, b->job->recompute_modules & module);
    }
    return SC_OK;
}
