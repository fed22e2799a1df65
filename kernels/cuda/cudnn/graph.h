/* Building and running a graph with cuDNN's backend API. The first failure sticks, and later calls
 * do nothing. Every tensor is batch x heads x rows x cols. */
#ifndef SC_CUDA_CUDNN_GRAPH_H
#define SC_CUDA_CUDNN_GRAPH_H
#include "kernels/cuda/matrix.h"
#include "kernels/cuda/status.h"

#include <cudnn.h>

#define SC_CUDNN(call, err) sc_cudnn_check((call), #call, (err))
sc_status sc_cudnn_check(cudnnStatus_t result, const char *call, sc_error *err);

typedef struct {
    int64_t dims[4], strides[4];
} sc_cudnn_shape;

typedef struct {
    cudnnBackendDescriptor_t descriptor;
    sc_cudnn_shape shape;
} sc_cudnn_tensor;

/* A tensor that a run needs: in device memory or, if that is absent, a scalar on the host. */
typedef struct {
    int64_t id;
    sc_cuda_matrix memory;
    union {
        float real;
        int32_t whole;
    } scalar;
} sc_cudnn_binding;

/* Starts as {.err = ...}. */
typedef struct {
    cudnnBackendDescriptor_t *owned, *operations;
    sc_cudnn_binding *bindings;
    int n_owned, n_operations, n_bindings;
    cudnnBackendDescriptor_t plan; /* NULL until it is built, and if there is no engine */
    int64_t workspace_bytes;
    sc_status status;
    sc_error *err;
} sc_cudnn_graph;

void sc_cudnn_graph_free(sc_cudnn_graph *graph, sc_error *late);

sc_cudnn_shape sc_cudnn_dense(int64_t batch, int64_t heads, int64_t rows, int64_t cols);
sc_cudnn_shape sc_cudnn_transposed(sc_cudnn_shape shape);
cudnnDataType_t sc_cudnn_type(sc_dtype dtype);

sc_cudnn_tensor sc_cudnn_stored(sc_cudnn_graph *graph, sc_cudnn_shape shape, sc_cuda_matrix memory);
sc_cudnn_tensor sc_cudnn_virtual(sc_cudnn_graph *graph, sc_cudnn_shape shape, cudnnDataType_t type);
sc_cudnn_tensor sc_cudnn_real(sc_cudnn_graph *graph, float value);
sc_cudnn_tensor sc_cudnn_whole(sc_cudnn_graph *graph, int32_t value);

typedef struct {
    cudnnPointwiseMode_t mode;
    cudnnDataType_t math; /* 0 is fp32 */
    int64_t axis;         /* of CUDNN_POINTWISE_GEN_INDEX */
    sc_cudnn_tensor x, b, t;
} sc_cudnn_formula;

/* Each adds an operation, and gives `out` back. */
sc_cudnn_tensor sc_cudnn_pointwise(sc_cudnn_graph *graph, sc_cudnn_formula formula,
                                   sc_cudnn_tensor out);
sc_cudnn_tensor sc_cudnn_gemm(sc_cudnn_graph *graph, sc_cudnn_tensor a, sc_cudnn_tensor b,
                              sc_cudnn_tensor out);
sc_cudnn_tensor sc_cudnn_reduce(sc_cudnn_graph *graph, cudnnReduceTensorOp_t how, sc_cudnn_tensor x,
                                sc_cudnn_tensor out);
sc_cudnn_tensor sc_cudnn_reshape(sc_cudnn_graph *graph, sc_cudnn_tensor x, sc_cudnn_tensor out);

/* What a plan is built for: a GPU, or the description of one, which needs no GPU. */
typedef struct {
    cudnnHandle_t handle;
    cudnnBackendDescriptor_t description;
} sc_cudnn_target;

/* Takes the first of the engines that the heuristics offer that compiles. */
void sc_cudnn_build(sc_cudnn_graph *graph, sc_cudnn_target target);

/* `own_workspace` has graph->workspace_bytes. */
sc_status sc_cudnn_run(const sc_cudnn_graph *graph, cudnnHandle_t handle, char *workspace,
                       void *own_workspace, sc_error *err);

#endif
