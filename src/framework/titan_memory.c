/* torchtitan wraps the embedding, each block and the head in FSDP2, with one rank too. A rank keeps
 * its shard of the weights in the type that the optimizer steps, with no 16-bit copy. Before a
 * group of weights runs it is gathered into one buffer and copied out of that, while the next is
 * gathered ahead. After its backward pass its gradients are copied into one buffer and
 * reduce-scattered, and that buffer lives until the next group's turn. The optimizer is fused and
 * needs nothing more.
 *
 * A pipeline, and replicas in 0.4, reduce once a step. Their groups then stay gathered and keep
 * whole gradients: they are "resident". A chunked loss takes the head out of that, since it
 * gathers, reduces and frees the head itself for each microbatch.
 *
 * With --offload the shards, their gradients and the optimizer lie on the host. Under LoRA all
 * weights are gathered, and only the adapters have gradients.
 *
 * Activations shrink as the backward pass goes on, and gradients may grow, both in even steps. So
 * the fullest moment is at one of its ends, and those are listed below. */
#include "framework/titan_memory.h"

#include "base/arith.h"
#include "framework/titan_blocks.h"
#include "framework/titan_buffers.h"
#include "framework/titan_models.h"
#include "framework/torch_pipeline.h"

enum { FP32_BYTES = 4 };

/* Weights that FSDP gathers and reduces together. */
typedef struct {
    double all, shard; /* parameters */
    double ahead;      /* those that are gathered ahead, which a lone rank does not do */
    double trained, trained_shard; /* those that have gradients */
} group;

typedef struct {
    const sc_holding *rank;
    int minor; /* of the generation: 4 for 0.4 */
    bool pipelined, resident, chunked, tied;
    bool splits_passes;              /* weight gradients are passes of their own */
    double stepped, weight, reduced; /* bytes: of a shard's value here; gathered; in a reduction */
    group embedding, head, blocks;   /* the last is all blocks together */
    double activations;              /* of all microbatches in flight */
    double waiting;                  /* gradients that a split pass keeps for the weights' */
    double head_saves, others_save;  /* of one of them: the head, and the rest of its stage */
    int losses;                      /* in flight */
    sc_memory lasting;               /* what is there at every moment */
    sc_memory *peak;
} fsdp;

/* What one moment adds to that. Gradients are counted in parameters. */
typedef struct {
    double activations, working, buffers;
    double shard_gradients; /* that have been reduced */
    double whole_gradients; /* that wait for the end of the step */
} moment;

static group group_of(const sc_holding *rank, const double *parameters)
{
    group g = {.all = sc_held_parameters(parameters), .shard = sc_held_shard(rank, parameters)};
    g.trained = rank->job->lora ? parameters[SC_ADAPTER] : g.all;
    g.trained_shard = rank->job->lora ? g.trained / rank->n_shards[SC_ADAPTER] : g.shard;
    for (sc_parameter_class c = 0; c < SC_N_PARAMETER_CLASSES; c++)
        g.ahead += rank->n_shards[c] > 1 ? parameters[c] : 0;
    return g;
}

/* g + times x other */
static group group_plus(group g, double times, group other)
{
    return (group){g.all + times * other.all, g.shard + times * other.shard,
                   g.ahead + times * other.ahead, g.trained + times * other.trained,
                   g.trained_shard + times * other.trained_shard};
}

static void consider(const fsdp *f, moment m)
{
    sc_memory at = f->lasting;
    const bool unsharded = f->rank->n_shards[SC_DENSE] == 1;
    at.of[SC_MEMORY_GRADIENTS] += m.shard_gradients * f->stepped;
    at.of[unsharded ? SC_MEMORY_GRADIENTS : SC_MEMORY_BUFFERS] += m.whole_gradients * f->reduced;
    at.of[SC_MEMORY_ACTIVATIONS] = sc_larger(m.activations, 0);
    at.of[SC_MEMORY_WORKING] = m.working;
    at.of[SC_MEMORY_BUFFERS] += m.buffers;
    sc_memory_keep_fuller(f->peak, &at);
}

static bool splits_every_pass(const fsdp *f)
{
    return f->rank->layout->schedule == SC_ZB_V;
}

static bool head_is_resident(const fsdp *f)
{
    return f->resident && !f->chunked;
}

/* Replicas in 0.4 are rid of a chunked head's buffers when the loss ends, unless it is tied. */
static bool head_leaves_nothing(const fsdp *f)
{
    return f->resident && f->chunked && !f->pipelined && !f->tied;
}

/* A tied matrix is in one group under both its names, so it is gathered twice, and has two
 * gradients until the end of the step. */
static double gathered_head(const fsdp *f)
{
    return f->weight * (f->head.all + (f->tied ? f->embedding.all : 0));
}

/* How far the backward pass has come when so many blocks' gradients are complete. */
typedef struct {
    bool first_pass; /* no earlier microbatch has left gradients */
    bool head_done;
    double blocks_done; /* as a share of their parameters */
    bool past_loss;
} progress;

static moment moment_at(const fsdp *f, progress p, double activations)
{
    const double blocks = p.first_pass ? p.blocks_done : 1, embedding = p.first_pass ? 0 : 1,
                 head = p.first_pass ? p.head_done : 1;
    moment m = {.activations = activations};
    if (head_is_resident(f))
        m.whole_gradients += head * f->head.trained;
    else
        m.shard_gradients += head * f->head.trained_shard;
    /* Replicas keep the result of the head's all-reduce beside the sum that it is added to. */
    if (f->chunked && (!p.first_pass || f->losses > 1) && f->rank->n_replicas[SC_DENSE] > 1 &&
        (p.head_done || f->resident) && !(head_leaves_nothing(f) && p.past_loss))
        m.buffers += f->reduced * f->head.trained_shard;
    if (!f->resident) {
        m.shard_gradients +=
            blocks * f->blocks.trained_shard + embedding * f->embedding.trained_shard;
        return m;
    }
    m.whole_gradients += blocks * f->blocks.trained + embedding * f->embedding.trained;
    /* The last norm's gradient is reduced with the next microbatch's head, and pins that buffer. */
    if (f->chunked && f->pipelined && !p.first_pass && !f->tied && !splits_every_pass(f))
        m.buffers += f->reduced * f->head.trained_shard;
    /* Outside a pipeline, weights are freed after forward, and stay only after backward. */
    m.buffers += f->weight *
                 (f->pipelined ? f->blocks.all + f->embedding.all : p.blocks_done * f->blocks.all);
    if (f->pipelined && !f->chunked)
        m.buffers += f->weight * f->head.all;
    return m;
}

/* For each logit, what the loss holds at its fullest: log-probabilities, their gradient and the
 * logits', all in fp32. Under tp it is written out op by op, and holds one more. */
static double loss_bytes(const fsdp *f)
{
    return FP32_BYTES * (f->rank->layout->mesh.tp > 1 ? 4 : 3) * f->rank->working_scale;
}

static void consider_chunked_loss(const fsdp *f, bool first_pass)
{
    const double reduced = f->reduced * f->head.trained;
    /* A pipeline takes the loss in the forward pass, so several may come before a backward one. */
    const bool follows_one = !first_pass || f->losses > 1;
    moment m = moment_at(f, (progress){first_pass, follows_one, 0, false}, f->activations);
    m.buffers += gathered_head(f) + reduced;
    /* The last chunk's gradient is copied into the buffer of the reduction. */
    m.working = reduced;
    consider(f, m);
    if (f->resident && follows_one && !head_leaves_nothing(f))
        m.buffers += reduced; /* No other has taken its place. */
    const double logits = f->rank->head.logits / SC_TITAN_LOSS_CHUNKS;
    m.working = (loss_bytes(f) + (f->minor < 4 ? f->weight : 0)) * logits;
    consider(f, m);
    if (f->minor < 4 || f->splits_passes) { /* Each chunk's gradient is made anew and widened, not
                                               added in place. */
        m.working = f->weight * (f->head.trained + logits) + reduced;
        consider(f, m);
    }
}

static void consider_full_loss(const fsdp *f, bool first_pass)
{
    const double logits = f->rank->head.logits, all = f->head.trained;
    moment m = moment_at(f, (progress){first_pass, false, 0, false}, f->activations);
    m.buffers += f->pipelined ? 0 : gathered_head(f);
    m.working = (loss_bytes(f) - FP32_BYTES) * logits; /* The log-probabilities are saved. */
    consider(f, m);
    m.activations -= FP32_BYTES * logits;
    m.working = f->weight * logits + (head_is_resident(f) ? 0 : f->weight * all);
    consider(f, m);
    if (!f->resident && !f->tied) {
        m.working = f->reduced * all;
        consider(f, m);
    }
}

/* What the head still holds during a block's backward pass. */
static double left_by_head(const fsdp *f, bool next_to_it)
{
    const double reduced = f->reduced * f->head.trained;
    if (head_leaves_nothing(f))
        return 0;
    if (f->resident)
        return (f->pipelined && !f->chunked ? 0 : gathered_head(f)) + (f->chunked ? reduced : 0);
    if (!f->tied)
        return next_to_it && !f->chunked ? reduced : 0;
    /* The group stays gathered for the embedding. */
    return gathered_head(f) + (!f->chunked  ? f->weight * f->head.trained
                               : next_to_it ? reduced
                                            : 0);
}

/* The rank's block with so many after it. Its neighbours are taken to be of the kind `usual`. */
static void consider_block(const fsdp *f, bool first_pass, int after, const sc_titan_block *block,
                           const sc_titan_block *usual)
{
    const sc_holding *rank = f->rank;
    const group own = group_of(rank, block->parameters), other = group_of(rank, usual->parameters);
    const double done = SC_MIN(after * other.all, f->blocks.all - own.all);
    const progress p = {first_pass, true, done / sc_larger(f->blocks.all, 1), true};
    moment m =
        moment_at(f, p, f->activations - f->head_saves - f->others_save * after / rank->n_blocks);
    m.activations += f->waiting;
    m.buffers += left_by_head(f, after == 0);
    const bool is_first = after == rank->n_blocks - 1;
    if (!f->resident) {
        m.buffers += after > 0 || rank->job->mtp ? f->reduced * other.trained : 0;
        moment copying = m;
        copying.buffers += f->weight * (own.all + own.ahead + (own.ahead > 0 ? block->stacked : 0));
        consider(f, copying);
        m.buffers += f->weight * (!is_first ? other.ahead : f->tied ? 0 : f->embedding.ahead);
    }
    m.buffers += f->pipelined ? 0 : f->weight * own.all;
    m.working = rank->block.dropped_bytes + block->working_bytes + block->gradient_bytes;
    if (f->resident && first_pass)
        m.whole_gradients += own.trained;
    consider(f, m);
    /* The weights' pass makes each gradient anew and widens it, while it still has the one before.
     * The two largest are those of an MLP, whose second matrix is half its first. */
    if (f->splits_passes && f->minor >= 3) {
        m.working = (1.5 * f->reduced + 0.5 * f->weight) * rank->block.largest_parameter;
        consider(f, m);
    }
    if (!f->resident) { /* Its gradients are copied into the buffer, which replaces the last. */
        const double last =
            after > 0 ? f->reduced * other.trained : left_by_head(f, true) - left_by_head(f, false);
        m.buffers += f->reduced * own.trained - f->weight * own.all - last;
        m.activations -= rank->block.saved_bytes;
        m.working = rank->block.input_bytes +
                    sc_larger(f->weight * own.trained, f->reduced * own.trained_shard);
        consider(f, m);
    }
}

static void consider_embedding(const fsdp *f, bool first_pass, const sc_titan_block *first)
{
    const sc_holding *rank = f->rank;
    const double all = f->embedding.all;
    moment m = moment_at(f, (progress){first_pass, true, 1, true},
                         f->activations + f->waiting - f->head_saves - f->others_save);
    m.working = f->weight * all + rank->embedding.output_bytes * rank->layout->mesh.tp;
    if (f->resident) {
        m.buffers += left_by_head(f, false) + (f->pipelined || f->tied ? 0 : f->weight * all);
        m.whole_gradients += first_pass ? all : 0;
        consider(f, m);
        return;
    }
    moment making = m;
    making.buffers += (f->tied ? left_by_head(f, false) : f->weight * all) +
                      f->reduced * sc_held_parameters(first->parameters);
    consider(f, making);
    const int matrices = f->tied && !f->chunked ? 2 : 1;
    m.buffers += matrices * f->reduced * all;
    m.working = matrices * sc_larger(f->weight * all, f->reduced * f->embedding.shard);
    consider(f, m);
}

/* At the end of the step each resident group in turn frees its weights and copies its gradients. */
static void consider_last_reduction(const fsdp *f, const sc_titan_block *block)
{
    const double largest = sc_larger(sc_held_parameters(block->parameters),
                                     sc_larger(f->embedding.all, f->chunked ? 0 : f->head.all));
    moment m = moment_at(f, (progress){false, true, 1, true}, 0);
    m.working = (f->reduced - f->weight) * largest;
    consider(f, m);
}

/* A layer table says nothing of a block's inside. */
static sc_titan_block opaque_block(const sc_holding *rank, double weight_bytes)
{
    sc_titan_block block = {.working_bytes = rank->block.working_bytes - rank->block.dropped_bytes,
                            .gradient_bytes =
                                weight_bytes * sc_held_parameters(rank->block.parameters)};
    for (sc_parameter_class c = 0; c < SC_N_PARAMETER_CLASSES; c++)
        block.parameters[c] = rank->block.parameters[c];
    return block;
}

static sc_titan_block block_at(const fsdp *f, int cutpoint)
{
    const sc_model *model = f->rank->model;
    sc_titan_block block =
        sc_titan_block_of(f->rank, &model->layers[model->layer_of[cutpoint]], f->resident);
    block.parameters[SC_ADAPTER] = f->rank->block.parameters[SC_ADAPTER];
    return block;
}

/* The last block of --mtp, which is never recomputed. The head's cutpoint has what it saves. */
static void consider_predictor(fsdp f, bool first_pass, const sc_titan_block *block)
{
    sc_holding rank = *f.rank;
    rank.block.dropped_bytes = 0;
    f.rank = &rank;
    f.head_saves = f.chunked ? 0 : (1 + rank.job->mtp) * FP32_BYTES * rank.head.logits;
    consider_block(&f, first_pass, 0, block, block);
}

static void consider_backward(const fsdp *f, bool first_pass, const sc_titan_block *first,
                              const sc_titan_block *usual)
{
    const int n = f->rank->n_blocks;
    const bool losses_are_over = f->chunked && f->losses > 1 && !first_pass; /* as in GPipe */
    if (f->head.all > 0 && !losses_are_over)
        (f->chunked ? consider_chunked_loss : consider_full_loss)(f, first_pass);
    if (f->rank->job->mtp)
        consider_predictor(*f, first_pass, usual);
    for (int after = 0; after < n; after = after == 1 ? SC_MAX(n - 2, 2) : after + 1)
        consider_block(f, first_pass, after, after == n - 1 ? first : usual, usual);
    if (f->embedding.trained > 0)
        consider_embedding(f, first_pass, first);
}

static void consider_passes(fsdp f, const sc_titan_block *first, const sc_titan_block *usual)
{
    const sc_layout *l = f.rank->layout;
    /* Gradients meet a full load of activations only if some forward pass follows a backward. */
    const bool steady = f.rank->in_flight < l->microbatches * l->chunks;
    consider_backward(&f, !steady, first, usual);
    if (!steady && l->microbatches > 1) {
        f.activations -= f.others_save + (l->chunks == 1 ? f.head_saves : 0);
        consider_backward(&f, false, first, usual);
    }
    if (f.resident && !f.rank->job->lora)
        consider_last_reduction(&f, usual);
}

/* Replicas' last microbatch reduces as it goes, so with two no backward pass finds gradients and
 * leaves the weights gathered too. */
static void consider_two_passes(fsdp f, const sc_titan_block *first, const sc_titan_block *usual)
{
    consider_backward(&f, true, first, usual);
    (f.chunked ? consider_chunked_loss : consider_full_loss)(&f, false);
    f.resident = false;
    consider_backward(&f, false, first, usual);
}

/* If interleaving takes all microbatches in one round, a rank's stages run backward one after the
 * other, and each is reduced and freed before the next has gradients. So a stage has beside it the
 * weights and activations of those before it, the reduced gradients of those after it, and the
 * buffer of their last reduction. */
static void consider_one_round(const fsdp *f, const sc_titan_block *first,
                               const sc_titan_block *usual)
{
    const int n = f->rank->n_blocks, stages = f->rank->n_stages;
    const int microbatches = f->rank->layout->microbatches;
    const double saves = f->others_save * stages / n; /* a block, for a microbatch */
    double all = 0, earlier = 0; /* the blocks' parameters, and the share of the stages so far */
    for (int stage = 0; stage < stages; stage++)
        all += f->rank->stage_parameters[stage];
    for (int stage = 0, before = 0; stage < stages; before += f->rank->stage_blocks[stage++]) {
        sc_holding rank = *f->rank;
        fsdp part = *f;
        part.rank = &rank;
        const int own = rank.n_blocks = rank.stage_blocks[stage];
        const double share = f->rank->stage_parameters[stage] / sc_larger(all, 1);
        part.blocks = group_plus((group){0}, share, f->blocks);
        part.others_save = saves * own;
        part.lasting.of[SC_MEMORY_BUFFERS] += f->weight * f->blocks.all * earlier;
        earlier += share;
        part.lasting.of[SC_MEMORY_GRADIENTS] =
            f->stepped * f->blocks.trained_shard * sc_larger(1 - earlier, 0);
        if (stage > 0) {
            part.lasting.of[SC_MEMORY_BUFFERS] += f->weight * f->embedding.all;
            part.embedding = (group){0};
        }
        if (stage < stages - 1) {
            part.lasting.of[SC_MEMORY_GRADIENTS] += f->stepped * f->head.trained_shard;
            part.head = (group){0};
            part.head_saves = 0;
        }
        /* The model's last stage runs each backward pass right after its forward pass. */
        const bool alternates = part.head.all > 0;
        const double others = saves * before * microbatches + part.head_saves;
        part.activations = others + part.others_save * (alternates ? 1 : microbatches);
        if (own > 0 || part.embedding.all > 0 || !f->chunked)
            consider_last_reduction(&part, usual);
        if (before + own < n)
            part.lasting.of[SC_MEMORY_BUFFERS] +=
                f->reduced * group_of(&rank, usual->parameters).trained;
        consider_backward(&part, true, first, usual);
        part.activations -= alternates ? 0 : part.others_save;
        consider_backward(&part, false, first, usual);
    }
}

/* A pipeline is handed every microbatch's ids, labels and positions at once. A stage keeps its
 * output until backward. The last keeps each loss, and through the loss's graph its own input,
 * unless a split pass has cut that graph.
 * Interleaving keeps what it has sent, as many as the export allows. */
static double pipeline_bytes(const fsdp *f)
{
    const sc_holding *rank = f->rank;
    const sc_layout *l = rank->layout;
    const double tokens = (double)l->microbatch * rank->job->seq_len / l->mesh.cp;
    const double inputs = l->microbatches * tokens * 3 * sc_dtype_bytes(SC_INDEX);
    const bool keeps_inputs = f->head.all > 0 && !splits_every_pass(f);
    double messages = 1 + rank->in_flight + (keeps_inputs ? l->microbatches - 2 * f->losses : 0);
    if (f->minor < 3) /* It runs on an older PyTorch. */
        messages = sc_torch_receive_buffers(rank) + rank->in_flight;
    else if (l->chunks > 1) {
        const int sent = l->microbatches * (l->chunks - (rank->rank == 0));
        messages += SC_MIN(sent, sc_titan_sends_in_flight(l));
    }
    return inputs + rank->message_bytes * messages;
}

static fsdp fsdp_of(const sc_holding *rank, sc_memory *peak)
{
    const sc_layout *l = rank->layout;
    const sc_job job = sc_job_resolved(rank->job);
    fsdp f = {.rank = rank,
              .minor = sc_framework_of(&job)->since - SC_RELEASE(0, 0),
              .pipelined = l->mesh.pp > 1,
              .splits_passes = sc_schedule_traits_of(l->schedule).defers_weights,
              .chunked = l->loss == SC_LOSS_CHUNKED,
              .tied = rank->tied_parameters > 0,
              .weight = sc_dtype_bytes(sc_job_dtype(&job)),
              .embedding = group_of(rank, rank->embedding.parameters),
              .head = group_of(rank, rank->head.parameters),
              .blocks = group_of(rank, rank->parameters),
              .activations = peak->of[SC_MEMORY_ACTIVATIONS],
              .head_saves = rank->head.saved_bytes,
              .peak = peak};
    if (job.mtp) { /* Our head has its blocks and a copy of the embedding, but FSDP's has neither.
                    */
        f.tied = rank->model->transformer->tied;
        f.head = f.embedding;
    }
    f.others_save = (rank->microbatch_bytes - f.head_saves) / l->chunks;
    f.losses = f.pipelined && l->schedule == SC_GPIPE ? l->microbatches : 1;
    /* A chunked loss keeps a gradient for all tokens, which is fp32 before 0.4. A pipeline keeps
     * a full one's logits. */
    const double widened = f.minor < 4 ? FP32_BYTES / f.weight : 1;
    const double more = f.chunked     ? rank->head.input_bytes * (widened * l->mesh.tp - 1)
                        : f.pipelined ? rank->head.logits * f.weight
                                      : 0;
    f.head_saves += more * (1 + job.mtp);
    f.activations += more * (1 + job.mtp) * f.losses;
    f.resident = f.pipelined || (f.minor >= 4 && l->zero == 0 && l->microbatches > 1);
    f.stepped = job.master_weights == SC_MASTER_FP32 ? FP32_BYTES : f.weight;
    f.reduced = job.grad_precision == SC_STORE_FP32 || f.minor < 4 ? FP32_BYTES : f.weight;
    const group all = f.blocks;
    f.blocks = group_plus(group_plus(all, -1, f.head), f.tied ? 0 : -1, f.embedding);
    f.lasting.of[SC_MEMORY_OPTIMIZER] = sc_larger(
        peak->of[SC_MEMORY_OPTIMIZER] - sc_job_has_master(&job) * FP32_BYTES * all.trained_shard,
        0);
    f.lasting.of[SC_MEMORY_BUFFERS] =
        (f.pipelined ? pipeline_bytes(&f) : 0) + sc_titan_lasting_bytes(rank);
    if (job.offload) { /* One group's shard is on its way in, and another's gradient on its way out.
                        */
        const double largest = sc_larger(sc_held_shard(rank, rank->block.parameters),
                                         sc_larger(f.embedding.shard, f.head.shard));
        f.lasting.of[SC_MEMORY_BUFFERS] += 2 * f.stepped * largest;
        f.stepped = 0;
    }
    f.lasting.of[SC_MEMORY_WEIGHTS] = f.stepped * all.shard;
    return f;
}

/* Without a shard to hold, 0.2 leaves FSDP for DDP and autocast: buckets copy the gradients, casts
 * of the weights are saved for backward, the stream is fp32, and each GEMM casts it anew. */
static void hold_without_fsdp(const fsdp *f)
{
    enum { MORE_STREAMS = 5 }; /* two norms' inputs are twice as wide, and three casts are spare */
    const sc_holding *rank = f->rank;
    const double all = sc_held_parameters(rank->parameters);
    const bool casts = f->weight < f->stepped;
    const int streams = !casts                                              ? 0
                        : rank->layout->recompute.kind == SC_RECOMPUTE_NONE ? MORE_STREAMS
                                                                            : 1;
    const moment m = {
        .activations = f->activations + streams * rank->n_blocks * rank->block.input_bytes,
        .working =
            sc_larger(rank->block.working_bytes, (loss_bytes(f) - FP32_BYTES) * rank->head.logits),
        .buffers = all * ((casts ? f->weight : 0) + (rank->layout->mesh.dp > 1 ? f->stepped : 0)),
        .shard_gradients = all};
    consider(f, m);
}

void sc_titan_hold(const sc_holding *rank, sc_memory *peak)
{
    fsdp f = fsdp_of(rank, peak);
    const sc_layout *l = rank->layout;
    const sc_model *model = rank->model;
    sc_titan_block first = opaque_block(rank, f.weight), usual = first;
    if (sc_titan_package_of(model) != SC_TITAN_NONE && rank->n_blocks > 0) {
        /* Dense blocks come before those with experts. */
        usual = block_at(&f, rank->parameters[SC_EXPERT] > 0 ? model->n_cutpoints - 2 : 1);
        const bool differs =
            f.embedding.all > 0 && model->layer_of[1] != model->layer_of[model->n_cutpoints - 2];
        first = differs ? block_at(&f, 1) : usual;
        f.lasting.of[SC_MEMORY_BUFFERS] +=
            rank->n_blocks * usual.table_bytes /
            SC_MAX(sc_titan_attention_interval(model->transformer), 1);
    }
    *peak = (sc_memory){0};
    if (f.minor < 3 && rank->n_shards[SC_DENSE] == 1 && !f.pipelined) {
        hold_without_fsdp(&f);
        return;
    }
    f.waiting =
        sc_torch_split_pass_bytes(rank, usual.result_bytes) + sc_torch_split_loss_bytes(rank);
    if (f.splits_passes &&
        f.minor < 3) /* The weights' pass widens its gradients only at its end. */
        f.waiting += f.weight * f.blocks.trained / l->chunks;
    if (l->schedule == SC_INTERLEAVED && l->microbatches == l->mesh.pp && rank->n_blocks > 0 &&
        rank->n_stages == l->chunks)
        consider_one_round(&f, &first, &usual);
    else if (f.resident && !f.pipelined && l->microbatches == 2)
        consider_two_passes(f, &first, &usual);
    else
        consider_passes(f, &first, &usual);
}
