/* What rounding must not decide. */
#ifndef SC_MARGINS_H
#define SC_MARGINS_H
#include <stdint.h>

#define SC_TIE (1 + 1e-9) /* times within this factor are equal */

/* The most that a computed peak may be, and still round to a size that fits. */
static inline double sc_fitting_bytes(int64_t memory_bytes)
{
    return (double)memory_bytes + 0.49;
}

#endif
