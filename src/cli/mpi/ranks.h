/* What the ranks of `profile` and of `rehearse` do alike, before their work and after it. */
#ifndef SC_CLI_RANKS_H
#define SC_CLI_RANKS_H
#include "cli/options.h"
#include "kernels/loader.h"
#include "model/model.h"
#include "mpi/world.h"
#include "profile/wanted.h"

/* Collective, and a meeting to which each rank brings its `status`. Opens this rank's device, by
 * --device, --gpu-index and --threads. */
sc_status sc_ranks_open_device(const sc_args *args, sc_world *world, sc_status status,
                               sc_engine *out, sc_error *err);

/* Collective, after a meeting. SC_ERR_INPUT: a rank has another version of stagecut than rank 0, or
 * flags that would give it other work. */
sc_status sc_ranks_agree(const sc_args *args, sc_world *world, sc_error *err);

/* After a meeting, every rank calls it to get rank 0's model, and brings its status to the next. */
sc_status sc_ranks_share_model(sc_world *world, sc_model **model, sc_error *err);

/* Collective, after a meeting. All ranks have one backend and a GPU of their own, which offers that
 * precision and passes the self-check of the ops in `wanted`. */
sc_status sc_ranks_check_devices(sc_world *world, sc_engine *engine, sc_dtype precision,
                                 const sc_wanted *wanted, sc_error *err);

/* A failure is only a warning, since the results stand. After another failure it is not news. */
void sc_ranks_close_device(const sc_world *world, sc_engine *engine, sc_status so_far);

/* Collective. Frees the world, prints any failure, ends MPI, and gives the exit status. */
int sc_ranks_leave(sc_world *world, sc_status status, const sc_error *err);

/* Collective. Gives every rank the job of rank 0. */
void sc_ranks_share_job(sc_world *world, sc_job *job);

#endif
