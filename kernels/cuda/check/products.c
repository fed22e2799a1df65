/* The linear layers of Llama-3-8B against the plainest use of cuBLASLt, which shares no code with
 * the plug-in. The two take turns, so that they meet the same clocks. */
#include "kernels/cuda/check/check.h"

#include "base/stats.h"
#include "base/text.h"
#include "model/traits.h"

#include <cublasLt.h>
#include <stdlib.h>

enum { WORKSPACE_BYTES = 32 << 20 };

#define CUBLAS(call)                                                                               \
    do {                                                                                           \
        const cublasStatus_t result = (call);                                                      \
        if (result != CUBLAS_STATUS_SUCCESS)                                                       \
            return sc_cuda_blame(SC_ERR_RUN, #call, cublasLtGetStatusName(result), "", err);       \
    } while (0)

/* Column-major: matrix 2 = op(matrix 0) op(matrix 1) + beta matrix 2. */
typedef struct {
    cublasLtHandle_t handle;
    cublasLtMatmulDesc_t operation;
    cublasLtMatmulPreference_t preference;
    cublasLtMatrixLayout_t layouts[3];
    void *buffers[4]; /* The last is the workspace. */
    cublasLtMatmulHeuristicResult_t best;
    float beta;
} bare;

static sc_status set_up(sc_check *check, bare *b, sc_product p, sc_dtype dtype, sc_pass pass,
                        sc_error *err)
{
    static const cudaDataType types[] = {CUDA_R_32F, CUDA_R_16F, CUDA_R_16BF};
    const sc_device_api *api = &check->engine.backend->device;
    const int64_t x[] = {p.k, p.m}, w[] = {p.k, p.n}, y[] = {p.n, p.m};
    const int64_t *const shapes[][3] = {
        [SC_FORWARD] = {w, x, y}, [SC_INPUT_GRAD] = {w, y, x}, [SC_WEIGHT_GRAD] = {x, y, w}};
    b->beta = pass == SC_WEIGHT_GRAD ? 1 : 0;
    for (int i = 0; i < 3; i++) {
        const int64_t *shape = shapes[pass][i], count = shape[0] * shape[1];
        const sc_dtype own = i == 2 && pass == SC_WEIGHT_GRAD ? SC_FP32 : dtype;
        SC_TRY(
            api->allocate(check->engine.device, count * sc_dtype_bytes(own), &b->buffers[i], err));
        SC_TRY(api->fill(check->engine.device, b->buffers[i], count, own, -1, 1, (uint64_t)i, err));
        CUBLAS(cublasLtMatrixLayoutCreate(&b->layouts[i], types[own], (uint64_t)shape[0],
                                          (uint64_t)shape[1], shape[0]));
    }
    SC_TRY(api->allocate(check->engine.device, WORKSPACE_BYTES, &b->buffers[3], err));

    const bool tf32 = dtype == SC_FP32 && check->engine.info.default_precision == SC_BF16;
    CUBLAS(cublasLtCreate(&b->handle));
    CUBLAS(cublasLtMatmulDescCreate(
        &b->operation, tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F));
    if (pass != SC_INPUT_GRAD)
        CUBLAS(cublasLtMatmulDescSetAttribute(b->operation,
                                              pass == SC_FORWARD ? CUBLASLT_MATMUL_DESC_TRANSA
                                                                 : CUBLASLT_MATMUL_DESC_TRANSB,
                                              &(int32_t){CUBLAS_OP_T}, sizeof(int32_t)));
    CUBLAS(cublasLtMatmulPreferenceCreate(&b->preference));
    CUBLAS(cublasLtMatmulPreferenceSetAttribute(b->preference,
                                                CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                                &(uint64_t){WORKSPACE_BYTES}, sizeof(uint64_t)));
    int found = 0;
    CUBLAS(cublasLtMatmulAlgoGetHeuristic(b->handle, b->operation, b->layouts[0], b->layouts[1],
                                          b->layouts[2], b->layouts[2], b->preference, 1, &b->best,
                                          &found));
    return found ? SC_OK : sc_fail(err, SC_ERR_RUN, "cuBLASLt offers no algorithm");
}

static sc_status tear_down(sc_check *check, const bare *b, sc_error *err)
{
    for (int i = 0; i < 4 && b->buffers[i]; i++)
        check->engine.backend->device.release(check->engine.device, b->buffers[i]);
    for (int i = 0; i < 3 && b->layouts[i]; i++)
        CUBLAS(cublasLtMatrixLayoutDestroy(b->layouts[i]));
    if (b->preference)
        CUBLAS(cublasLtMatmulPreferenceDestroy(b->preference));
    if (b->operation)
        CUBLAS(cublasLtMatmulDescDestroy(b->operation));
    if (b->handle)
        CUBLAS(cublasLtDestroy(b->handle));
    return SC_OK;
}

/* Ours goes first, and so also waits for the bare operands to be filled. */
static sc_status race(sc_check *check, sc_program *program, sc_pass pass, const bare *b,
                      double *share, sc_error *err)
{
    double shares[SC_CHECK_ROUNDS], ours_s, bare_s;
    for (int round = 0; round < SC_CHECK_ROUNDS; round++) {
        SC_TRY(sc_check_time(check, program, pass, &ours_s, err));
        SC_TRY(SC_CUDA(cudaEventRecord(check->lane.started, check->lane.stream), err));
        for (int i = 0; i < SC_CHECK_REPEATS; i++)
            CUBLAS(cublasLtMatmul(
                b->handle, b->operation, &(float){1}, b->buffers[0], b->layouts[0], b->buffers[1],
                b->layouts[1], &b->beta, b->buffers[2], b->layouts[2], b->buffers[2], b->layouts[2],
                &b->best.algo, b->buffers[3], WORKSPACE_BYTES, check->lane.stream));
        SC_TRY(sc_check_stop(check, &bare_s, err));
        shares[round] = bare_s / ours_s;
    }
    *share = sc_median(shares, SC_CHECK_ROUNDS);
    return SC_OK;
}

static sc_status compare(sc_check *check, const sc_work *work, sc_check_tally *tally, sc_error *err)
{
    const sc_product p = sc_op_product(work, work->ops);
    const sc_dtype dtype = work->tensors[work->output].dtype;
    sc_program *program;
    sc_status status =
        sc_program_create(&check->engine, work, (sc_program_options){0}, &program, err);
    for (sc_pass pass = SC_FORWARD; pass <= SC_WEIGHT_GRAD && status == SC_OK; pass++) {
        bare b = {0};
        double share = 0;
        status = set_up(check, &b, p, dtype, pass, err);
        if (status == SC_OK)
            status = race(check, program, pass, &b, &share, err);
        const sc_status tidied = tear_down(check, &b, err);
        status = status == SC_OK ? tidied : status;
        char *name = sc_format("%s %lld x %lld, %s", sc_dtype_names[dtype], (long long)p.n,
                               (long long)p.k, sc_pass_names[pass]);
        if (status == SC_OK)
            sc_check_note(tally, name, share);
        free(name);
    }
    sc_program_free(program);
    return status;
}

sc_status sc_check_products(sc_check *check, sc_error *err)
{
    sc_check_tally tally = {.target = 0.97};
    sc_status status = SC_OK;
    sc_job job = {.seq_len = 4096};
    for (; job.precision <= check->engine.info.default_precision && status == SC_OK;
         job.precision++) {
        sc_work *block;
        SC_TRY(sc_check_lower(SC_CHECK_LLAMA, SC_CHECK_BLOCK, &job, 1, &block, err));
        block->gradient_dtype = SC_FP32;
        for (int i = 0; i < block->n_ops && status == SC_OK; i++) {
            sc_work *alone = sc_check_isolate(block, block->ops[i]);
            if (alone->ops->kind == SC_OP_LINEAR)
                status = compare(check, alone, &tally, err);
            sc_work_free(alone);
        }
        sc_work_free(block);
    }
    if (status == SC_OK)
        sc_check_print(&tally, "cuBLASLt");
    return status;
}
