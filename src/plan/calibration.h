/* A calibration: what runs on one cluster showed, beyond what its hardware and framework predict.
 */
#ifndef SC_CALIBRATION_H
#define SC_CALIBRATION_H
#include "base/error.h"
#include "cluster/hardware.h"
#include "profile/profile.h"

typedef struct {
    char hardware[128]; /* a chip, or the name of a profile's class */
    sc_factors factors; /* as fitted */
    sc_factors usual;   /* those of the runs' hardware and framework, from which the fit started */
    bool has_usual;     /* Without them, `factors` serve every job as they are. */
    bool own_trainer;   /* The runs had no framework that we know. */
} sc_calibration;

/* SC_ERR_INPUT: it is for other hardware. One of the two may be NULL. */
sc_status sc_calibration_check(const sc_calibration *calibration, const sc_hardware *hardware,
                               const sc_class_row *class_row, sc_error *err);

/* A factor is hardware x framework x calibration. `usual` is the product of the first two. */
sc_factors sc_calibration_apply(const sc_calibration *calibration, const sc_factors *usual,
                                const sc_framework_traits *framework);

#endif
