#include "kernels/cuda/fused.h"

#include "base/alloc.h"
#include "kernels/cuda/cudnn/attention.h"

/* Earlier releases have bugs or gaps in masked attention, which cudnn-frontend works around one by
 * one. The build refuses their headers, but the library that is loaded may be another. */
enum { OLDEST_CUDNN = 91501 };

typedef struct {
    sc_cudnn_graph graph;
    sc_cuda_matrix workspace;
} prepared;

sc_status sc_cuda_fused_open(sc_device *device, sc_device_info *info, sc_error *err)
{
    const size_t version = cudnnGetVersion();
    SC_CUDA_NOTE(info->library, ", cuDNN %zu.%zu.%zu", version / 10000, version / 100 % 100,
                 version % 100);
    if (device->capability < 80) /* Its fused attention begins with Ampere. */
        return SC_OK;
    if (version < OLDEST_CUDNN)
        return sc_fail(
            err, SC_ERR_INPUT,
            "cuDNN %zu.%zu.%zu is too old; put 9.15.1 or newer first in LD_LIBRARY_PATH, "
            "or build with -DSTAGECUT_CUDNN=OFF",
            version / 10000, version / 100 % 100, version % 100);
    SC_TRY(SC_CUDNN(cudnnCreate(&device->cudnn), err));
    return SC_CUDNN(cudnnSetStream(device->cudnn, device->stream.handle), err);
}

void sc_cuda_fused_close(sc_device *device)
{
    if (device->cudnn)
        SC_CUDNN(cudnnDestroy(device->cudnn), &device->late);
}

/* The limits that cudnn-frontend 1.18 checks before it asks the library. */
static bool is_supported(const sc_device *device, const sc_cuda_operands *o)
{
    const sc_op *op = o->op;
    const int64_t depth = o->x[0].cols / op->heads, value_depth = o->y[0].cols / op->heads;
    const int64_t queries = o->x[0].rows / op->batch, keys = o->x[1].rows / op->batch;
    const int major = device->capability / 10, deepest = major == 9 ? 256 : 128;
    const bool latent = major == 10 && depth == 192 && value_depth == 128;
    bool aligned = depth % 8 == 0 && value_depth % 8 == 0;
    for (int i = 0; i < 3; i++)
        aligned &= sc_cuda_alignment(&o->x[i]) >= 16 && o->dx[i].rows;
    return o->x[0].dtype != SC_FP32 && aligned && queries > 1 &&
           (op->window == 0 || queries <= keys) &&
           (latent || (depth <= deepest && value_depth <= deepest));
}

static sc_status run(sc_device *device, const void *state, char *workspace, sc_error *err)
{
    const prepared *p = state;
    return sc_cudnn_run(&p->graph, device->cudnn, workspace,
                        sc_cuda_address(&p->workspace, workspace), err);
}

static void release(sc_device *device, void *state)
{
    sc_cudnn_graph_free(&((prepared *)state)->graph, &device->late);
}

static bool build(sc_cuda_plan *plan, sc_cudnn_graph *graph)
{
    sc_cudnn_build(graph, (sc_cudnn_target){.handle = plan->device->cudnn});
    plan->status = graph->status;
    return graph->plan != NULL;
}

static void add_graph(sc_cuda_plan *plan, sc_cudnn_graph graph)
{
    const prepared p = {graph, sc_cuda_borrow(plan, graph.workspace_bytes)};
    sc_cuda_append(
        plan, (sc_cuda_step){.run = run, .release = release, .state = sc_copy(&p, 1, sizeof p)});
}

/* The backward pass has the narrower support, and goes first. */
bool sc_cuda_add_fused_attention(sc_cuda_plan *plan, const sc_cuda_operands *o)
{
    if (!plan->device->cudnn || !is_supported(plan->device, o))
        return false;
    const sc_kernel_needs before = plan->needs;
    sc_cuda_begin(plan, SC_INPUT_GRAD);
    sc_cuda_operands own = *o; /* with a temporary for each gradient that is added to */
    for (int i = 0; i < 3; i++)
        if (o->dx[i].accumulate)
            own.dx[i] = sc_cuda_scratch(plan, o->dx[i].rows, o->dx[i].cols, o->dx[i].dtype);
    const sc_cuda_matrix row_sums = sc_cuda_scratch(plan, o->y[1].rows, 1, SC_FP32);
    const sc_cuda_matrix exact_dq = sc_cuda_scratch(plan, o->x[0].rows, o->x[0].cols, SC_FP32);

    sc_cudnn_graph forward = {.err = plan->err}, backward = {.err = plan->err};
    sc_cudnn_attention_backward(&backward, &own, row_sums, exact_dq);
    if (build(plan, &backward)) {
        sc_cudnn_attention(&forward, o);
        build(plan, &forward);
    }
    if (!forward.plan) {
        sc_cudnn_graph_free(&forward, &plan->device->late);
        sc_cudnn_graph_free(&backward, &plan->device->late);
        plan->needs = before;
        return false;
    }

    add_graph(plan, backward);
    for (int i = 0; i < 3; i++)
        if (o->dx[i].accumulate)
            sc_cuda_add_put(plan, o->dx[i], own.dx[i]);
    sc_cuda_begin(plan, SC_FORWARD);
    add_graph(plan, forward);
    return true;
}
