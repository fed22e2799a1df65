/* Building and running a graph with cuDNN's backend API. The first failure sticks, and later calls
 * do nothing. Every tensor is batch x heads x rows x cols. */
#ifndef SC_CUDA_GRAPH_H
#define SC_CUDA_GRAPH_H
#include "kernels/cuda/matrix.h"
#include "kernels/cuda/status.h"

#include <cudnn.h>

#define SC_CUDNN(call, err) sc_cudnn_check((call), #call, (err))
sc_status sc_cudnn_check(cudnnStatus_t result, const char *call, sc_error *err);

typedef struct {
    int64_t dims[4], strides[4];
} sc_graph_shape;

typedef struct {
    cudnnBackendDescriptor_t descriptor;
    sc_graph_shape shape;
} sc_graph_tensor;

/* A tensor that a run needs: in device memory or, if that is absent, a scalar on the host. */
typedef struct {
    int64_t id;
    sc_cuda_matrix memory;
    union {
        float real;
        int32_t whole;
    } scalar;
} sc_graph_binding;

/* Starts as {.err = ...}. */
typedef struct {
    cudnnBackendDescriptor_t *owned, *operations;
    sc_graph_binding *bindings;
    int n_owned, n_operations, n_bindings;
    cudnnBackendDescriptor_t plan; /* NULL until it is built, and if there is no engine */
    int64_t workspace_bytes;
    sc_status status;
    sc_error *err;
} sc_graph;

void sc_graph_free(sc_graph *graph, sc_error *late);

sc_graph_shape sc_graph_dense(int64_t batch, int64_t heads, int64_t rows, int64_t cols);
sc_graph_shape sc_graph_transposed(sc_graph_shape shape);
cudnnDataType_t sc_graph_type(sc_dtype dtype);

sc_graph_tensor sc_graph_stored(sc_graph *graph, sc_graph_shape shape, sc_cuda_matrix memory);
sc_graph_tensor sc_graph_virtual(sc_graph *graph, sc_graph_shape shape, cudnnDataType_t type);
sc_graph_tensor sc_graph_real(sc_graph *graph, float value);
sc_graph_tensor sc_graph_whole(sc_graph *graph, int32_t value);

typedef struct {
    cudnnPointwiseMode_t mode;
    cudnnDataType_t math; /* 0 is fp32 */
    int64_t axis;         /* of CUDNN_POINTWISE_GEN_INDEX */
    sc_graph_tensor x, b, t;
} sc_graph_formula;

/* Each adds an operation, and gives `out` back. */
sc_graph_tensor sc_graph_pointwise(sc_graph *graph, sc_graph_formula formula, sc_graph_tensor out);
sc_graph_tensor sc_graph_product(sc_graph *graph, sc_graph_tensor a, sc_graph_tensor b,
                                 sc_graph_tensor out);
sc_graph_tensor sc_graph_reduce(sc_graph *graph, cudnnReduceTensorOp_t how, sc_graph_tensor x,
                                sc_graph_tensor out);
sc_graph_tensor sc_graph_reshape(sc_graph *graph, sc_graph_tensor x, sc_graph_tensor out);

/* What a plan is built for: a GPU, or the description of one, which needs no GPU. */
typedef struct {
    cudnnHandle_t handle;
    cudnnBackendDescriptor_t description;
} sc_graph_target;

/* Takes the first of the engines that the heuristics offer that compiles. */
void sc_graph_build(sc_graph *graph, sc_graph_target target);

/* `own_workspace` has graph->workspace_bytes. */
sc_status sc_graph_run(const sc_graph *graph, cudnnHandle_t handle, char *workspace,
                       void *own_workspace, sc_error *err);

#endif
