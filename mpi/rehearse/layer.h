/* One microbatch's passes through one cutpoint: a tensor takes a block when an op first touches it,
 * and gives it back after the last. */
#ifndef SC_REHEARSE_LAYER_H
#define SC_REHEARSE_LAYER_H
#include "mpi/rehearse/writer.h"

/* Each pass takes over the block that it is handed, or makes up values if that is
 * 0. The caller releases the block that it gets back. */
sc_status sc_write_layer(sc_writer *w, int layer, sc_error *err);
int sc_write_forward(sc_writer *w, const sc_visit *visit, int input, sc_keeping keeping);
void sc_write_selective(sc_writer *w, const sc_visit *visit);
int sc_write_backward(sc_writer *w, const sc_visit *visit, int output_gradient);
void sc_write_deferred(sc_writer *w, const sc_visit *visit);

#endif
