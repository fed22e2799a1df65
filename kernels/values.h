/* Converts between doubles and the dtypes of device memory, on the host. */
#ifndef SC_VALUES_H
#define SC_VALUES_H
#include "model/job.h"

/* Not for fp8, in which no tensor is stored. Floats round to the nearest. */
double sc_value_load(const void *array, int64_t index, sc_dtype dtype);
void sc_value_store(void *array, int64_t index, sc_dtype dtype, double value);

#endif
