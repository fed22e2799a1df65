/* The CPU backend: the default without a GPU, and the numerical reference for other backends. */
#ifndef SC_CPU_H
#define SC_CPU_H
#include "kernels/backend.h"

extern const sc_backend sc_cpu_backend;

#endif
