/* cuDNN's backend API. It runs a graph operation by operation, which checks that ours computes
 * attention. Whether the real library fuses it is for test_graphs.c to ask. */
#include "kernels/values.h"
#include "tests/cuda/doubles/doubles.h"

#include <cudnn.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define RESULT (FAILS() ? CUDNN_STATUS_INTERNAL_ERROR : CUDNN_STATUS_SUCCESS)

enum { MAX_ATTRIBUTES = 8, MAX_VALUES = 48, WORKSPACE_BYTES = 256 };

struct cudnnContext {
    cudaStream_t stream;
};

typedef struct descriptor descriptor;

typedef union {
    int64_t number;
    descriptor *link;
    void *pointer;
} value;

typedef struct {
    cudnnBackendAttributeName_t name;
    int64_t count;
    value values[MAX_VALUES];
} attribute;

struct descriptor {
    cudnnBackendDescriptorType_t type;
    bool final;
    attribute attributes[MAX_ATTRIBUTES];
    int n_attributes;
    float *values; /* of a tensor during a run, dense */
};

static const attribute *find(const descriptor *d, cudnnBackendAttributeName_t name)
{
    static const attribute absent;
    REQUIRE(d);
    for (int i = 0; i < d->n_attributes; i++)
        if (d->attributes[i].name == name)
            return &d->attributes[i];
    return &absent;
}

#define ALL(d, name) find(d, CUDNN_ATTR_##name)
#define NUMBER(d, name) ALL(d, name)->values[0].number
#define LINK(d, name) ALL(d, name)->values[0].link

size_t cudnnGetVersion(void)
{
    return (size_t)double_setting("DOUBLE_CUDNN", CUDNN_VERSION);
}

const char *cudnnGetErrorString(cudnnStatus_t status)
{
    return status == CUDNN_STATUS_INTERNAL_ERROR ? "an injected fault" : "another status";
}

void cudnnGetLastErrorString(char *message, size_t size)
{
    snprintf(message, size, "the mock's own words");
}

cudnnStatus_t cudnnCreate(cudnnHandle_t *out)
{
    if (FAILS())
        return CUDNN_STATUS_INTERNAL_ERROR;
    *out = double_handle(sizeof **out);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle)
{
    double_drop(handle);
    return RESULT;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream)
{
    handle->stream = stream;
    return RESULT;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                           cudnnBackendDescriptor_t *out)
{
    REQUIRE(doubles.open_spans == 0 || type == CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    if (FAILS())
        return CUDNN_STATUS_INTERNAL_ERROR;
    descriptor *made = double_handle(sizeof *made);
    made->type = type;
    *out = made;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t d)
{
    double_drop(d);
    return RESULT;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t handle,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count,
                                       const void *values)
{
    descriptor *d = handle;
    const bool is_link = type == CUDNN_TYPE_BACKEND_DESCRIPTOR;
    const bool is_long = is_link || type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_VOID_PTR ||
                         type == CUDNN_TYPE_HANDLE;
    const size_t size = is_long ? 8 : type == CUDNN_TYPE_BOOLEAN ? 1 : 4;
    REQUIRE(!d->final && d->n_attributes < MAX_ATTRIBUTES && count <= MAX_VALUES);
    attribute *a = &d->attributes[d->n_attributes++];
    *a = (attribute){.name = name, .count = count};
    for (int64_t i = 0; i < count; i++) {
        memcpy(&a->values[i], (const char *)values + (size_t)i * size, size);
        REQUIRE(!is_link || a->values[i].link->final);
    }
    return RESULT;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t handle)
{
    descriptor *d = handle;
    REQUIRE(d->type != CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR || LINK(d, EXECUTION_PLAN_HANDLE));
    d->final = true;
    return RESULT;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t handle,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t room,
                                       int64_t *count, void *values)
{
    const descriptor *d = handle;
    REQUIRE(d->final && room > 0);
    *count = 1;
    if (name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE) {
        *(int64_t *)values = WORKSPACE_BYTES;
        return RESULT;
    }
    REQUIRE(name == CUDNN_ATTR_ENGINEHEUR_RESULTS && type == CUDNN_TYPE_BACKEND_DESCRIPTOR);
    descriptor *engine = *(descriptor **)values;
    REQUIRE(engine->type == CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    engine->attributes[engine->n_attributes++] = *ALL(d, ENGINEHEUR_OPERATION_GRAPH);
    engine->final = true;
    *count = !double_is("DOUBLE_QUIRK", "no-engine");
    return RESULT;
}

/* A tensor's shape and, unless it is virtual, its memory. */
typedef struct {
    descriptor *d;
    int64_t dims[4], strides[4], count;
    int64_t type;
    char *data;
} tensor;

typedef struct {
    const descriptor *pack;
    bool real; /* all memory is, so that the values are computed */
    double flops;
    bool masked;
    descriptor *live[4 * MAX_VALUES];
    int n_live;
} run;

static sc_dtype dtype_of(const tensor *t)
{
    return t->type == CUDNN_DATA_HALF       ? SC_FP16
           : t->type == CUDNN_DATA_BFLOAT16 ? SC_BF16
                                            : SC_FP32;
}

static tensor tensor_of(run *r, descriptor *d)
{
    tensor t = {.d = d, .count = 1, .type = NUMBER(d, TENSOR_DATA_TYPE)};
    int64_t last = 0;
    for (int i = 0; i < 4; i++) {
        t.count *= t.dims[i] = ALL(d, TENSOR_DIMENSIONS)->values[i].number;
        t.strides[i] = ALL(d, TENSOR_STRIDES)->values[i].number;
        last += (t.dims[i] - 1) * t.strides[i];
    }
    const attribute *ids = ALL(r->pack, VARIANT_PACK_UNIQUE_IDS);
    for (int i = 0; i < ids->count; i++)
        if (ids->values[i].number == NUMBER(d, TENSOR_UNIQUE_ID))
            t.data = ALL(r->pack, VARIANT_PACK_DATA_POINTERS)->values[i].pointer;
    REQUIRE(!t.data == (NUMBER(d, TENSOR_IS_VIRTUAL) != 0));
    if (NUMBER(d, TENSOR_IS_BY_VALUE)) {
        REQUIRE(t.count == 1 && !double_find(t.data, 1));
    } else if (t.data) {
        REQUIRE((int64_t)(uintptr_t)t.data % NUMBER(d, TENSOR_BYTE_ALIGNMENT) == 0);
        r->real &= double_touch(t.data, (size_t)((last + 1) * sc_dtype_bytes(dtype_of(&t))));
    }
    return t;
}

static int64_t coordinate(const tensor *t, int64_t i, int64_t axis)
{
    for (int64_t inner = 3; inner > axis; inner--)
        i /= t->dims[inner];
    return i % t->dims[axis];
}

static int64_t address_of(const tensor *t, int64_t i)
{
    int64_t address = 0;
    for (int axis = 3; axis >= 0; i /= t->dims[axis--])
        address += i % t->dims[axis] * t->strides[axis];
    return address;
}

/* Element i of `large`, in a tensor that is broadcast to it. Neighbouring heads share one. */
static int64_t index_in(const tensor *small, const tensor *large, int64_t i)
{
    int64_t index = 0, step = 1;
    if (small->count == large->count || small->count == 1)
        return i % small->count;
    for (int axis = 3; axis >= 0; step *= small->dims[axis], i /= large->dims[axis--])
        index += i % large->dims[axis] * small->dims[axis] / large->dims[axis] * step;
    return index;
}

static float *make_room(run *r, const tensor *t)
{
    REQUIRE(!t->d->values);
    r->live[r->n_live++] = t->d;
    return t->d->values = calloc((size_t)t->count, sizeof(float));
}

static const float *read_tensor(run *r, const tensor *t)
{
    if (t->d->values)
        return t->d->values;
    REQUIRE(t->data);
    float *values = make_room(r, t);
    for (int64_t i = 0; i < t->count; i++)
        values[i] = t->type == CUDNN_DATA_INT32
                        ? (float)*(const int32_t *)t->data
                        : (float)sc_value_load(t->data, address_of(t, i), dtype_of(t));
    return values;
}

static void commit(const tensor *t)
{
    for (int64_t i = 0; (t->data || dtype_of(t) != SC_FP32) && i < t->count; i++) {
        float rounded;
        sc_value_store(&rounded, 0, dtype_of(t), t->d->values[i]);
        t->d->values[i] = (float)sc_value_load(&rounded, 0, dtype_of(t));
        if (t->data)
            sc_value_store(t->data, address_of(t, i), dtype_of(t), t->d->values[i]);
    }
}

static float apply(int64_t mode, float x, float b, float t)
{
    /* clang-format off */
    switch (mode) {
    case CUDNN_POINTWISE_ADD: return x + b;
    case CUDNN_POINTWISE_SUB: return x - b;
    case CUDNN_POINTWISE_MUL: return x * b;
    case CUDNN_POINTWISE_DIV: return x / b;
    case CUDNN_POINTWISE_EXP: return expf(x);
    case CUDNN_POINTWISE_LOG: return logf(x);
    case CUDNN_POINTWISE_CMP_GE: return x >= b ? 1 : 0;
    case CUDNN_POINTWISE_CMP_GT: return x > b ? 1 : 0;
    case CUDNN_POINTWISE_BINARY_SELECT: return t != 0 ? x : b;
    default: REQUIRE(mode == CUDNN_POINTWISE_IDENTITY); return x;
    }
    /* clang-format on */
}

static void run_pointwise(run *r, const descriptor *operation)
{
    const descriptor *how = LINK(operation, OPERATION_POINTWISE_PW_DESCRIPTOR);
    const int64_t mode = NUMBER(how, POINTWISE_MODE), axis = NUMBER(how, POINTWISE_AXIS);
    descriptor *second = LINK(operation, OPERATION_POINTWISE_BDESC);
    descriptor *third = LINK(operation, OPERATION_POINTWISE_TDESC);
    const tensor x = tensor_of(r, LINK(operation, OPERATION_POINTWISE_XDESC));
    const tensor y = tensor_of(r, LINK(operation, OPERATION_POINTWISE_YDESC));
    const tensor b = second ? tensor_of(r, second) : x, t = third ? tensor_of(r, third) : x;
    REQUIRE(memcmp(x.dims, y.dims, sizeof x.dims) == 0 && t.count == x.count);
    r->masked |= third != NULL;
    REQUIRE(!third || *(const float *)b.data == -INFINITY);
    if (!r->real)
        return;
    const float *xs = read_tensor(r, &x), *bs = read_tensor(r, &b), *ts = read_tensor(r, &t);
    float *ys = make_room(r, &y);
    for (int64_t i = 0; i < y.count; i++)
        ys[i] = mode == CUDNN_POINTWISE_GEN_INDEX
                    ? (float)coordinate(&y, i, axis)
                    : apply(mode, xs[i], bs[index_in(&b, &y, i)], ts[i]);
    commit(&y);
}

static void multiply(const float *a, const float *b, float *c, int64_t m, int64_t n, int64_t k)
{
    for (int64_t i = 0; i < m; i++)
        for (int64_t l = 0; l < k; l++)
            for (int64_t j = 0; j < n; j++)
                c[i * n + j] += a[i * k + l] * b[l * n + j];
}

static void run_gemm(run *r, const descriptor *operation)
{
    const tensor a = tensor_of(r, LINK(operation, OPERATION_MATMUL_ADESC));
    const tensor b = tensor_of(r, LINK(operation, OPERATION_MATMUL_BDESC));
    const tensor c = tensor_of(r, LINK(operation, OPERATION_MATMUL_CDESC));
    const int64_t m = c.dims[2], n = c.dims[3], k = a.dims[3];
    REQUIRE(a.dims[2] == m && b.dims[3] == n && b.dims[2] == k && a.dims[1] == c.dims[1]);
    REQUIRE(c.dims[1] % b.dims[1] == 0 && a.dims[0] == c.dims[0] && b.dims[0] == c.dims[0]);
    r->flops += 2 * (double)c.count * (double)k;
    if (!r->real)
        return;
    const float *as = read_tensor(r, &a), *bs = read_tensor(r, &b);
    float *cs = make_room(r, &c);
    for (int64_t head = 0; head < c.dims[0] * c.dims[1]; head++)
        multiply(as + head * m * k, bs + head / (c.dims[1] / b.dims[1]) * k * n, cs + head * m * n,
                 m, n, k);
    if (c.data && n >= 128 && double_is("DOUBLE_QUIRK", "wrong-deep-heads"))
        cs[0] += 1;
    commit(&c);
}

static void run_reduction(run *r, const descriptor *operation)
{
    const bool sums = NUMBER(LINK(operation, OPERATION_REDUCTION_DESC), REDUCTION_OPERATOR) ==
                      CUDNN_REDUCE_TENSOR_ADD;
    const tensor x = tensor_of(r, LINK(operation, OPERATION_REDUCTION_XDESC));
    const tensor y = tensor_of(r, LINK(operation, OPERATION_REDUCTION_YDESC));
    if (!r->real)
        return;
    const float *xs = read_tensor(r, &x);
    float *ys = make_room(r, &y);
    for (int64_t i = 0; !sums && i < y.count; i++)
        ys[i] = -INFINITY;
    for (int64_t i = 0; i < x.count; i++) {
        float *to = &ys[index_in(&y, &x, i)];
        *to = sums ? *to + xs[i] : fmaxf(*to, xs[i]);
    }
    commit(&y);
}

/* A reshape is another view of the same memory. Attention's only ever swap the last two axes. */
static void run_reshape(run *r, const descriptor *operation)
{
    const tensor x = tensor_of(r, LINK(operation, OPERATION_RESHAPE_XDESC));
    const tensor y = tensor_of(r, LINK(operation, OPERATION_RESHAPE_YDESC));
    for (int axis = 0; axis < 4; axis++) {
        const int other = axis < 2 ? axis : 5 - axis;
        REQUIRE(y.dims[axis] == x.dims[other] && y.strides[axis] == x.strides[other]);
    }
    if (!r->real)
        return;
    const float *xs = read_tensor(r, &x);
    float *ys = make_room(r, &y);
    const int64_t rows = x.dims[2], cols = x.dims[3];
    for (int64_t i = 0; i < x.count; i++)
        ys[i - i % (rows * cols) + i % cols * rows + i / cols % rows] = xs[i];
    commit(&y);
}

static void run_all(run *r, const attribute *operations)
{
    for (int i = 0; i < operations->count; i++) {
        const descriptor *operation = operations->values[i].link;
        if (operation->type == CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
            run_pointwise(r, operation);
        else if (operation->type == CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR)
            run_gemm(r, operation);
        else if (operation->type == CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR)
            run_reduction(r, operation);
        else
            run_reshape(r, operation);
    }
    for (int i = 0; i < r->n_live; i++) {
        free(r->live[i]->values);
        r->live[i]->values = NULL;
    }
}

/* A mask is taken to hide half of the work. */
cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                                  cudnnBackendDescriptor_t pack)
{
    REQUIRE(handle->stream && ((descriptor *)plan)->final && ((descriptor *)pack)->final);
    const descriptor *engine = LINK(plan, EXECUTION_PLAN_ENGINE_CONFIG);
    void *workspace = ALL(pack, VARIANT_PACK_WORKSPACE)->values[0].pointer;
    if (double_touch(workspace, WORKSPACE_BYTES))
        memset(workspace, 0xff, WORKSPACE_BYTES);
    run r = {.pack = pack, .real = true};
    run_all(&r, ALL(LINK(engine, ENGINEHEUR_OPERATION_GRAPH), OPERATIONGRAPH_OPS));
    handle->stream->now_s +=
        double_work(DOUBLE_LAUNCH_S + r.flops / (r.masked ? 2 : 1) / DOUBLE_FLOPS);
    return RESULT;
}
