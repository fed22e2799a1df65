#include "kernels/cuda/cudnn/graph.h"

#include "base/alloc.h"

#include <assert.h>

enum { MAX_ENGINES = 8, MAX_BINDINGS = 24 };

typedef cudnnBackendDescriptor_t descriptor;

sc_status sc_cudnn_check(cudnnStatus_t result, const char *call, sc_error *err)
{
    if (result == CUDNN_STATUS_SUCCESS)
        return SC_OK;
    char detail[512] = "";
    cudnnGetLastErrorString(detail, sizeof detail);
    const bool full = result == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
    return sc_cuda_blame(full ? SC_ERR_MEMORY : SC_ERR_RUN, call, cudnnGetErrorString(result),
                         detail, err);
}

#define ATTEMPT(graph, call)                                                                       \
    ((graph)->status = (graph)->status == SC_OK ? SC_CUDNN(call, (graph)->err) : (graph)->status)
#define SET(graph, to, name, type, count, values)                                                  \
    ATTEMPT(graph,                                                                                 \
            cudnnBackendSetAttribute(to, CUDNN_ATTR_##name, CUDNN_TYPE_##type, count, values))
#define LINK(graph, to, name, other)                                                               \
    SET(graph, to, name, BACKEND_DESCRIPTOR, 1, &(descriptor){other})

static descriptor create(sc_cudnn_graph *graph, cudnnBackendDescriptorType_t type)
{
    descriptor made = NULL;
    if (ATTEMPT(graph, cudnnBackendCreateDescriptor(type, &made)) == SC_OK)
        SC_APPEND(graph->owned, graph->n_owned, made);
    return made;
}

static descriptor finish(sc_cudnn_graph *graph, descriptor made)
{
    ATTEMPT(graph, cudnnBackendFinalize(made));
    return made;
}

void sc_cudnn_graph_free(sc_cudnn_graph *graph, sc_error *late)
{
    for (int i = graph->n_owned - 1; i >= 0; i--)
        SC_CUDNN(cudnnBackendDestroyDescriptor(graph->owned[i]), late);
    free(graph->owned);
    free(graph->operations);
    free(graph->bindings);
}

sc_cudnn_shape sc_cudnn_dense(int64_t batch, int64_t heads, int64_t rows, int64_t cols)
{
    return (sc_cudnn_shape){{batch, heads, rows, cols},
                            {heads * rows * cols, rows * cols, cols, 1}};
}

sc_cudnn_shape sc_cudnn_transposed(sc_cudnn_shape s)
{
    return (sc_cudnn_shape){{s.dims[0], s.dims[1], s.dims[3], s.dims[2]},
                            {s.strides[0], s.strides[1], s.strides[3], s.strides[2]}};
}

cudnnDataType_t sc_cudnn_type(sc_dtype dtype)
{
    return dtype == SC_FP32   ? CUDNN_DATA_FLOAT
           : dtype == SC_FP16 ? CUDNN_DATA_HALF
                              : CUDNN_DATA_BFLOAT16;
}

/* A tensor without a binding is virtual. */
static sc_cudnn_tensor tensor(sc_cudnn_graph *graph, sc_cudnn_shape shape, cudnnDataType_t type,
                              sc_cudnn_binding *binding)
{
    descriptor made = create(graph, CUDNN_BACKEND_TENSOR_DESCRIPTOR);
    const int64_t id = graph->n_owned;
    const bool is_virtual = !binding, by_value = binding && !binding->memory.rows;
    SET(graph, made, TENSOR_UNIQUE_ID, INT64, 1, &id);
    SET(graph, made, TENSOR_DATA_TYPE, DATA_TYPE, 1, &type);
    SET(graph, made, TENSOR_DIMENSIONS, INT64, 4, shape.dims);
    SET(graph, made, TENSOR_STRIDES, INT64, 4, shape.strides);
    SET(graph, made, TENSOR_BYTE_ALIGNMENT, INT64, 1, &(int64_t){16});
    SET(graph, made, TENSOR_IS_VIRTUAL, BOOLEAN, 1, &is_virtual);
    SET(graph, made, TENSOR_IS_BY_VALUE, BOOLEAN, 1, &by_value);
    if (binding) {
        binding->id = id;
        SC_APPEND(graph->bindings, graph->n_bindings, *binding);
    }
    return (sc_cudnn_tensor){finish(graph, made), shape};
}

sc_cudnn_tensor sc_cudnn_stored(sc_cudnn_graph *graph, sc_cudnn_shape shape, sc_cuda_matrix memory)
{
    return tensor(graph, shape, sc_cudnn_type(memory.dtype), &(sc_cudnn_binding){.memory = memory});
}

sc_cudnn_tensor sc_cudnn_virtual(sc_cudnn_graph *graph, sc_cudnn_shape shape, cudnnDataType_t type)
{
    return tensor(graph, shape, type, NULL);
}

sc_cudnn_tensor sc_cudnn_real(sc_cudnn_graph *graph, float value)
{
    return tensor(graph, sc_cudnn_dense(1, 1, 1, 1), CUDNN_DATA_FLOAT,
                  &(sc_cudnn_binding){.scalar.real = value});
}

sc_cudnn_tensor sc_cudnn_whole(sc_cudnn_graph *graph, int32_t value)
{
    return tensor(graph, sc_cudnn_dense(1, 1, 1, 1), CUDNN_DATA_INT32,
                  &(sc_cudnn_binding){.scalar.whole = value});
}

static void add_operation(sc_cudnn_graph *graph, descriptor operation)
{
    SC_APPEND(graph->operations, graph->n_operations, finish(graph, operation));
}

sc_cudnn_tensor sc_cudnn_pointwise(sc_cudnn_graph *graph, sc_cudnn_formula formula,
                                   sc_cudnn_tensor out)
{
    descriptor how = create(graph, CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
    SET(graph, how, POINTWISE_MODE, POINTWISE_MODE, 1, &formula.mode);
    SET(graph, how, POINTWISE_MATH_PREC, DATA_TYPE, 1, &formula.math);
    if (formula.mode == CUDNN_POINTWISE_GEN_INDEX)
        SET(graph, how, POINTWISE_AXIS, INT64, 1, &formula.axis);
    finish(graph, how);
    descriptor operation = create(graph, CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
    LINK(graph, operation, OPERATION_POINTWISE_PW_DESCRIPTOR, how);
    LINK(graph, operation, OPERATION_POINTWISE_XDESC, formula.x.descriptor);
    if (formula.b.descriptor)
        LINK(graph, operation, OPERATION_POINTWISE_BDESC, formula.b.descriptor);
    if (formula.t.descriptor)
        LINK(graph, operation, OPERATION_POINTWISE_TDESC, formula.t.descriptor);
    LINK(graph, operation, OPERATION_POINTWISE_YDESC, out.descriptor);
    add_operation(graph, operation);
    return out;
}

sc_cudnn_tensor sc_cudnn_gemm(sc_cudnn_graph *graph, sc_cudnn_tensor a, sc_cudnn_tensor b,
                              sc_cudnn_tensor out)
{
    descriptor how = create(graph, CUDNN_BACKEND_MATMUL_DESCRIPTOR);
    SET(graph, how, MATMUL_COMP_TYPE, DATA_TYPE, 1, &(cudnnDataType_t){CUDNN_DATA_FLOAT});
    finish(graph, how);
    descriptor operation = create(graph, CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR);
    LINK(graph, operation, OPERATION_MATMUL_DESC, how);
    LINK(graph, operation, OPERATION_MATMUL_ADESC, a.descriptor);
    LINK(graph, operation, OPERATION_MATMUL_BDESC, b.descriptor);
    LINK(graph, operation, OPERATION_MATMUL_CDESC, out.descriptor);
    add_operation(graph, operation);
    return out;
}

sc_cudnn_tensor sc_cudnn_reduce(sc_cudnn_graph *graph, cudnnReduceTensorOp_t how, sc_cudnn_tensor x,
                                sc_cudnn_tensor out)
{
    descriptor reduction = create(graph, CUDNN_BACKEND_REDUCTION_DESCRIPTOR);
    SET(graph, reduction, REDUCTION_OPERATOR, REDUCTION_OPERATOR_TYPE, 1, &how);
    SET(graph, reduction, REDUCTION_COMP_TYPE, DATA_TYPE, 1, &(cudnnDataType_t){CUDNN_DATA_FLOAT});
    finish(graph, reduction);
    descriptor operation = create(graph, CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR);
    LINK(graph, operation, OPERATION_REDUCTION_DESC, reduction);
    LINK(graph, operation, OPERATION_REDUCTION_XDESC, x.descriptor);
    LINK(graph, operation, OPERATION_REDUCTION_YDESC, out.descriptor);
    add_operation(graph, operation);
    return out;
}

sc_cudnn_tensor sc_cudnn_reshape(sc_cudnn_graph *graph, sc_cudnn_tensor x, sc_cudnn_tensor out)
{
    descriptor operation = create(graph, CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR);
    LINK(graph, operation, OPERATION_RESHAPE_XDESC, x.descriptor);
    LINK(graph, operation, OPERATION_RESHAPE_YDESC, out.descriptor);
    add_operation(graph, operation);
    return out;
}

/* For a descriptor that the library may refuse without any fault of ours. */
static bool is_accepted(sc_cudnn_graph *graph, descriptor made)
{
    if (graph->status != SC_OK)
        return false;
    const cudnnStatus_t result = cudnnBackendFinalize(made);
    if (CUDNN_STATUS_CATEGORY(result) != CUDNN_STATUS_NOT_SUPPORTED &&
        result != CUDNN_STATUS_INTERNAL_ERROR_COMPILATION_FAILED)
        graph->status = sc_cudnn_check(result, "cudnnBackendFinalize", graph->err);
    return result == CUDNN_STATUS_SUCCESS;
}

static int64_t list_engines(sc_cudnn_graph *graph, sc_cudnn_target target, descriptor *engines)
{
    descriptor whole = create(graph, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    SET(graph, whole, OPERATIONGRAPH_OPS, BACKEND_DESCRIPTOR, graph->n_operations,
        graph->operations);
    if (target.handle)
        SET(graph, whole, OPERATIONGRAPH_HANDLE, HANDLE, 1, &target.handle);
    if (!is_accepted(graph, whole))
        return 0;

    descriptor heuristics = create(graph, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    LINK(graph, heuristics, ENGINEHEUR_OPERATION_GRAPH, whole);
    SET(graph, heuristics, ENGINEHEUR_MODE, HEUR_MODE, 1,
        &(cudnnBackendHeurMode_t){CUDNN_HEUR_MODE_A});
    if (target.description)
        LINK(graph, heuristics, ENGINEHEUR_DEVICEPROP, target.description);
    if (!is_accepted(graph, heuristics))
        return 0;

    int64_t count = 0;
    for (int i = 0; i < MAX_ENGINES; i++)
        engines[i] = create(graph, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    ATTEMPT(graph,
            cudnnBackendGetAttribute(heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                     CUDNN_TYPE_BACKEND_DESCRIPTOR, MAX_ENGINES, &count, engines));
    return count < MAX_ENGINES ? count : MAX_ENGINES;
}

void sc_cudnn_build(sc_cudnn_graph *graph, sc_cudnn_target target)
{
    descriptor engines[MAX_ENGINES];
    const int64_t count = list_engines(graph, target, engines);
    for (int i = 0; i < count && !graph->plan; i++) {
        descriptor plan = create(graph, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
        LINK(graph, plan, EXECUTION_PLAN_ENGINE_CONFIG, engines[i]);
        if (target.handle)
            SET(graph, plan, EXECUTION_PLAN_HANDLE, HANDLE, 1, &target.handle);
        if (target.description)
            LINK(graph, plan, EXECUTION_PLAN_DEVICEPROP, target.description);
        if (is_accepted(graph, plan) &&
            ATTEMPT(graph, cudnnBackendGetAttribute(plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
                                                    CUDNN_TYPE_INT64, 1, &(int64_t){0},
                                                    &graph->workspace_bytes)) == SC_OK)
            graph->plan = plan;
    }
}

/* The pack only lists pointers, so it is made for each run, as cuDNN's own front end does. */
sc_status sc_cudnn_run(const sc_cudnn_graph *graph, cudnnHandle_t handle, char *workspace,
                       void *own_workspace, sc_error *err)
{
    int64_t ids[MAX_BINDINGS];
    void *pointers[MAX_BINDINGS];
    assert(graph->n_bindings <= MAX_BINDINGS);
    for (int i = 0; i < graph->n_bindings; i++) {
        sc_cudnn_binding *binding = &graph->bindings[i];
        ids[i] = binding->id;
        pointers[i] =
            binding->memory.rows ? sc_cuda_address(&binding->memory, workspace) : &binding->scalar;
    }
    descriptor pack;
    SC_TRY(
        SC_CUDNN(cudnnBackendCreateDescriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, &pack), err));
    sc_cudnn_graph run = {.err = err};
    SET(&run, pack, VARIANT_PACK_UNIQUE_IDS, INT64, graph->n_bindings, ids);
    SET(&run, pack, VARIANT_PACK_DATA_POINTERS, VOID_PTR, graph->n_bindings, pointers);
    SET(&run, pack, VARIANT_PACK_WORKSPACE, VOID_PTR, 1, &own_workspace);
    finish(&run, pack);
    ATTEMPT(&run, cudnnBackendExecute(handle, graph->plan, pack));
    const cudnnStatus_t destroyed = cudnnBackendDestroyDescriptor(pack);
    return run.status == SC_OK ? sc_cudnn_check(destroyed, "cudnnBackendDestroyDescriptor", err)
                               : run.status;
}
