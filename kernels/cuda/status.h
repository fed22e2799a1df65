/* From the CUDA runtime's statuses to ours. The other libraries' files do the same for theirs. */
#ifndef SC_CUDA_STATUS_H
#define SC_CUDA_STATUS_H
#include "base/error.h"

#include <cuda_runtime_api.h>
#include <stdbool.h>

/* Makes the call. A failure names it; running out of memory gives SC_ERR_MEMORY. */
#define SC_CUDA(call, err) sc_cuda_check((call), #call, (err))
sc_status sc_cuda_check(cudaError_t result, const char *call, sc_error *err);

/* "NAME failed: reason; detail". `call` is source text, and `detail` may be empty. */
sc_status sc_cuda_blame(sc_status status, const char *call, const char *reason, const char *detail,
                        sc_error *err);

/* Whether the event has happened. It does not wait. */
sc_status sc_cuda_has_happened(cudaEvent_t event, bool *happened, sc_error *err);

/* Gives the processor to others during a wait that began at since_s. False once it is overdue. */
bool sc_cuda_keep_waiting(double since_s, double timeout_s);

#endif
