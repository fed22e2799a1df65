#include "kernels/cuda/fused.h"

sc_status sc_cuda_fused_open(sc_device *device, sc_device_info *info, sc_error *err)
{
    (void)device, (void)err;
    SC_CUDA_NOTE(info->library, ", no cuDNN");
    return SC_OK;
}

void sc_cuda_fused_close(sc_device *device)
{
    (void)device;
}

bool sc_cuda_add_fused_attention(sc_cuda_plan *plan, const sc_cuda_operands *o)
{
    (void)plan, (void)o;
    return false;
}
