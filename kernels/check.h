/* Compares a device with the CPU reference, op by op, on small shapes. */
#ifndef SC_CHECK_H
#define SC_CHECK_H
#include "kernels/loader.h"

/* Every kind of op once, in about a second. SC_ERR_RUN names the op, the pass and the error. */
sc_status sc_check_device(sc_engine *engine, sc_dtype precision, sc_error *err);

#endif
