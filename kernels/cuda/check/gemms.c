/* The linear layers of Llama-3-8B against the plainest use of cuBLASLt, which shares no code with
 * the plug-in. The two take turns, so that they meet the same clocks. In fp8, a copy stands for the
 * cast: both read two bytes of each element and write two. */
#include "kernels/cuda/check/check.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "base/hash.h"
#include "base/stats.h"
#include "base/text.h"
#include "kernels/values.h"
#include "model/traits.h"

#include <cublasLt.h>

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
    void *matrices[3], *workspace;
    void *uncast; /* both ends of the copy */
    int64_t uncast_bytes;
    cublasLtMatmulHeuristicResult_t best;
    float beta;
} bare;

static sc_status add_matrix(sc_check *check, bare *b, int i, const int64_t *shape,
                            cudaDataType type, int64_t item_bytes, sc_error *err)
{
    CUBLAS(cublasLtMatrixLayoutCreate(&b->layouts[i], type, (uint64_t)shape[0], (uint64_t)shape[1],
                                      shape[0]));
    return check->engine.backend->device.allocate(
        check->engine.device, shape[0] * shape[1] * item_bytes, &b->matrices[i], err);
}

static sc_status add_floats(sc_check *check, bare *b, int i, const int64_t *shape, sc_dtype dtype,
                            sc_error *err)
{
    static const cudaDataType types[] = {CUDA_R_32F, CUDA_R_16F, CUDA_R_16BF};
    SC_TRY(add_matrix(check, b, i, shape, types[dtype], sc_dtype_bytes(dtype), err));
    return check->engine.backend->device.fill(check->engine.device, b->matrices[i],
                                              shape[0] * shape[1], dtype, -1, 1, (uint64_t)i, err);
}

/* Spread evenly over the format's range, as a cast leaves them: a GEMM's power, and so its
 * clock, depends on the values. E5M2 is the top byte of fp16. E4M3 is the sign and the seven bits
 * after the first, of a value 256 times smaller. */
static sc_status add_fp8(sc_check *check, bare *b, int i, const int64_t *shape, bool e5m2,
                         sc_error *err)
{
    enum { PIECE = 1 << 20, STEPS = 1 << 16 };
    const int64_t count = shape[0] * shape[1];
    sc_status status =
        add_matrix(check, b, i, shape, e5m2 ? CUDA_R_8F_E5M2 : CUDA_R_8F_E4M3, 1, err);
    uint8_t *piece = sc_alloc(PIECE, 1);
    uint64_t seed = (uint64_t)i;
    for (int k = 0; k < PIECE; k++) {
        const double share = 2.0 * (double)sc_random_below(&seed, STEPS) / STEPS - 1;
        uint16_t half;
        sc_value_store(&half, 0, SC_FP16, share * (e5m2 ? 57344 : 448.0 / 256));
        piece[k] = (uint8_t)(e5m2 ? half >> 8 : (half >> 8 & 0x80) | (half >> 7 & 0x7f));
    }
    for (int64_t at = 0; at < count && status == SC_OK; at += PIECE)
        status =
            check->engine.backend->device.upload(check->engine.device, (char *)b->matrices[i] + at,
                                                 piece, SC_MIN(PIECE, count - at), err);
    free(piece);
    return status;
}

static sc_status describe_floats(sc_check *check, bare *b, sc_gemm p, sc_dtype dtype, sc_pass pass,
                                 sc_error *err)
{
    const int64_t x[] = {p.k, p.m}, w[] = {p.k, p.n}, y[] = {p.n, p.m};
    const int64_t *const shapes[][3] = {
        [SC_FORWARD] = {w, x, y}, [SC_INPUT_GRAD] = {w, y, x}, [SC_WEIGHT_GRAD] = {x, y, w}};
    for (int i = 0; i < 3; i++)
        SC_TRY(add_floats(check, b, i, shapes[pass][i],
                          i == 2 && pass == SC_WEIGHT_GRAD ? SC_FP32 : dtype, err));
    if (pass != SC_INPUT_GRAD)
        CUBLAS(cublasLtMatmulDescSetAttribute(b->operation,
                                              pass == SC_FORWARD ? CUBLASLT_MATMUL_DESC_TRANSA
                                                                 : CUBLASLT_MATMUL_DESC_TRANSB,
                                              &(int32_t){CUBLAS_OP_T}, sizeof(int32_t)));
    return SC_OK;
}

/* Both factors have the summed side first. The weight pass finds both of its own cast already. */
static sc_status describe_fp8(sc_check *check, bare *b, sc_gemm p, sc_pass pass, sc_error *err)
{
    const int64_t sides[][3] = {[SC_FORWARD] = {p.k, p.n, p.m},
                                [SC_INPUT_GRAD] = {p.n, p.k, p.m},
                                [SC_WEIGHT_GRAD] = {p.m, p.k, p.n}};
    const int64_t summed = sides[pass][0], rows = sides[pass][1], cols = sides[pass][2];
    SC_TRY(add_fp8(check, b, 0, (int64_t[]){summed, rows}, false, err));
    SC_TRY(add_fp8(check, b, 1, (int64_t[]){summed, cols}, pass != SC_FORWARD, err));
    SC_TRY(add_floats(check, b, 2, (int64_t[]){rows, cols},
                      pass == SC_WEIGHT_GRAD ? SC_FP32 : SC_BF16, err));
    CUBLAS(cublasLtMatmulDescSetAttribute(b->operation, CUBLASLT_MATMUL_DESC_TRANSA,
                                          &(int32_t){CUBLAS_OP_T}, sizeof(int32_t)));
    CUBLAS(cublasLtMatmulDescSetAttribute(b->operation, CUBLASLT_MATMUL_DESC_FAST_ACCUM,
                                          &(int8_t){pass == SC_FORWARD}, sizeof(int8_t)));
    if (pass == SC_WEIGHT_GRAD)
        return SC_OK;
    b->uncast_bytes = summed * cols * sc_dtype_bytes(SC_BF16);
    return check->engine.backend->device.allocate(check->engine.device, 2 * b->uncast_bytes,
                                                  &b->uncast, err);
}

static sc_status set_up(sc_check *check, bare *b, sc_gemm p, sc_dtype dtype, sc_pass pass,
                        sc_error *err)
{
    const bool tf32 = dtype == SC_FP32 && check->engine.info.default_precision == SC_BF16;
    b->beta = pass == SC_WEIGHT_GRAD ? 1 : 0;
    CUBLAS(cublasLtCreate(&b->handle));
    CUBLAS(cublasLtMatmulDescCreate(
        &b->operation, tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F));
    SC_TRY(dtype == SC_FP8 ? describe_fp8(check, b, p, pass, err)
                           : describe_floats(check, b, p, dtype, pass, err));
    SC_TRY(check->engine.backend->device.allocate(check->engine.device, WORKSPACE_BYTES,
                                                  &b->workspace, err));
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
    void *const buffers[] = {b->matrices[0], b->matrices[1], b->matrices[2], b->workspace,
                             b->uncast};
    for (int i = 0; i < SC_COUNT(buffers); i++)
        if (buffers[i])
            check->engine.backend->device.release(check->engine.device, buffers[i]);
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

static sc_status queue_bare(const sc_check *check, const bare *b, sc_error *err)
{
    if (b->uncast)
        SC_TRY(SC_CUDA(cudaMemcpyAsync((char *)b->uncast + b->uncast_bytes, b->uncast,
                                       (size_t)b->uncast_bytes, cudaMemcpyDefault,
                                       check->stream.handle),
                       err));
    CUBLAS(cublasLtMatmul(b->handle, b->operation, &(float){1}, b->matrices[0], b->layouts[0],
                          b->matrices[1], b->layouts[1], &b->beta, b->matrices[2], b->layouts[2],
                          b->matrices[2], b->layouts[2], &b->best.algo, b->workspace,
                          WORKSPACE_BYTES, check->stream.handle));
    return SC_OK;
}

/* Ours goes first, and so also waits for the bare operands to be filled. */
static sc_status race(sc_check *check, sc_program *program, sc_pass pass, const bare *b,
                      double *share, sc_error *err)
{
    double shares[SC_CHECK_ROUNDS], ours_s, bare_s;
    for (int round = 0; round < SC_CHECK_ROUNDS; round++) {
        SC_TRY(sc_check_time(check, program, pass, &ours_s, err));
        SC_TRY(SC_CUDA(cudaEventRecord(check->stream.started, check->stream.handle), err));
        for (int i = 0; i < SC_CHECK_REPEATS; i++)
            SC_TRY(queue_bare(check, b, err));
        SC_TRY(sc_check_stop(check, &bare_s, err));
        shares[round] = bare_s / ours_s;
    }
    *share = sc_median(shares, SC_CHECK_ROUNDS);
    return SC_OK;
}

static sc_status compare(sc_check *check, const sc_work *work, sc_check_tally *tally, sc_error *err)
{
    const sc_gemm p = sc_op_gemm(work, work->ops);
    const sc_dtype dtype = work->ops->fp8 ? SC_FP8 : work->tensors[work->output].dtype;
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

static sc_status compare_block(sc_check *check, sc_dtype precision, sc_check_tally *tally,
                               sc_error *err)
{
    const sc_job job = {.seq_len = 4096, .precision = precision};
    sc_work *block;
    SC_TRY(sc_check_lower(SC_CHECK_LLAMA, SC_CHECK_BLOCK, &job, 1, &block, err));
    block->gradient_dtype = SC_FP32;
    sc_status status = SC_OK;
    for (int i = 0; i < block->n_ops && status == SC_OK; i++) {
        sc_work *alone = sc_check_isolate(block, block->ops[i]);
        if (alone->ops->kind == SC_OP_LINEAR)
            status = compare(check, alone, tally, err);
        sc_work_free(alone);
    }
    sc_work_free(block);
    return status;
}

sc_status sc_check_gemms(sc_check *check, sc_error *err)
{
    sc_check_tally tally = {.target = 0.97};
    for (sc_dtype dtype = SC_FP32; dtype <= check->engine.info.default_precision; dtype++)
        SC_TRY(compare_block(check, dtype, &tally, err));
    sc_check_print(&tally, "cuBLASLt");
    return SC_OK;
}

/* The GEMMs' target and the kernels', where a cast takes up to a quarter of a pass. */
sc_status sc_check_fp8_gemms(sc_check *check, sc_error *err)
{
    sc_check_tally tally = {.target = 0.93};
    if (sc_check_skips(&check->engine, SC_FP8))
        return SC_OK;
    SC_TRY(compare_block(check, SC_FP8, &tally, err));
    sc_check_print(&tally, "a copy and cuBLASLt");
    return SC_OK;
}
