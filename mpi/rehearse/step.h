/* Writes a rank's script: follows its schedule, and notes what each pass asks of the device and of
 * the streams. */
#ifndef SC_REHEARSE_STEP_H
#define SC_REHEARSE_STEP_H
#include "mpi/rehearse/script.h"

/* The caller frees *out, also on failure. SC_ERR_INPUT: the layout does not divide the model, or
 * the step is too long to write down. */
sc_status sc_script_write(const sc_rehearsal *plan, int pipeline_rank, bool fp32_only,
                          sc_script *out, sc_error *err);

#endif
