/* The shape of the cluster, as the environment gives it. No other tuning code reads a variable. */
#ifndef SC_PLATFORM_H
#define SC_PLATFORM_H
#include "base/error.h"

#include <stdint.h>

/* 0 where it is not known. */
typedef struct {
    int gpus, nodes, gpus_per_node;
    int64_t memory_bytes;
} sc_shape;

/* Each figure from the first that has it: the flags, FlagScale's AIRS_* variables, the file,
 * Slurm's variables. With any count of GPUs or nodes known, the GPUs and those of a node are both
 * set. */
sc_status sc_platform_shape(sc_shape flags, sc_shape file, int usual_per_node, sc_shape *out,
                            sc_error *err);

#endif
