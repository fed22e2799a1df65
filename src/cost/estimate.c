#include "cost/estimate.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "model/traits.h"

#include <math.h>

/* These shapes follow timings of single ops; tests/bench/op_timings.c says how well. */
enum {
    TILE = 128,        /* of a GEMM's result, for one multiprocessor */
    RAMP_DEPTH = 128,  /* a 16-bit tile's start and end cost as much as this much more depth */
    MOST_SPLITS = 8,   /* of a GEMM's depth */
    SPLIT_DEPTH = 256, /* what writing and summing a part of it costs */
    BEST_HEAD = 128,   /* smaller heads do more softmax for each FLOP */
    EDGE_KEYS = 160,   /* that a tile of queries goes through, and that its mask hides */
};
/* Faster tensor cores shorten neither a tile's start and end nor its softmax. So these two count
 * for each TFLOP/s of a multiprocessor: the keys that the first is worth, and the size of head
 * whose GEMMs take as long as the second. */
#define RAMP_KEYS_PER_TFLOPS 32
#define SOFTMAX_HEAD_PER_TFLOPS 6.5
/* FlashAttention-2 and Triton's kernels use no more of a multiprocessor than this: on an H100, 0.6
 * of cuDNN's rate (Shah et al., 2024). */
#define PORTABLE_TFLOPS 4.6
#define ATTENTION_BACKWARD 1.2 /* the time of its FLOPs, over the forward pass's */
#define GROUPED_SHARE 0.95     /* of a plain GEMM's rate, for experts with many rows */

/* The rest fits the recent runs of docs/evidence.md, but for BLOCKWISE_SHARE, which none has. */

/* Each expert has a kernel of its own, and other streams fill only a part of its last wave. */
#define IDLE_WAVES_PER_EXPERT 0.35

/* Finding where each routed row goes takes as long for a short row as for a long one. */
#define ROUTED_ROW_S 1.5e-9

/* Shares of the rate of fp8 with one scale. Scales for DeepSeek-V3's blocks are applied outside the
 * tensor cores. */
#define MXFP8_SHARE 0.97
#define BLOCKWISE_SHARE 0.85
#define FP4_SHARE 0.9 /* of twice that rate, or whatever the datasheet promises */

/* What a cast moves, in sizes of its 16-bit tensor: 1 in and twice 0.5 out, for the transpose, and
 * the scales. Experts' rows are first padded, and fused experts cast as they finish a GEMM. torchao
 * casts each operand anew for each GEMM, and for rowwise scales along both axes. */
#define CAST_TENSORS 2.4
#define EXPERT_CASTS 1.4
#define FUSED_EXPERT_CASTS 0.5
#define RECASTS 2.4
#define ROWWISE_RECASTS 3.4

/* The host's work for routed experts in a fused trainer, as shares of the factor
 * `routing_overhead`. CUDA graphs capture most of the router and the dispatcher. Transformer Engine
 * launches each expert's GEMM apart, and a narrow one's casts too. */
#define ROUTING_WITH_GRAPHS 0.27
#define EXPERT_LAUNCH 0.004
#define NARROW_EXPERT_LAUNCH 0.007

/* An expert's bias is spread over its rows, and then added, by kernels of their own. That is a
 * write, two reads and a write (_apply_bias in Megatron-LM's experts.py). */
enum { EXPERT_BIAS_TENSORS = 4 };

/* The kernels of a forward pass in flash-linear-attention, and in mamba_ssm. */
enum { DELTA_KERNELS = 7, SCAN_KERNELS = 5 };

#define TUNED_MEMORY_EFFICIENCY                                                                    \
    0.85 /* about what a plain copy reaches of the datasheet's bandwidth */

double sc_estimate_peak_flops(const sc_hardware *hardware, sc_dtype precision)
{
    const double tflops[] = {[SC_FP32] = hardware->fp32_tflops,
                             [SC_FP16] = hardware->fp16_tflops,
                             [SC_BF16] = hardware->bf16_tflops,
                             [SC_FP8] = hardware->fp8_tflops,
                             [SC_FP4] = hardware->fp4_tflops};
    return 1e12 * tflops[precision];
}

static bool is_older(const sc_hardware *hardware, double compute_capability)
{
    return hardware->compute_capability > 0 && hardware->compute_capability < compute_capability;
}

bool sc_estimate_has_dispatcher(const sc_hardware *hardware, sc_dispatcher dispatcher)
{
    return dispatcher < SC_DISPATCH_DEEPEP || !is_older(hardware, 9);
}

static sc_status check_recipe(const sc_hardware *hardware, const sc_job *job, sc_error *err)
{
    const sc_fp8_recipe recipe = sc_job_resolved(job).fp8_recipe;
    if (recipe == SC_FP8_MXFP8 && is_older(hardware, 10))
        return sc_fail(err, SC_ERR_INPUT, "%s has no MXFP8, which needs Blackwell; %s",
                       hardware->name,
                       job->fp8_recipe ? "use another --fp8-recipe"
                                       : "this release of the framework has no other recipe, so "
                                         "give an older --framework-version");
    if (recipe == SC_FP8_BLOCKWISE && is_older(hardware, 9))
        return sc_fail(err, SC_ERR_INPUT,
                       "%s has no blockwise fp8, which needs Hopper; use another --fp8-recipe",
                       hardware->name);
    return SC_OK;
}

sc_status sc_estimate_check(const sc_hardware *hardware, const sc_job *job, sc_error *err)
{
    static const char *const since[] = {[SC_FP32] = "",
                                        [SC_FP16] = "",
                                        [SC_BF16] = ", which needs Ampere",
                                        [SC_FP8] = ", which needs Ada or Hopper",
                                        [SC_FP4] = ", which needs Blackwell"};
    if (sc_estimate_peak_flops(hardware, job->precision) == 0 ||
        sc_estimate_peak_flops(hardware, sc_job_dtype(job)) == 0)
        return sc_fail(err, SC_ERR_INPUT, "%s has no %s%s; choose another precision",
                       hardware->name, sc_precision_names[job->precision],
                       hardware->compute_capability > 0 ? since[job->precision] : "");
    if (!sc_estimate_has_dispatcher(hardware, job->dispatcher))
        return sc_fail(err, SC_ERR_INPUT,
                       "%s cannot run %s, which needs Hopper; use --dispatcher alltoall",
                       hardware->name, sc_dispatcher_names[job->dispatcher]);
    return job->precision == SC_FP8 ? check_recipe(hardware, job, err) : SC_OK;
}

static double filled(int64_t size, int64_t step)
{
    return (double)size / (double)sc_round_up(size, step);
}

/* What a GEMM takes, counted in the FLOPs that the GPU could have done meanwhile.
 *
 * Tiles of the result run in waves, one to a multiprocessor. A tile that is partly empty costs a
 * whole one, and so does the last wave: the tile and wave quantization of NVIDIA's "Matrix
 * Multiplication Background User's Guide". A tile fills its pipeline of loads before it multiplies,
 * and stores its result afterwards, which is as if it were RAMP_DEPTH deeper.
 *
 * The library picks the way that loses least. Small tiles are slower, since they load more for each
 * FLOP. A small result may also be split along its depth, and the parts summed. Each way's time
 * rises with m, n and k, so a smaller GEMM is never slower. */
static double gemm_cost(const sc_hardware *hardware, sc_gemm p, double ramp, double idle_waves)
{
    /* A side is TILE / 2, shifted left by so much. */
    static const struct {
        int rows, cols;
        double results; /* over its speed */
    } tiles[] = {{2, 1, 2 * TILE * TILE},         {1, 2, 2 * TILE * TILE},
                 {1, 1, TILE * TILE / 0.95},      {1, 0, TILE * TILE / 2.0 / 0.8},
                 {0, 1, TILE * TILE / 2.0 / 0.8}, {0, 0, TILE * TILE / 4.0 / 0.6}};
    const int64_t rows = (p.m - 1) / (TILE / 2), cols = (p.n - 1) / (TILE / 2);
    const double each = (double)p.count / hardware->multiprocessors;
    double best = INFINITY;
    for (int i = 0; i < SC_COUNT(tiles); i++) {
        double waves =
            (double)((rows >> tiles[i].rows) + 1) * (double)((cols >> tiles[i].cols) + 1) * each;
        double depth = (double)p.k;
        for (int splits = 1; splits <= MOST_SPLITS; splits *= 2) {
            const double wave = (depth + ramp + (splits > 1 ? SPLIT_DEPTH : 0)) * tiles[i].results;
            if (waves * wave >= best) /* Even with no idle wave it loses, as more splits would. */
                break;
            best = SC_MIN(best, (ceil(waves - 1e-9) + idle_waves) * wave);
            waves *= 2;
            depth /= 2;
        }
    }
    return 2 * best * hardware->multiprocessors;
}

static bool is_expert_gemm(const sc_work *work, const sc_op *op)
{
    return op->kind == SC_OP_LINEAR && work->tensors[op->in[1].tensor].expert;
}

static bool is_expert_activation(const sc_work *work, const sc_op *op)
{
    return (op->kind == SC_OP_GLU || op->kind == SC_OP_MAP) && op > work->ops &&
           is_expert_gemm(work, op - 1);
}

/* The FLOP/s of a large GEMM. */
static double gemm_rate(const sc_hardware *hardware, const sc_factors *factors, const sc_work *work,
                        const sc_op *op)
{
    const double efficiency = factors->of[SC_FACTOR_MATRIX];
    if (!op->fp8)
        return efficiency * sc_estimate_peak_flops(hardware, work->tensors[op->in[0].tensor].dtype);
    const bool is_fp4 = work->narrow_dtype == SC_FP4;
    const double share = is_fp4                             ? FP4_SHARE
                         : work->recipe == SC_FP8_BLOCKWISE ? BLOCKWISE_SHARE
                         : work->recipe == SC_FP8_MXFP8     ? MXFP8_SHARE
                                                            : 1;
    return share * fmin(efficiency * factors->of[SC_FACTOR_NARROW], 1) *
           sc_estimate_peak_flops(hardware, is_fp4 ? SC_FP4 : SC_FP8);
}

/* Of Y = X W, the gradients are dX = dY W^T and dW = X^T dY: the same FLOPs in other shapes. If W
 * is an activation too, the input pass computes both. A tile's start and end take the same time in
 * any type, which is more of a narrow type's depth. */
static double gemm_s(const sc_hardware *hardware, const sc_factors *factors, const sc_work *work,
                     const sc_op *op, sc_gemm p, sc_pass pass)
{
    const sc_gemm by_input = {p.m, p.k, p.n, p.count}, by_weight = {p.k, p.n, p.m, p.count};
    const double ramp = RAMP_DEPTH * (!op->fp8 ? 1 : work->narrow_dtype == SC_FP4 ? 4 : 2);
    const double idle = work->fused_experts ? 0 : (op->groups - 1) * IDLE_WAVES_PER_EXPERT;
    const sc_gemm shape = pass == SC_FORWARD ? p : pass == SC_INPUT_GRAD ? by_input : by_weight;
    double cost = gemm_cost(hardware, shape, ramp, idle);
    if (pass == SC_INPUT_GRAD && op->kind != SC_OP_LINEAR)
        cost += gemm_cost(hardware, by_weight, ramp, idle);
    return cost * op->repeats / gemm_rate(hardware, factors, work, op) /
           (is_expert_gemm(work, op) ? GROUPED_SHARE : 1);
}

/* Attention's backward pass makes the scores again, so it has three GEMMs of the keys' depth and
 * two of the values', where the forward pass has one of each. It also runs them more slowly, since
 * it adds to dq atomically. The factor `attention_efficiency` is for both passes together. */
static double attention_passes(const sc_work *work, const sc_op *op, sc_pass pass)
{
    const double depth = (double)op->in[0].cols, values = (double)work->tensors[op->out[0]].cols;
    const double forward = (1 + 2.5) / (1 + 2.5 * ATTENTION_BACKWARD);
    return forward * (pass == SC_FORWARD
                          ? 1
                          : ATTENTION_BACKWARD * (3 * depth + 2 * values) / (depth + values));
}

/* FlashAttention (Dao, 2023) gives each multiprocessor a tile of queries of one head, and runs over
 * the keys that they see. So it loses as a GEMM does: a start and an end for each tile, half a wave
 * on average, and a head padded to a multiple of 32. Its softmax costs the same for each score
 * whatever the head's size, which so weighs more on small heads, and on Blackwell bounds them. */
static double attention_s(const sc_hardware *hardware, const sc_work *work, const sc_op *op,
                          sc_pass pass)
{
    const sc_tensor *q = &work->tensors[op->in[0].tensor];
    const int64_t head = op->in[0].cols / op->heads,
                  all_keys = work->tensors[op->in[1].tensor].rows / op->batch;
    const double band = (double)(op->window > 0 ? SC_MIN(op->window, all_keys) : all_keys);
    const double seen = band * (1 - band / 2 / (double)all_keys) * (op->causal ? 1 : 2);
    const double most = work->portable_attention ? PORTABLE_TFLOPS * 1e12 : INFINITY;
    const double peak = fmin(sc_estimate_peak_flops(hardware, q->dtype),
                             most * hardware->multiprocessors),
                 tflops = peak / 1e12 / hardware->multiprocessors;
    const double waves = (double)q->rows / TILE * op->heads / hardware->multiprocessors;
    /* These three are in times of the FLOPs at the peak. */
    const double gemms = 1 / (filled(head, 32) * sqrt(sqrt(fmin((double)head / BEST_HEAD, 1))));
    const double softmax = SOFTMAX_HEAD_PER_TFLOPS * tflops / (double)head;
    const double ramp = gemms * (EDGE_KEYS + RAMP_KEYS_PER_TFLOPS * tflops) / seen;
    return sc_op_flops(work, op, SC_FORWARD) * attention_passes(work, op, pass) / peak *
           (fmax(gemms, softmax) + ramp) * (waves + 0.5) / waves;
}

/* The time of an op's GEMMs. */
static double matrix_s(const sc_hardware *hardware, const sc_factors *factors, const sc_work *work,
                       const sc_op *op, sc_pass pass)
{
    if (op->kind == SC_OP_ATTENTION)
        return attention_s(hardware, work, op, pass) / factors->of[SC_FACTOR_ATTENTION];
    const sc_gemm gemm = sc_op_gemm(work, op);
    if (gemm.count)
        return gemm_s(hardware, factors, work, op, gemm, pass);
    /* The other fused kernels are taken to reach attention's share. Backward, they too make their
     * forward GEMMs again. */
    const double flops = op->kind == SC_OP_SPARSE_ATTENTION
                             ? sc_op_flops(work, op, SC_FORWARD) * attention_passes(work, op, pass)
                             : sc_op_flops(work, op, pass) * (pass == SC_FORWARD ? 1 : 1.5);
    if (flops == 0)
        return 0;
    return flops / factors->of[SC_FACTOR_ATTENTION] /
           sc_estimate_peak_flops(hardware, work->tensors[op->in[0].tensor].dtype);
}

double sc_estimate_memory_efficiency(const sc_factors *factors, const sc_work *work,
                                     const sc_op *op)
{
    /* Trainers fuse scale, mask and softmax only in 16 bits. */
    if (op->kind == SC_OP_SOFTMAX && op[-1].kind == SC_OP_SCORES &&
        work->tensors[op->out[0]].dtype == SC_FP32)
        return factors->of[SC_FACTOR_SCORES] / 3;
    switch (op->kind) {
    case SC_OP_LINEAR:
    case SC_OP_ATTENTION:
    case SC_OP_UPDATE: /* Every framework takes these from tuned libraries. */
        return TUNED_MEMORY_EFFICIENCY;
    case SC_OP_LAYERNORM:
    case SC_OP_RMSNORM:
    case SC_OP_L2NORM:
        return factors->of[SC_FACTOR_NORMS];
    case SC_OP_CROSS_ENTROPY: /* A loss that tp can split passes over the logits several times. */
        return factors->of[SC_FACTOR_MEMORY] / 2;
    default:
        return factors->of[op->selective ? SC_FACTOR_SCORES : SC_FACTOR_MEMORY];
    }
}

static double casts_of(const sc_work *work, const sc_op *op)
{
    if (work->narrow_saved_bytes == 0)
        return work->recipe == SC_FP8_ROWWISE ? ROWWISE_RECASTS : RECASTS;
    return !is_expert_gemm(work, op) ? 1 : work->fused_experts ? FUSED_EXPERT_CASTS : EXPERT_CASTS;
}

/* A narrow GEMM first casts its activations or their gradient. A search for the scale reads them
 * once more. */
static double cast_s(const sc_hardware *hardware, const sc_work *work, const sc_op *op,
                     sc_pass pass)
{
    if (!op->fp8 || pass == SC_WEIGHT_GRAD)
        return 0;
    const sc_tensor *cast = &work->tensors[pass == SC_FORWARD ? op->in[0].tensor : op->out[0]];
    const int searches = sc_work_searches_scales(work);
    return casts_of(work, op) * (CAST_TENSORS + searches) * (double)sc_tensor_bytes(cast) /
               (hardware->memory_bytes_per_s * TUNED_MEMORY_EFFICIENCY) +
           (1 + searches) * hardware->launch_s;
}

static int kernels_of(const sc_op *op, sc_pass pass)
{
    const int forward = op->kind == SC_OP_DELTA_RULE ? DELTA_KERNELS
                        : op->chunk > 0              ? SCAN_KERNELS
                                                     : 0;
    return op->repeats * (forward ? forward * (pass == SC_FORWARD ? 1 : 2) : 1);
}

static double expert_bias_s(const sc_hardware *hardware, const sc_factors *factors,
                            const sc_work *work, const sc_op *op, sc_pass pass)
{
    if (!op->in[2].tensor || work->fused_experts || pass == SC_WEIGHT_GRAD)
        return 0;
    return EXPERT_BIAS_TENSORS * (double)sc_tensor_bytes(&work->tensors[op->out[0]]) /
           (hardware->memory_bytes_per_s * factors->of[SC_FACTOR_MEMORY]);
}

double sc_estimate_op(const sc_hardware *hardware, const sc_factors *factors, const sc_work *work,
                      const sc_op *op, sc_pass pass)
{
    if (!sc_op_runs(work, op, pass))
        return 0;
    const bool is_gemm = is_expert_gemm(work, op), activates = is_expert_activation(work, op);
    if (activates && work->fused_experts)
        return 0;
    const double rate =
        hardware->memory_bytes_per_s * sc_estimate_memory_efficiency(factors, work, op);
    double busy_s =
        sc_larger(matrix_s(hardware, factors, work, op, pass), sc_op_bytes(work, op, pass) / rate) +
        cast_s(hardware, work, op, pass);
    if (op->kind == SC_OP_DISPATCH)
        busy_s += ROUTED_ROW_S * (double)work->tensors[op->out[0]].rows;
    if (is_gemm)
        busy_s += expert_bias_s(hardware, factors, work, op, pass);
    if (is_gemm || activates || op->kind == SC_OP_DISPATCH || op->kind == SC_OP_COMBINE)
        busy_s *= factors->of[SC_FACTOR_EXPERTS];
    const bool again = op->regather && pass == SC_INPUT_GRAD;
    return busy_s + hardware->launch_s * kernels_of(op, pass) +
           (again ? sc_estimate_op(hardware, factors, work, op, SC_FORWARD) : 0);
}

double sc_estimate_copy_s(const sc_hardware *hardware, double bytes)
{
    return 2 * bytes / (hardware->memory_bytes_per_s * TUNED_MEMORY_EFFICIENCY);
}

/* A CUDA graph replays a layer in one call, but for its routed experts, whose shapes change with
 * every microbatch. Fused experts leave those to the GPU. The router's losses and the dispatcher's
 * counting and sorting are many small ops that our lists leave out: the factor `routing_overhead`.
 */
double sc_estimate_host_s(const sc_factors *factors, const sc_work *work, bool backward,
                          bool graphs)
{
    if (graphs && work->fused_experts)
        return factors->of[SC_FACTOR_DISPATCH];
    int calls = graphs;
    double launches = 0;
    bool routed = false;
    for (const sc_op *op = work->ops; op < work->ops + work->n_ops; op++) {
        const int passes =
            op->repeats * sc_op_runs(work, op, backward ? SC_INPUT_GRAD : SC_FORWARD) +
            (backward && sc_op_runs(work, op, SC_WEIGHT_GRAD));
        routed |= op->kind == SC_OP_DISPATCH;
        calls += routed || !graphs ? passes : 0;
        if (is_expert_gemm(work, op) && !op->unfused)
            launches += passes * (work->fused_experts ? 1 : op->groups) *
                        (op->fp8 ? NARROW_EXPERT_LAUNCH : EXPERT_LAUNCH);
        routed &= op->kind != SC_OP_COMBINE;
    }
    for (const sc_exchange *e = work->exchanges; e && e < work->exchanges + work->n_exchanges; e++)
        calls += e->backward == backward && (!graphs || e->axis == SC_AXIS_EP) ? e->count : 0;
    const double routing = launches > 0 ? launches + (graphs ? ROUTING_WITH_GRAPHS : 1) : 0;
    return calls * factors->of[SC_FACTOR_DISPATCH] + routing * factors->of[SC_FACTOR_ROUTING];
}

/* The host runs ahead, so the slower of the two decides. But that holds op by op: where the sums
 * are close, each stalls the other at times, and the pass takes longer than either. The 4-norm,
 * (gpu^4 + host^4)^(1/4), is a maximum with that corner rounded: 19% above it at a tie, and 1.5%
 * where one is half the other. */
double sc_estimate_host_wait(double host_s, double gpu_s)
{
    return sqrt(hypot(gpu_s * gpu_s, host_s * host_s)) - gpu_s;
}
