/* A script's lanes, joined to the other ranks by the backend's transport or by MPI. A failure here
 * leaves others waiting, so it ends the job. */
#ifndef SC_REHEARSE_LANES_H
#define SC_REHEARSE_LANES_H
#include "mpi/rehearse/script.h"

typedef struct sc_lanes sc_lanes;

/* SC_ERR_INPUT: the backend's transport cannot carry the script's parcels. */
sc_status sc_lanes_check(const sc_backend *backend, const sc_script *script, sc_error *err);

/* Collective. The script outlives the lanes. */
sc_lanes *sc_lanes_join(sc_world *world, sc_engine *engine, const sc_rehearsal *plan,
                        const sc_script *script);
void sc_lanes_leave(sc_lanes *lanes);

/* After a lane's last parcel comes its first again. */
void sc_lanes_post(sc_lanes *lanes, sc_lane lane);
void sc_lanes_wait(sc_lanes *lanes, sc_lane lane, int ticket);

/* Around a launch, which may take long. Parcels move meanwhile; the caller makes no MPI call. */
void sc_lanes_step_away(sc_lanes *lanes);
void sc_lanes_return(sc_lanes *lanes);

#endif
