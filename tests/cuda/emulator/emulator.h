/* Runs CUDA kernels on the CPU: one block at a time, and a fibre for each thread. Each warp runs as
 * far ahead as it can, which shows a missing barrier. EMULATOR_ORDER=reverse turns the order of
 * blocks, warps and lanes round. EMULATOR_ORDER=last runs the last block alone, for a grid
 * that is too large. It knows nothing of speed, or of races between blocks. */
#ifndef SC_TEST_EMULATOR_H
#define SC_TEST_EMULATOR_H
#include "kernels/cuda/task.h"

#include <vector_types.h>

#ifdef __cplusplus
extern "C" {
#endif
extern uint3 threadIdx, blockIdx;
extern dim3 blockDim, gridDim;
extern long emulator_atomics; /* additions so far, of a float or of a vector */

void emulator_launch(sc_cuda_function *kernel, const sc_cuda_task *task, dim3 grid, dim3 block);

/* For kernels. */
void emulator_barrier(int line);
float emulator_shuffle(unsigned mask, float value, int distance);
#ifdef __cplusplus
}
#endif

#endif
