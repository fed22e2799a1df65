#include "kernels/values.h"

#include "base/arith.h"

#include <math.h>

/* The two 16-bit formats differ only in how they divide 15 bits. */
static int fraction_bits(sc_dtype dtype)
{
    return dtype == SC_FP16 ? 10 : 7;
}

static double decode(unsigned bits, int fraction)
{
    const int top = (1 << (15 - fraction)) - 1, exponent = (int)(bits & 0x7fffU) >> fraction;
    const unsigned rest = bits & ((1U << fraction) - 1);
    double size =
        ldexp(exponent ? rest + (1U << fraction) : rest, SC_MAX(exponent, 1) - top / 2 - fraction);
    if (exponent == top)
        size = rest ? NAN : INFINITY;
    return bits & 0x8000U ? -size : size;
}

static uint16_t encode(double value, int fraction)
{
    const int top = (1 << (15 - fraction)) - 1, infinity = top << fraction;
    int bits = infinity + (isnan(value) ? 1 : 0);
    if (isfinite(value)) {
        const int exponent = value == 0 ? 1 : SC_MAX(ilogb(value) + top / 2, 1);
        /* The leading 1, or a carry from rounding, adds to the exponent field. */
        const int digits = (int)rint(ldexp(fabs(value), top / 2 + fraction - exponent));
        bits = SC_MIN(((exponent - 1) << fraction) + digits, infinity);
    }
    return (uint16_t)(bits | (signbit(value) ? 0x8000 : 0));
}

double sc_value_load(const void *array, int64_t index, sc_dtype dtype)
{
    switch (dtype) {
    case SC_FP32:
        return ((const float *)array)[index];
    case SC_INDEX:
        return (double)((const int64_t *)array)[index];
    case SC_MASK:
        return ((const uint8_t *)array)[index];
    default:
        return decode(((const uint16_t *)array)[index], fraction_bits(dtype));
    }
}

void sc_value_store(void *array, int64_t index, sc_dtype dtype, double value)
{
    if (dtype == SC_FP32)
        ((float *)array)[index] = (float)value;
    else if (dtype == SC_INDEX)
        ((int64_t *)array)[index] = (int64_t)value;
    else if (dtype == SC_MASK)
        ((uint8_t *)array)[index] = value != 0;
    else
        ((uint16_t *)array)[index] = encode(value, fraction_bits(dtype));
}
