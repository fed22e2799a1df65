/* The largest inputs that are accepted. Together they keep every size inside 64 bits. */
#ifndef SC_LIMITS_H
#define SC_LIMITS_H
#include <stdint.h>

enum {
    SC_MAX_CUTPOINTS = 4096,
    SC_MAX_PARTS = 256,         /* in one cutpoint */
    SC_MAX_DIMENSION = 1 << 24, /* a width, a vocabulary, a head count or a sequence length */
    SC_MAX_MICROBATCH = 1 << 16,
    SC_MAX_GLOBAL_BATCH = 1 << 24,
    SC_MAX_GPUS = 1 << 20,
    SC_MAX_SHARDS = 4096,         /* tp, cp or ep */
    SC_MAX_LIST = 1 << 16,        /* values in one flag */
    SC_MAX_TEXT_BYTES = 64 << 20, /* a JSON file, a table or a log */
};

#define SC_MAX_WORK_BYTES (INT64_C(1) << 48) /* all tensors of one cutpoint */

#define SC_NO_LIMIT INT64_MAX /* as a device's memory */

#endif
