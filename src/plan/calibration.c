#include "plan/calibration.h"

#include <ctype.h>
#include <string.h>

/* "NVIDIA A100-SXM4-80GB" names the chip A100, but "NVIDIA GH200" does not name H200. */
static bool names_chip(const char *device, const char *chip)
{
    const char *at = strcasestr(device, chip);
    return at && (at == device || !isalnum((unsigned char)at[-1])) &&
           !isalnum((unsigned char)at[strlen(chip)]);
}

sc_status sc_calibration_check(const sc_calibration *calibration, const sc_hardware *hardware,
                               const sc_class_row *class_row, sc_error *err)
{
    if (hardware ? strcasecmp(hardware->chip, calibration->hardware) == 0
                 : names_chip(class_row->name, calibration->hardware))
        return SC_OK;
    return sc_fail(err, SC_ERR_INPUT,
                   "the calibration is for %s, not %s; calibrate on runs of this hardware, or "
                   "leave out --calibration",
                   calibration->hardware, hardware ? hardware->chip : class_row->name);
}

sc_factors sc_calibration_apply(const sc_calibration *calibration, const sc_factors *usual,
                                const sc_framework_traits *framework)
{
    /* A job that names no framework is taken to run the trainer that was calibrated. */
    if (!calibration->has_usual || (calibration->own_trainer && !framework))
        return calibration->factors;
    return sc_factors_rebase(&calibration->factors, &calibration->usual, usual);
}
