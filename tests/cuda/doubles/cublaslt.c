/* cuBLASLt, column-major as the real one. The rules are those of its header, and of the section on
 * cublasLtMatmul in the cuBLAS manual. */
#include "kernels/values.h"
#include "tests/cuda/doubles/doubles.h"

#include <cublasLt.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define RESULT (FAILS() ? CUBLAS_STATUS_INTERNAL_ERROR : CUBLAS_STATUS_SUCCESS)

enum { WORKSPACE_BYTES = 4096, MAX_ATTRIBUTE = 32 };

/* Every kind of descriptor: its attributes by number. */
typedef struct {
    int64_t of[MAX_ATTRIBUTE];
} descriptor;

#define GET(handle, name) (((const descriptor *)(handle))->of[CUBLASLT_##name])
#define LAYOUT(handle, name) GET(handle, MATRIX_LAYOUT_##name)
#define OPERATION(handle, name) GET(handle, MATMUL_DESC_##name)

static cublasStatus_t create(const char *call, void *out, descriptor initial)
{
    if (double_fails(call))
        return CUBLAS_STATUS_INTERNAL_ERROR;
    void *made = memcpy(double_handle(sizeof initial), &initial, sizeof initial);
    memcpy(out, &made, sizeof made);
    return CUBLAS_STATUS_SUCCESS;
}

static void set(void *handle, unsigned attribute, const void *value, size_t bytes,
                size_t documented)
{
    REQUIRE(attribute < MAX_ATTRIBUTE && bytes == documented);
    ((descriptor *)handle)->of[attribute] = 0;
    memcpy(&((descriptor *)handle)->of[attribute], value, bytes);
}

#define DESTROYER(name, type)                                                                      \
    cublasStatus_t name(type handle)                                                               \
    {                                                                                              \
        double_drop(handle);                                                                       \
        return RESULT;                                                                             \
    }
DESTROYER(cublasLtDestroy, cublasLtHandle_t)
DESTROYER(cublasLtMatmulDescDestroy, cublasLtMatmulDesc_t)
DESTROYER(cublasLtMatrixLayoutDestroy, cublasLtMatrixLayout_t)
DESTROYER(cublasLtMatmulPreferenceDestroy, cublasLtMatmulPreference_t)

size_t cublasLtGetVersion(void)
{
    return CUBLAS_VERSION;
}

const char *cublasLtGetStatusName(cublasStatus_t status)
{
    return status == CUBLAS_STATUS_INTERNAL_ERROR ? "an injected fault" : "another status";
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t *out)
{
    return create(__func__, out, (descriptor){{0}});
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *out, cublasComputeType_t compute,
                                        cudaDataType_t scale)
{
    REQUIRE(compute == CUBLAS_COMPUTE_32F || compute == CUBLAS_COMPUTE_32F_FAST_TF32);
    REQUIRE(scale == CUDA_R_32F);
    return create(__func__, out, (descriptor){{[CUBLASLT_MATMUL_DESC_COMPUTE_TYPE] = compute}});
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *out, cudaDataType type,
                                          uint64_t rows, uint64_t cols, int64_t ld)
{
    REQUIRE(rows > 0 && cols > 0 && ld >= (int64_t)rows);
    return create(__func__, out,
                  (descriptor){{[CUBLASLT_MATRIX_LAYOUT_TYPE] = type,
                                [CUBLASLT_MATRIX_LAYOUT_ROWS] = (int64_t)rows,
                                [CUBLASLT_MATRIX_LAYOUT_COLS] = (int64_t)cols,
                                [CUBLASLT_MATRIX_LAYOUT_LD] = ld,
                                [CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT] = 1}});
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *out)
{
    return create(
        __func__, out,
        (descriptor){{[CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES] = 256, 256, 256, 256}});
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void *value, size_t bytes)
{
    static const size_t sizes[MAX_ATTRIBUTE] = {
        [CUBLASLT_MATMUL_DESC_TRANSA] = 4,          [CUBLASLT_MATMUL_DESC_TRANSB] = 4,
        [CUBLASLT_MATMUL_DESC_EPILOGUE] = 4,        [CUBLASLT_MATMUL_DESC_BIAS_POINTER] = 8,
        [CUBLASLT_MATMUL_DESC_A_SCALE_POINTER] = 8, [CUBLASLT_MATMUL_DESC_B_SCALE_POINTER] = 8,
        [CUBLASLT_MATMUL_DESC_FAST_ACCUM] = 1,      [CUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE] = 8};
    set(operation, attribute, value, bytes, sizes[attribute % MAX_ATTRIBUTE]);
    return RESULT;
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t attribute,
                                                const void *value, size_t bytes)
{
    set(layout, attribute, value, bytes, attribute == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT ? 4 : 8);
    return RESULT;
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void *value, size_t bytes)
{
    set(preference, attribute, value, bytes,
        attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES ? 8 : 4);
    return RESULT;
}

static int64_t size_of(cublasLtMatrixLayout_t layout)
{
    const int64_t type = LAYOUT(layout, TYPE);
    return type == CUDA_R_32F ? 4 : type == CUDA_R_16F || type == CUDA_R_16BF ? 2 : 1;
}

/* The size of op(M) along its rows, or along its columns. */
static int64_t side_of(cublasLtMatrixLayout_t m, int64_t operation, bool rows)
{
    return (operation == CUBLAS_OP_N) == rows ? LAYOUT(m, ROWS) : LAYOUT(m, COLS);
}

static void check_shapes(cublasLtMatmulDesc_t operation, cublasLtMatrixLayout_t a,
                         cublasLtMatrixLayout_t b, cublasLtMatrixLayout_t d)
{
    const int64_t op_a = OPERATION(operation, TRANSA), op_b = OPERATION(operation, TRANSB);
    const int64_t count = LAYOUT(d, BATCH_COUNT), step = LAYOUT(d, STRIDED_BATCH_OFFSET);
    REQUIRE(side_of(a, op_a, true) == LAYOUT(d, ROWS) &&
            side_of(b, op_b, false) == LAYOUT(d, COLS));
    REQUIRE(side_of(a, op_a, false) == side_of(b, op_b, true));
    REQUIRE(LAYOUT(a, BATCH_COUNT) == count && LAYOUT(b, BATCH_COUNT) == count);
    const bool results_are_apart =
        count == 1 || step >= LAYOUT(d, LD) * LAYOUT(d, COLS) ||
        (step >= LAYOUT(d, ROWS) && (count - 1) * step + LAYOUT(d, ROWS) <= LAYOUT(d, LD));
    REQUIRE(results_are_apart);
    if (size_of(a) > 1) {
        REQUIRE(LAYOUT(a, TYPE) == LAYOUT(b, TYPE));
        REQUIRE(LAYOUT(d, TYPE) == LAYOUT(a, TYPE) || LAYOUT(d, TYPE) == CUDA_R_32F);
        REQUIRE(!OPERATION(operation, A_SCALE_POINTER) && !OPERATION(operation, FAST_ACCUM));
        REQUIRE(size_of(a) == 4 || OPERATION(operation, COMPUTE_TYPE) == CUBLAS_COMPUTE_32F);
        return;
    }
    REQUIRE(double_setting("DOUBLE_SM", 90) >= 89 && op_a == CUBLAS_OP_T && op_b == CUBLAS_OP_N);
    REQUIRE(size_of(b) == 1 && OPERATION(operation, COMPUTE_TYPE) == CUBLAS_COMPUTE_32F);
    REQUIRE(LAYOUT(a, TYPE) == CUDA_R_8F_E4M3 || LAYOUT(b, TYPE) == CUDA_R_8F_E4M3);
    REQUIRE(LAYOUT(a, ROWS) % 16 == 0 && LAYOUT(d, ROWS) * size_of(d) % 16 == 0);
}

/* The algorithm relies on all the alignment that it was promised. */
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle,
                                              cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int wanted,
                                              cublasLtMatmulHeuristicResult_t results[], int *found)
{
    REQUIRE(handle && c == d && wanted > 0 && doubles.open_spans == 0);
    REQUIRE(GET(preference, MATMUL_PREF_MAX_WORKSPACE_BYTES) >= WORKSPACE_BYTES);
    check_shapes(operation, a, b, d);
    if ((LAYOUT(d, BATCH_COUNT) > 1 && double_is("DOUBLE_QUIRK", "no-batches")) ||
        (OPERATION(operation, BIAS_POINTER) && double_is("DOUBLE_QUIRK", "no-bias")))
        return CUBLAS_STATUS_NOT_SUPPORTED;
    results[0] = (cublasLtMatmulHeuristicResult_t){.workspaceSize = WORKSPACE_BYTES};
    results[0].algo.data[0] = (uint64_t)GET(preference, MATMUL_PREF_MIN_ALIGNMENT_A_BYTES);
    results[0].algo.data[1] = (uint64_t)GET(preference, MATMUL_PREF_MIN_ALIGNMENT_B_BYTES);
    results[0].algo.data[2] = (uint64_t)GET(preference, MATMUL_PREF_MIN_ALIGNMENT_D_BYTES);
    *found = 1;
    return RESULT;
}

static bool touch(const void *data, cublasLtMatrixLayout_t m, uint64_t alignment, bool fp8)
{
    const int64_t step = LAYOUT(m, STRIDED_BATCH_OFFSET);
    const uint64_t starts = (uintptr_t)data | (uint64_t)(step * size_of(m));
    REQUIRE(starts % alignment == 0);
    REQUIRE(!fp8 || (starts | (uint64_t)(LAYOUT(m, LD) * size_of(m))) % 16 == 0);
    const int64_t end = (LAYOUT(m, BATCH_COUNT) - 1) * step +
                        (LAYOUT(m, COLS) - 1) * LAYOUT(m, LD) + LAYOUT(m, ROWS);
    return double_touch(data, (size_t)(end * size_of(m)));
}

static sc_dtype dtype_of(cublasLtMatrixLayout_t m)
{
    return size_of(m) == 4 ? SC_FP32 : LAYOUT(m, TYPE) == CUDA_R_16F ? SC_FP16 : SC_BF16;
}

/* Finite values only (Micikevicius et al., "FP8 Formats for Deep Learning", 2022). */
static double from_fp8(int bits, int fraction_bits)
{
    const int exponent = (bits & 0x7f) >> fraction_bits, bias = (1 << (6 - fraction_bits)) - 1;
    const int fraction = bits & ((1 << fraction_bits) - 1);
    const double size = exponent ? ldexp(fraction + (1 << fraction_bits), exponent - bias)
                                 : ldexp(fraction, 1 - bias);
    return ldexp(bits & 0x80 ? -size : size, -fraction_bits);
}

/* One of a batch, with the summed dimension innermost. TF32 is cut off, which is the worst case. */
static float *unpack(const void *data, cublasLtMatrixLayout_t m, int64_t member, bool sums_rows,
                     bool tf32)
{
    const int64_t rows = LAYOUT(m, ROWS), cols = LAYOUT(m, COLS);
    float *values = calloc((size_t)(rows * cols), sizeof *values);
    for (int64_t i = 0; i < rows * cols; i++) {
        const int64_t row = i % rows, col = i / rows;
        const int64_t at = member * LAYOUT(m, STRIDED_BATCH_OFFSET) + col * LAYOUT(m, LD) + row;
        union {
            float value;
            uint32_t bits;
        } x = {(float)(size_of(m) > 1 ? sc_value_load(data, at, dtype_of(m))
                                      : from_fp8(((const uint8_t *)data)[at],
                                                 LAYOUT(m, TYPE) == CUDA_R_8F_E4M3 ? 3 : 2))};
        x.bits &= tf32 ? ~0x1fffU : ~0U;
        values[sums_rows ? i : row * cols + col] = x.value;
    }
    return values;
}

static const void *pointer_of(cublasLtMatmulDesc_t operation, int attribute)
{
    const void *pointer;
    memcpy(&pointer, &((const descriptor *)operation)->of[attribute], sizeof pointer);
    return pointer;
}

static float scale_of(cublasLtMatmulDesc_t operation, int attribute)
{
    const float *scale = pointer_of(operation, attribute);
    return scale && double_touch(scale, sizeof *scale) ? *scale : 1;
}

static float dot(const float *a, const float *b, int64_t n)
{
    float sum = 0;
    for (int64_t i = 0; i < n; i++)
        sum += a[i] * b[i];
    return sum;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                              const void *alpha, const void *A, cublasLtMatrixLayout_t a,
                              const void *B, cublasLtMatrixLayout_t b, const void *beta,
                              const void *C, cublasLtMatrixLayout_t c, void *D,
                              cublasLtMatrixLayout_t d, const cublasLtMatmulAlgo_t *algorithm,
                              void *workspace, size_t workspace_bytes, cudaStream_t stream)
{
    REQUIRE(handle && stream && algorithm && C == D && c == d);
    REQUIRE(workspace_bytes >= WORKSPACE_BYTES && (uintptr_t)workspace % 256 == 0);
    check_shapes(operation, a, b, d);
    if (FAILS())
        return CUBLAS_STATUS_INTERNAL_ERROR;
    const bool fp8 = size_of(a) == 1;
    const bool tf32 = OPERATION(operation, COMPUTE_TYPE) == CUBLAS_COMPUTE_32F_FAST_TF32 &&
                      !double_is("NVIDIA_TF32_OVERRIDE", "0");
    const int64_t m = LAYOUT(d, ROWS), n = LAYOUT(d, COLS), count = LAYOUT(d, BATCH_COUNT);
    const int64_t k = side_of(a, OPERATION(operation, TRANSA), false);
    const int64_t bias_step = OPERATION(operation, BIAS_BATCH_STRIDE);
    const void *bias = pointer_of(operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER);
    REQUIRE(!bias == (OPERATION(operation, EPILOGUE) != CUBLASLT_EPILOGUE_BIAS));
    bool real = touch(A, a, algorithm->data[0], fp8);
    real &= touch(B, b, algorithm->data[1], fp8);
    real &= touch(D, d, algorithm->data[2], fp8);
    real &= !bias || double_touch(bias, (size_t)(((count - 1) * bias_step + m) * size_of(d)));
    if (double_touch(workspace, WORKSPACE_BYTES))
        memset(workspace, 0xff, WORKSPACE_BYTES);
    const double flops = 2 * (double)m * (double)n * (double)k * (double)count;
    stream->now_s += double_work(DOUBLE_LAUNCH_S + flops / (DOUBLE_FLOPS * 2 / (double)size_of(a)));
    stream->hung |= !real && double_is("DOUBLE_HANG", __func__); /* once past the self-check */

    const float scale = *(const float *)alpha *
                        (double_is("DOUBLE_QUIRK", "wrong-product") ? 2.F : 1) *
                        scale_of(operation, CUBLASLT_MATMUL_DESC_A_SCALE_POINTER) *
                        scale_of(operation, CUBLASLT_MATMUL_DESC_B_SCALE_POINTER);
    for (int64_t member = 0; real && member < count; member++) {
        float *left = unpack(A, a, member, OPERATION(operation, TRANSA) == CUBLAS_OP_T, tf32);
        float *right = unpack(B, b, member, OPERATION(operation, TRANSB) == CUBLAS_OP_N, tf32);
        for (int64_t i = 0; i < m * n; i++) {
            const int64_t row = i % m, col = i / m;
            const int64_t at = member * LAYOUT(d, STRIDED_BATCH_OFFSET) + col * LAYOUT(d, LD) + row;
            double value = scale * dot(left + row * k, right + col * k, k);
            if (*(const float *)beta != 0)
                value += *(const float *)beta * sc_value_load(C, at, dtype_of(d));
            if (bias)
                value += sc_value_load(bias, member * bias_step + row, dtype_of(d));
            sc_value_store(D, at, dtype_of(d), value);
        }
        free(left);
        free(right);
    }
    return CUBLAS_STATUS_SUCCESS;
}
