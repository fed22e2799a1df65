/* The library behind cblas_sgemm. Any CBLAS may be linked or preloaded, so it is found at run time.
 */
#ifndef SC_CPU_BLAS_H
#define SC_CPU_BLAS_H
#include "kernels/backend.h"

/* Gives it info->threads threads and a kernel fit for this processor, and fills in library, kernel
 * and libraries. No GEMM may be running. */
void sc_blas_set_up(sc_device_info *info);

#endif
