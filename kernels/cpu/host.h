/* What this host's processor and memory are. */
#ifndef SC_CPU_HOST_H
#define SC_CPU_HOST_H
#include "kernels/backend.h"

/* Fills in name and memory_bytes. */
void sc_host_describe(sc_device_info *info);

/* What can be allocated now without swapping or meeting a control group's limit. */
int64_t sc_host_available_bytes(void);

#endif
