/* What DeepSpeed 0.20 holds under our export. It wraps the optimizer in one of four classes, and
 * each has its own gradients, buckets and copies in the optimizer's step. */
#include "base/arith.h"
#include "framework/deepspeed.h"
#include "framework/pytorch_modules.h"
#include "model/adapters.h"

#include <math.h>

#define PLAIN_BUCKET 5e8    /* elements that the engine flattens for one all-reduce without ZeRO */
#define LIVE_PARAMETERS 1e9 /* stage3_max_live_parameters, which prefetching fills */
#define NORM_BYTES 8        /* ZeRO takes a gradient's norm from a copy in fp64 */

typedef struct {
    const sc_holding *rank;
    sc_backward_moment moments[SC_MAX_BACKWARD_MOMENTS];
    int n_moments, dp;
    double all, shard, largest, largest_in_block, bucket; /* elements that are trained */
    double value_bytes, gradient_bytes, stepped_bytes;    /* of each */
    bool accumulates;                                     /* over several microbatches */
    bool widens;                                          /* 16-bit gradients into fp32 sums */
    bool merges_experts; /* with their adapters, into a copy that is saved in their place */
    sc_memory state, *peak;
} step;

bool sc_deepspeed_keeps_gradient_buffer(const sc_job *job, const sc_layout *layout)
{
    if (job->precision != SC_BF16 || job->offload & SC_OFFLOAD_OPTIMIZER)
        return false;
    return layout->zero == 0 ? layout->mesh.pp > 1
                             : layout->zero == 1 && sc_job_gradient_dtype(job) == SC_FP32;
}

/* `gradients` are the elements of its sums, and `buffers` bytes. */
static void consider(const step *s, const sc_backward_moment *at, double gradients, double buffers)
{
    sc_memory moment = s->state;
    moment.of[SC_MEMORY_GRADIENTS] = gradients * s->gradient_bytes;
    moment.of[SC_MEMORY_ACTIVATIONS] = at->activations;
    moment.of[SC_MEMORY_WORKING] = at->working;
    moment.of[SC_MEMORY_BUFFERS] += buffers;
    sc_memory_keep_fuller(s->peak, &moment);
}

static void consider_after_backward(const step *s, double gradients, double copies_bytes)
{
    consider(s, &(sc_backward_moment){.working = copies_bytes}, gradients, 0);
}

/* Autograd's own gradients, which each step frees. */
static double made_so_far(const step *s, const sc_backward_moment *at)
{
    return s->accumulates
               ? s->all
               : s->all * at->finished / fmax(sc_held_parameters(s->rank->parameters), 1);
}

/* FP16_Optimizer casts each gradient to fp32, and for Adam then flattens those into a second copy.
 * LAMB flattens twice before it casts. An fp32 model has no wrapper. */
static void hold_without_zero(const step *s)
{
    const double copies = s->value_bytes == 4 ? 0 : s->rank->job->optimizer == SC_SGD ? 1 : 2;
    for (const sc_backward_moment *at = s->moments; at < s->moments + s->n_moments; at++)
        consider(s, at, made_so_far(s, at), 0);
    consider_after_backward(s, s->all, s->value_bytes * fmin(s->all, PLAIN_BUCKET + s->largest));
    consider_after_backward(s, s->all, 4 * copies * s->all);
}

/* BF16_Optimizer adds each gradient to its buffer at once, and always shards the optimizer. */
static void hold_gradient_buffer(step *s)
{
    if (s->rank->layout->zero == 0)
        s->state.of[SC_MEMORY_OPTIMIZER] /= s->dp;
    for (const sc_backward_moment *at = s->moments; at < s->moments + s->n_moments; at++)
        consider(s, at, s->all, s->widens ? 4 * at->fresh : 0);
    consider_after_backward(s, s->all, s->widens ? 0 : 4 * fmax(s->shard, s->largest));
}

/* The rank's shard of the flat gradients, with the whole of each parameter that it overlaps. */
static double overlapped(const step *s)
{
    return fmin(s->all, fmax(s->largest, s->shard + s->largest_in_block / 2));
}

/* A bucket, or a larger gradient, is flattened into a copy if it has several owners. */
static double reduced_copy(const step *s, double elements)
{
    return elements > s->shard ? elements : s->dp > 1 ? fmin(elements, s->bucket) : 0;
}

/* After the norm, the rank's gradients are flattened, and cast to the type of what is stepped. */
static void consider_sharded_step(const step *s)
{
    const double norm = NORM_BYTES * fmin(s->largest, s->shard);
    const double cast = s->stepped_bytes > s->value_bytes ? s->stepped_bytes : 0;
    if (s->widens)
        consider_after_backward(s, s->shard, norm);
    else
        consider_after_backward(s, overlapped(s), fmax(norm, (s->value_bytes + cast) * s->shard));
}

/* ZeRO-1 reduces after the last backward pass, and copies its own gradients out of the bucket. */
static void hold_stage_1(const step *s)
{
    const double sum_bytes = s->widens ? 4 : s->value_bytes, bucket = sum_bytes * s->bucket;
    for (const sc_backward_moment *at = s->moments; at < s->moments + s->n_moments; at++)
        consider(s, at, made_so_far(s, at), bucket + (s->widens ? 4 * at->fresh : 0));
    consider_after_backward(s, s->all,
                            bucket + sum_bytes * (overlapped(s) + reduced_copy(s, s->largest)));
    consider_sharded_step(s);
}

/* A gradient that is too large for the bucket waits whole until the next one has been made. */
static double waiting(const step *s, const sc_backward_moment *at)
{
    const double others = sc_held_parameters(s->rank->block.parameters) - s->largest_in_block;
    const bool in_block = at->place == SC_IN_LAST_BLOCK || at->place == SC_IN_FIRST_BLOCK;
    return in_block && at->fresh > s->bucket ? fmin(at->fresh, others) : 0;
}

/* ZeRO-2 fills two buckets in turn. Each backward pass copies the rank's `own` gradients into a new
 * buffer, made once the first of them has been reduced, and adds that to the sum only at its end.
 * fp32 sums take each slice at once, but then those of its gradients that no bucket holds stay to
 * the end of the pass. */
static void consider_rank_of_stage_2(const step *s, double own, sc_backward_place first)
{
    const double large = s->largest_in_block > s->bucket ? overlapped(s)
                         : s->largest > s->bucket        ? s->largest
                                                         : 0;
    const double unfreed = s->widens ? large : 0;
    for (const sc_backward_moment *at = s->moments; at < s->moments + s->n_moments; at++) {
        const bool has_begun = at->place > first;
        const int buffers =
            s->widens ? s->accumulates || at->place >= first : s->accumulates + has_begun;
        /* A tied matrix's two partial gradients are gone by then. */
        const double freed = at->place == SC_IN_EMBEDDING ? 2 * s->rank->tied_parameters : 0;
        const double made = at->place == first && !s->widens ? own : 0;
        const double slice = s->widens ? 4 / s->value_bytes * fmin(at->fresh, s->shard) : 0;
        const double copies = fmax(fmax(reduced_copy(s, at->fresh) + slice, made) - freed, 0);
        const double whole = fmax(waiting(s, at), has_begun ? unfreed - at->fresh : 0);
        const double sent = at->place == SC_IN_LOSS ? 0 : 2 * s->bucket + whole + copies;
        consider(s, at, buffers * own, s->value_bytes * sent);
    }
}

/* The last rank's gradients come first. A tied matrix is the first rank's, and comes last. */
static void hold_stage_2(const step *s)
{
    const double own = s->widens ? s->shard : overlapped(s);
    const bool is_tied = s->rank->tied_parameters > 0;
    consider_rank_of_stage_2(s, own, is_tied && s->dp > 1 ? SC_IN_EMBEDDING : SC_IN_HEAD);
    if (is_tied)
        consider_rank_of_stage_2(s, s->shard, SC_IN_HEAD);
    consider_sharded_step(s);
}

/* With the optimizer on the host, ZeRO 1 and 2 send their gradients there through one buffer as
 * large as the largest, and copy a gradient that no bucket holds. */
static void hold_offloaded(const step *s)
{
    const bool reduces_at_once = s->rank->layout->zero == 2;
    const double kept = s->value_bytes * (s->largest + (1 + reduces_at_once) * s->bucket);
    for (const sc_backward_moment *at = s->moments; at < s->moments + s->n_moments; at++) {
        const double copies = waiting(s, at) + fmax(at->fresh, reduced_copy(s, at->fresh));
        const double whole = reduces_at_once ? copies : made_so_far(s, at);
        consider(s, at, 0, kept + s->value_bytes * whole);
    }
    /* The norm of each gradient is taken on the device. */
    const double whole = reduces_at_once ? s->largest : s->all;
    consider_after_backward(
        s, 0, kept + s->value_bytes * whole + NORM_BYTES * fmin(s->largest, s->shard));
}

/* Hugging Face's experts save views of their matrices, so without recomputation those stay gathered
 * until backward. These are the other blocks'. */
static double pinned(const step *s, const sc_backward_moment *at)
{
    const sc_holding *rank = s->rank;
    return rank->layout->recompute.kind == SC_RECOMPUTE_NONE && at->place <= SC_IN_LAST_BLOCK &&
                   !s->merges_experts
               ? rank->parameters[SC_EXPERT] - rank->block.parameters[SC_EXPERT]
               : 0;
}

/* The parameters that ZeRO-3 has gathered. Prefetching stops only once it has passed its limit, by
 * half a tensor on average or by a layer's larger matrix of experts. */
static double gathered(const step *s, const sc_backward_moment *at)
{
    const sc_holding *rank = s->rank;
    const double experts = rank->block.parameters[SC_EXPERT];
    const double in_use = at->place <= SC_IN_HEAD ? rank->head.largest_parameter : experts;
    const double embedding = at->place > SC_IN_HEAD ? rank->embedding.largest_parameter : 0;
    const double largest = sc_modules_largest_in_block(rank);
    const double beyond = experts > 0 ? largest + embedding : largest / 2;
    const double live = in_use >= LIVE_PARAMETERS ? in_use : LIVE_PARAMETERS + beyond;
    const double left = sc_held_parameters(rank->parameters) - at->finished;
    const bool gathers = s->dp > 1 || rank->job->offload & SC_OFFLOAD_WEIGHTS;
    return gathers ? fmin(live + pinned(s, at), left) : 0;
}

/* A run's first step has no trace to go by, so it gathers a block's experts again for backward,
 * all at once: into a flat buffer, and from that into their own. The copy that forward saved is a
 * third. A recomputation has saved it by then only if a shared expert's backward pass came first,
 * which LoRA's export rules out. A run that resumes has its optimizer's state in that step. */
static void consider_regathered(const step *s, sc_backward_moment at)
{
    const sc_holding *rank = s->rank;
    const sc_transformer *t = rank->model ? rank->model->transformer : NULL;
    const double experts = rank->block.parameters[SC_EXPERT];
    if (at.place != SC_IN_LAST_BLOCK || experts == 0 || s->dp == 1)
        return;
    const bool is_saved = rank->layout->recompute.kind == SC_RECOMPUTE_NONE
                              ? !s->merges_experts
                              : t && t->experts.shared_width > 0 && !rank->job->lora;
    const double elements = s->bucket + pinned(s, &at) + (2 + is_saved) * experts;
    at.working = is_saved * rank->block.dropped_bytes;
    consider(s, &at, s->shard, s->value_bytes * elements);
}

/* ZeRO-3 keeps one bucket. Its step flattens and casts one sub-group at a time, and in fp16 it
 * first looks for infinities in all of its gradients, which takes their magnitudes and a mask. */
static void hold_stage_3(const step *s)
{
    const double bucket = s->value_bytes * s->bucket, sum_bytes = s->widens ? 4 : s->value_bytes;
    for (const sc_backward_moment *at = s->moments; at < s->moments + s->n_moments; at++) {
        consider(s, at, s->shard,
                 bucket + s->value_bytes * (gathered(s, at) + waiting(s, at)) +
                     (s->widens ? 4 * at->fresh / s->dp : 0));
        consider_regathered(s, *at);
    }
    const double group = fmin(s->shard, SC_DEEPSPEED_SUB_GROUP + s->largest / s->dp);
    const double cast = s->stepped_bytes > sum_bytes ? s->stepped_bytes : 0;
    const double check = s->rank->job->precision == SC_FP16 ? (sum_bytes + 1) * s->shard : 0;
    const double copies = fmax(NORM_BYTES * s->largest / s->dp, (sum_bytes + cast) * group);
    if (!(s->rank->job->offload & SC_OFFLOAD_OPTIMIZER))
        consider_after_backward(s, s->shard, bucket + fmax(copies, check));
}

/* The engine keeps each microbatch's input and output until its backward pass. The last stage's
 * outputs are logits, and stay until their two slots are used again. */
static double pipeline_bytes(const step *s)
{
    const sc_holding *rank = s->rank;
    const int pp = rank->layout->mesh.pp, ends = (rank->rank > 0) + (rank->rank < pp - 1);
    const double logits = pp > 1 ? (1 + s->accumulates) * rank->head.logits : 0;
    return rank->message_bytes * (1 + ends * rank->in_flight) + s->value_bytes * logits;
}

void sc_deepspeed_hold(const sc_holding *rank, sc_memory *peak)
{
    const sc_job *job = rank->job;
    const sc_layout *layout = rank->layout;
    step s = {.rank = rank,
              .dp = layout->mesh.dp,
              .all = sc_modules_trained(rank, rank->parameters),
              .largest = job->lora ? 0 : sc_modules_largest(rank),
              .largest_in_block = job->lora ? 0 : sc_modules_largest_in_block(rank),
              .bucket = sc_deepspeed_bucket(layout->mesh.dp),
              .value_bytes = sc_dtype_bytes(sc_job_dtype(job)),
              .stepped_bytes = job->precision == SC_FP32 || sc_job_has_master(job) ? 4 : 2,
              .accumulates = layout->microbatches > 1,
              .widens = sc_job_gradient_dtype(job) != sc_job_dtype(job),
              .merges_experts = rank->model && sc_model_adapts_experts(rank->model, job),
              .state = *peak,
              .peak = peak};
    const bool is_offloaded = job->offload & SC_OFFLOAD_OPTIMIZER;
    s.shard = s.all / s.dp;
    /* From the simulator's count, which has a calibration's factor. */
    s.gradient_bytes = peak->of[SC_MEMORY_GRADIENTS] / fmax(layout->zero >= 2 ? s.shard : s.all, 1);
    s.n_moments = sc_modules_backward(rank, peak, s.moments);
    s.state.of[SC_MEMORY_BUFFERS] = pipeline_bytes(&s);
    if ((layout->zero == 1 || layout->zero == 2) && !sc_job_has_master(job) &&
        !is_offloaded) /* They step a copy. */
        s.state.of[SC_MEMORY_OPTIMIZER] += s.stepped_bytes * s.shard;
    if (sc_mesh_replicas(layout->mesh) > 1) /* hpZ's second copy */
        s.state.of[SC_MEMORY_WEIGHTS] += s.value_bytes * s.all / layout->mesh.shard_size;
    *peak = (sc_memory){0};

    if (sc_deepspeed_keeps_gradient_buffer(job, layout))
        hold_gradient_buffer(&s);
    else if (layout->zero == 0)
        hold_without_zero(&s);
    else if (is_offloaded && layout->zero < 3)
        hold_offloaded(&s);
    else if (layout->zero == 1)
        hold_stage_1(&s);
    else if (layout->zero == 2)
        hold_stage_2(&s);
    else
        hold_stage_3(&s);
}
