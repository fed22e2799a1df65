#include "cost/estimate.h"

#include "base/arith.h"
#include "model/traits.h"

#include <math.h>

enum {
    TILE = 128,       /* of a product's result, for one multiprocessor */
    RAMP_DEPTH = 192, /* a tile's start and end cost as much as this much more depth */
    RAMP_KEYS = 384,  /* and likewise for a row of attention */
    BEST_HEAD = 128,  /* smaller heads do more softmax for each FLOP */
};

double sc_estimate_peak_flops(const sc_hardware *hardware, sc_dtype precision)
{
    const double tflops[] = {[SC_FP32] = hardware->fp32_tflops,
                             [SC_FP16] = hardware->fp16_tflops,
                             [SC_BF16] = hardware->bf16_tflops,
                             [SC_FP8] = hardware->fp8_tflops};
    return 1e12 * tflops[precision];
}

static double filled(int64_t size, int64_t step)
{
    return (double)size / (double)sc_round_up(size, step);
}

static double product_efficiency(const sc_hardware *hardware, sc_product p)
{
    /* Libraries choose among tile shapes, so on average half of the last wave is lost. */
    const double waves =
        (double)p.m * (double)p.n * (double)p.count / (TILE * TILE) / hardware->multiprocessors;
    return hardware->matrix_efficiency * waves / (waves + 0.5) * filled(p.m, TILE / 2) *
           filled(p.n, TILE / 2) * (double)p.k / (double)(p.k + RAMP_DEPTH);
}

static double product_s(const sc_hardware *hardware, const sc_work *work, const sc_op *op,
                        sc_pass pass)
{
    const sc_product p = sc_op_product(work, op), by_input = {p.m, p.k, p.n, p.count},
                     by_weight = {p.k, p.n, p.m, p.count};
    double slowness = 1 / product_efficiency(hardware, pass == SC_FORWARD      ? p
                                                       : pass == SC_INPUT_GRAD ? by_input
                                                                               : by_weight);
    if (pass == SC_INPUT_GRAD && op->kind != SC_OP_LINEAR)
        slowness = (slowness + 1 / product_efficiency(hardware, by_weight)) / 2;
    const sc_dtype dtype = op->fp8 ? SC_FP8 : work->tensors[op->in[0].tensor].dtype;
    return sc_op_flops(work, op, pass) * slowness / sc_estimate_peak_flops(hardware, dtype);
}

static double attention_s(const sc_hardware *hardware, const sc_work *work, const sc_op *op,
                          sc_pass pass)
{
    const sc_tensor *q = &work->tensors[op->in[0].tensor];
    const int64_t head = op->in[0].cols / op->heads,
                  all_keys = work->tensors[op->in[1].tensor].rows / op->batch;
    const double keys = (double)(op->window > 0 ? SC_MIN(op->window, all_keys) : all_keys);
    const double waves = (double)q->rows / TILE * op->heads / hardware->multiprocessors;
    const double efficiency = hardware->attention_efficiency * keys / (keys + RAMP_KEYS) * waves /
                              (waves + 0.5) * filled(head, 32) *
                              pow(fmin((double)head / BEST_HEAD, 1), 0.25);
    /* The backward pass makes five products where four are needed: the scores again. */
    return sc_op_flops(work, op, pass) * (pass == SC_FORWARD ? 1 : 1.25) /
           (efficiency * sc_estimate_peak_flops(hardware, q->dtype));
}

double sc_estimate_op(const sc_hardware *hardware, const sc_work *work, const sc_op *op,
                      sc_pass pass)
{
    if (!sc_op_runs(work, op, pass))
        return 0;
    const double rate = hardware->memory_bytes_per_s * hardware->memory_efficiency;
    const double memory_s = sc_op_bytes(work, op, pass) / rate;
    const double matrix_s = op->kind == SC_OP_ATTENTION     ? attention_s(hardware, work, op, pass)
                            : sc_op_product(work, op).count ? product_s(hardware, work, op, pass)
                                                            : 0;
    /* An fp8 product first casts its activations or their gradient: 2 bytes in, twice 1 out. */
    const sc_tensor *cast = &work->tensors[pass == SC_FORWARD ? op->in[0].tensor : op->out[0]];
    const double cast_s = op->fp8 && pass != SC_WEIGHT_GRAD
                              ? 2 * (double)sc_tensor_bytes(cast) / rate + hardware->launch_s
                              : 0;
    return fmax(matrix_s, memory_s) + cast_s + hardware->launch_s * op->repeats;
}
