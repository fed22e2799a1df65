/* A script's streams, joined to the other ranks by the backend's transport or by MPI. A failure
 * here leaves others waiting, so it ends the job. */
#ifndef SC_REHEARSE_STREAMS_H
#define SC_REHEARSE_STREAMS_H
#include "kernels/loader.h"
#include "mpi/rehearse/script.h"
#include "mpi/world.h"

typedef struct sc_streams sc_streams;

/* SC_ERR_INPUT: the backend's transport cannot carry the script's messages. */
sc_status sc_streams_check(const sc_backend *backend, const sc_script *script, sc_error *err);

/* Collective. The script outlives the streams. */
sc_streams *sc_streams_join(sc_world *world, sc_engine *engine, const sc_rehearsal *plan,
                            const sc_script *script);
void sc_streams_leave(sc_streams *streams);

/* After a stream's last message comes its first again. */
void sc_streams_post(sc_streams *streams, sc_stream stream);
void sc_streams_wait(sc_streams *streams, sc_stream stream, int ticket);

/* Around a launch, which may take long. Messages move meanwhile; the caller makes no MPI call. */
void sc_streams_step_away(sc_streams *streams);
void sc_streams_return(sc_streams *streams);

#endif
