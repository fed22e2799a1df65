#include "base/plausible.h"

#include "base/text.h"
#include "base/units.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define GIB 0x1p30

/* Estimates are within a factor of 3 of nearly every published run (docs/evidence.md), and the
 * closest units that get mixed up, seconds and minutes, are 60 apart. */
#define NEAR_FACTOR 4.0
#define FAR_FACTOR 30.0

/* What a number may have been meant in, the likeliest first. A list ends with a NULL name. */
typedef struct {
    const char *name;
    double factor;
} unit;

typedef struct {
    sc_status (*parse)(const char *text, double *out, sc_error *err);
    const char *base; /* the unit of a bare number */
    unit meant[5];
} dimension;

/* clang-format off */
static const dimension
    sizes = {sc_parse_size, "bytes", {{"GiB", GIB}, {"GB", 1e9}, {"MiB", 0x1p20}, {"B", 1}}},
    rates = {sc_parse_rate, "bytes a second",
             {{"GB/s", 1e9}, {"Gb/s", 125e6}, {"MB/s", 1e6}, {"TB/s", 1e12}}},
    times = {sc_parse_duration, "seconds", {{"s", 1}, {"ms", 1e-3}, {"us", 1e-6}, {"ns", 1e-9}}},
    counts = {sc_parse_amount, "tokens", {{"B", 1e9}, {"T", 1e12}}},
    teraflops = {sc_parse_number, "TFLOP/s", {{"FLOP/s", 1e-12}, {"GFLOP/s", 1e-3}}},
    watts = {sc_parse_number, "watts", {{"milliwatts", 1e-3}, {"microwatts", 1e-6}, {"kW", 1e3}}},
    megahertz = {sc_parse_number, "MHz", {{"GHz", 1e3}, {"kHz", 1e-3}, {"Hz", 1e-6}}};

typedef struct {
    double least, most;
} range;

typedef struct {
    const dimension *dimension;
    range real;     /* what some machine has, with room to spare */
    range ordinary; /* what most have */
    const char *reason;
} bounds;

static const bounds table[SC_N_QUANTITIES] = {
    [SC_DEVICE_MEMORY] = {&sizes, {1e9, 8e12}, {4e9, 512 * GIB},
        "devices have from 1 GB, as a small GPU, to 8 TB, as a large host"},
    [SC_PEAK_MEMORY] = {&sizes, {1e6, 8e12}, {2e9, 512 * GIB},
        "a run holds at least 1 MB, and no device has over 8 TB"},
    [SC_RESERVED_MEMORY] = {&sizes, {1e6, 8e12}, {0.25 * GIB, 32 * GIB},
        "any process takes over 1 MB, and no device has over 8 TB"},
    [SC_MEMORY_RATE] = {&rates, {5e9, 1e14}, {100e9, 2e13},
        "memory moves from 5 GB/s, as one DDR channel, to some TB/s, as HBM"},
    [SC_LINK_RATE] = {&rates, {1e6, 1e14}, {1e8, 2e12},
        "links move from 1 MB/s, as 10 Mb/s Ethernet, to a few TB/s, as NVLink"},
    [SC_LINK_LATENCY] = {&times, {0, 0.3}, {0.5e-6, 2e-3},
        "a message goes round the world in 0.3 s"},
    [SC_LAUNCH_TIME] = {&times, {0, 0.1}, {1e-6, 0.5e-3},
        "the slowest interpreter issues an op in well under 0.1 s"},
    [SC_LAYER_TIME] = {&times, {0, 1800}, {10e-6, 10},
        "even a CPU runs a layer in minutes"},
    [SC_STEP_TIME] = {&times, {0, 3600}, {10e-3, 300},
        "a step of millions of tokens on one GPU takes under an hour"},
    [SC_STEP_OVERHEAD] = {&times, {0, 60}, {1e-3, 1},
        "loading a batch and logging take under a minute"},
    [SC_TRANSFER_TIME] = {&times, {0, 600}, {1e-6, 10},
        "PyTorch gives up on an NCCL collective after 10 minutes"},
    [SC_PEAK_TFLOPS] = {&teraflops, {0, 1e5}, {10, 2e4},
        "the fastest GPUs reach some 10,000 TFLOP/s"},
    [SC_POWER_W] = {&watts, {1, 5000}, {10, 1500},
        "a device draws from a few watts, when idle, to a few thousand"},
    [SC_CLOCK_MHZ] = {&megahertz, {50, 1e4}, {200, 5000},
        "clocks run from about 100 to a few thousand MHz"},
    [SC_TOKEN_COUNT] = {&counts, {1e3, INFINITY}, {1e8, 1e14},
        "that is less than one ordinary sequence"},
};
/* clang-format on */

static bool within(range r, double value)
{
    return value >= r.least && value <= r.most;
}

/* Refuses `number` if some unit puts it within `ordinary`. `written` is its unit, or empty. */
static sc_status refuse_slip(const dimension *d, double number, const char *written, range ordinary,
                             const char *reason, sc_error *err)
{
    const unit *first = NULL;
    sc_text names = {0};
    for (const unit *u = d->meant; u->name; u++)
        if (within(ordinary, number * u->factor)) {
            sc_text_add(&names, "%s%s", first ? " or " : "", u->name);
            first = first ? first : u;
        }
    if (!first)
        return SC_OK;
    const bool takes_units = d->parse != sc_parse_number;
    sc_error_set(err, "%.12g %.20s is implausible: %s; if the unit is %s, write it as %.12g%s",
                 number, written[0] ? written : d->base, reason, names.data,
                 takes_units ? number : number * first->factor, takes_units ? first->name : "");
    free(names.data);
    return SC_ERR_INPUT;
}

static sc_status check(sc_quantity quantity, double value, double number, const char *written,
                       sc_error *err)
{
    const bounds *b = &table[quantity];
    return value == 0 || within(b->real, value)
               ? SC_OK
               : refuse_slip(b->dimension, number, written, b->ordinary, b->reason, err);
}

sc_status sc_quantity_check(sc_quantity quantity, double value, sc_error *err)
{
    return check(quantity, value, value, "", err);
}

/* Of a text that parses. */
static const char *unit_in(const char *text, double *number)
{
    char *end;
    *number = strtod(text, &end);
    return end + strspn(end, " ");
}

sc_status sc_quantity_parse(sc_quantity quantity, const char *text, double *out, sc_error *err)
{
    double number;
    SC_TRY(table[quantity].dimension->parse(text, out, err));
    const char *written = unit_in(text, &number);
    return check(quantity, *out, number, written, err);
}

sc_status sc_quantity_parse_what_if(sc_quantity quantity, const char *text, double *out,
                                    sc_error *err)
{
    double number;
    SC_TRY(table[quantity].dimension->parse(text, out, err));
    return unit_in(text, &number)[0] ? SC_OK : sc_quantity_check(quantity, *out, err);
}

sc_status sc_quantity_check_against(sc_quantity quantity, const char *text, double expected,
                                    sc_error *err)
{
    const dimension *d = table[quantity].dimension;
    double value, number;
    SC_TRY(d->parse(text, &value, err));
    if (value == 0 || expected == 0 ||
        within((range){expected / FAR_FACTOR, expected * FAR_FACTOR}, value))
        return SC_OK;
    const char *written = unit_in(text, &number);
    char *reason =
        sc_format("it is %.0f times %s than the estimate", fmax(value / expected, expected / value),
                  value > expected ? "more" : "less");
    const sc_status status = refuse_slip(
        d, number, written, (range){expected / NEAR_FACTOR, expected * NEAR_FACTOR}, reason, err);
    free(reason);
    return status;
}

sc_status sc_transfer_check(int64_t bytes, double time_s, sc_error *err)
{
    /* A collective on a crowded link may get a tenth of its rate, and wait a few round trips. */
    const range latency = table[SC_LINK_LATENCY].ordinary, rate = table[SC_LINK_RATE].ordinary;
    const double slowest_s = 4 * table[SC_LINK_LATENCY].real.most +
                             (double)bytes / (table[SC_LINK_RATE].real.least / 10);
    const range ordinary = {latency.least + (double)bytes / rate.most,
                            latency.most + (double)bytes / rate.least};
    if (time_s > slowest_s)
        SC_TRY(
            refuse_slip(&times, time_s, "", ordinary, "no link takes so long for that size", err));
    return sc_quantity_check(SC_TRANSFER_TIME, time_s, err);
}

double sc_quantity_most(sc_quantity quantity)
{
    return table[quantity].real.most;
}

bool sc_quantity_is_readable(sc_quantity quantity, const char *text)
{
    double value;
    sc_error ignored;
    return table[quantity].dimension->parse(text, &value, &ignored) == SC_OK;
}

bool sc_quantity_is_ordinary(sc_quantity quantity, double value)
{
    return within(table[quantity].ordinary, value);
}
