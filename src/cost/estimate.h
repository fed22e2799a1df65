/* What ops take on a GPU, by its datasheet. docs/planning.md explains the model. */
#ifndef SC_ESTIMATE_H
#define SC_ESTIMATE_H
#include "cluster/hardware.h"
#include "model/work.h"

/* Dense matrix FLOP/s; 0 if the GPU lacks the precision. */
double sc_estimate_peak_flops(const sc_hardware *hardware, sc_dtype precision);

double sc_estimate_op(const sc_hardware *hardware, const sc_work *work, const sc_op *op,
                      sc_pass pass);

#endif
