/* The GPU's meter: NVML's energy counter and locked clocks, which Volta and later GPUs have. */
#ifndef SC_CUDA_POWER_H
#define SC_CUDA_POWER_H
#include "kernels/backend.h"

extern const sc_meter_api sc_cuda_meter;

#endif
