/* What lasts from step to step: parameters, gradients and the optimizer's state, with their
 * traffic. The groups are the simulator's. The bytes are counted here, tensor by tensor, to check
 * its own. */
#ifndef SC_REHEARSE_STATE_H
#define SC_REHEARSE_STATE_H
#include "mpi/rehearse/writer.h"

void sc_write_parameters(sc_writer *w);
void sc_write_step_start(sc_writer *w);
void sc_write_step_end(sc_writer *w);

/* `next` is the cutpoint whose pass follows at once, or NULL. */
void sc_write_before_pass(sc_writer *w, sc_cutpoint_use *cutpoint, sc_cutpoint_use *next);
void sc_write_gradients_done(sc_writer *w, sc_cutpoint_use *cutpoint); /* of one microbatch */

#endif
