/* How near the CPU backend comes to a bare cblas_sgemm loop over a block's linear layers.
 * usage: bench_cpu_backend [MODEL]
 * The three contenders take turns, and each share is the median over those rounds, in CPU time. */
#include "base/alloc.h"
#include "base/arith.h"
#include "base/stats.h"
#include "io/model_file.h"
#include "kernels/program.h"
#include "model/lower.h"
#include "model/traits.h"
#include "tests/cpu_time.h"

#include <stdio.h>

#ifdef SC_HAVE_BLAS
#include <cblas.h>

enum { ROUNDS = 15 };

/* y = x w', with x m x k and w n x k. */
typedef struct {
    int m, n, k;
    float *memory, *x, *w, *y, *dx, *dw, *dy;
} bare_layer;

static bare_layer bare_layer_create(sc_gemm p)
{
    const int64_t x = p.m * p.k, w = p.n * p.k, y = p.m * p.n, all = 2 * (x + w + y);
    float *memory = sc_alloc(all + 16, sizeof *memory);
    float *at = memory + (64 - (uintptr_t)memory % 64) / sizeof *memory;
    for (int64_t i = 0; i < all; i++)
        at[i] = (float)(i % 101) / 101 - 0.5F;
    float *gradients = at + all / 2;
    return (bare_layer){(int)p.m, (int)p.n,   (int)p.k,  memory,        at,
                        at + x,   at + x + w, gradients, gradients + x, gradients + x + w};
}

/* In training's order, so that the caches favour neither side. */
static double time_bare(const bare_layer *layers, int count)
{
    const double start_s = cpu_time_s();
    for (const bare_layer *l = layers; l < layers + count; l++)
        cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, l->m, l->n, l->k, 1, l->x, l->k, l->w,
                    l->k, 0, l->y, l->n);
    for (const bare_layer *l = layers + count; l-- > layers;)
        cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, l->m, l->k, l->n, 1, l->dy, l->n,
                    l->w, l->k, 0, l->dx, l->k);
    for (const bare_layer *l = layers + count; l-- > layers;)
        cblas_sgemm(CblasRowMajor, CblasTrans, CblasNoTrans, l->n, l->k, l->m, 1, l->dy, l->n, l->x,
                    l->k, 1, l->dw, l->k);
    return cpu_time_s() - start_s;
}

static void check(sc_status status, const sc_error *err)
{
    if (status != SC_OK) {
        fprintf(stderr, "%s\n", err->message);
        exit(1);
    }
}

static double time_program(sc_program *program)
{
    sc_error err;
    const double start_s = cpu_time_s();
    for (sc_pass pass = SC_FORWARD; pass <= SC_WEIGHT_GRAD; pass++)
        check(sc_program_launch(program, pass, &err), &err);
    return cpu_time_s() - start_s;
}

/* The block's linear ops alone, with their biases. */
static sc_work *linear_ops_of(const sc_work *block)
{
    sc_work *work = sc_work_create(block->batch, block->seq_len, SC_FP32);
    for (int o = 0; o < block->n_ops; o++) {
        sc_op op = block->ops[o];
        if (op.kind != SC_OP_LINEAR)
            continue;
        for (int i = 0; i < SC_MAX_INPUTS && op.in[i].tensor; i++) {
            sc_tensor tensor = block->tensors[op.in[i].tensor];
            tensor.role = i == 0 ? SC_INPUT : SC_PARAMETER;
            op.in[i].tensor = sc_work_add_tensor(work, tensor);
        }
        work->output = op.out[0] = sc_work_add_tensor(work, block->tensors[op.out[0]]);
        sc_work_add_op(work, op);
    }
    return work;
}

static void compare(sc_engine *engine, const sc_model *model, int seq_len, int microbatch)
{
    sc_error err;
    sc_work *works[2];
    sc_program *programs[2];
    check(sc_lower(model, 1, &(sc_job){.seq_len = seq_len}, (sc_shard){microbatch, 1, 1, 1},
                   &works[1], &err),
          &err);
    const sc_work *linear = works[0] = linear_ops_of(works[1]);
    bare_layer *layers = sc_alloc(linear->n_ops, sizeof *layers);
    for (int o = 0; o < linear->n_ops; o++)
        layers[o] = bare_layer_create(sc_op_gemm(linear, &linear->ops[o]));
    for (int i = 0; i < 2; i++)
        check(sc_program_create(engine, works[i], (sc_program_options){0}, &programs[i], &err),
              &err);

    double rates[ROUNDS], shares[2][ROUNDS];
    for (int round = -1; round < ROUNDS; round++) {
        const int at = SC_MAX(round, 0);
        rates[at] = 3 * sc_work_flops(linear, SC_FORWARD) / time_bare(layers, linear->n_ops);
        for (int i = 0; i < 2; i++)
            shares[i][at] =
                3 * sc_work_flops(works[i], SC_FORWARD) / time_program(programs[i]) / rates[at];
    }
    printf("%7d  %10d  %12.1f  %7.1f%%  %10.1f%%\n", seq_len, microbatch,
           sc_median(rates, ROUNDS) / 1e9, 100 * sc_median(shares[0], ROUNDS),
           100 * sc_median(shares[1], ROUNDS));

    for (int o = 0; o < linear->n_ops; o++)
        free(layers[o].memory);
    free(layers);
    for (int i = 0; i < 2; i++) {
        sc_program_free(programs[i]);
        sc_work_free(works[i]);
    }
}

int main(int argc, char **argv)
{
    static const int shapes[][2] = {{128, 1}, {256, 1}, {256, 4}, {1024, 1}};
    sc_error err;
    sc_engine engine;
    sc_model *model;
    check(sc_engine_open("cpu", &(sc_device_request){.threads = 1}, &engine, &err), &err);
    check(sc_model_load(argc > 1 ? argv[1] : "gpt2", &model, &err), &err);
    if (sc_model_find_part(model, SC_PART_EXPERTS) || model->n_layers < 2)
        check(sc_fail(&err, SC_ERR_INPUT, "give a model of dense blocks"), &err);
    printf("%s on %s, %s %s\n", model->name, engine.info.name, engine.info.library,
           engine.info.kernel);
    puts("seq-len  microbatch  bare GFLOP/s  products  whole block");
    for (int i = 0; i < SC_COUNT(shapes); i++)
        compare(&engine, model, shapes[i][0], shapes[i][1]);
    sc_model_free(model);
    sc_engine_close(&engine);
    return 0;
}
#else
int main(void)
{
    fputs("This build has no CBLAS to compare with.\n", stderr);
    return 1;
}
#endif
