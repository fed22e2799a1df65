/* Fused attention through cuDNN. A build without cuDNN has these too, and fuses nothing. */
#ifndef SC_CUDA_FUSED_H
#define SC_CUDA_FUSED_H
#include "kernels/cuda/ops.h"

/* Adds the library's version to `info`. Closing accepts a device that was not opened. */
sc_status sc_cuda_fused_open(sc_device *device, sc_device_info *info, sc_error *err);
void sc_cuda_fused_close(sc_device *device);

/* Plans both passes, or gives false and plans neither. */
bool sc_cuda_add_fused_attention(sc_cuda_plan *plan, const sc_cuda_operands *o);

#endif
