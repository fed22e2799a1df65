/* Timing messages on a channel. A failure there ends the job. For use inside mpi/. */
#ifndef SC_MPI_SWEEP_H
#define SC_MPI_SWEEP_H
#include "mpi/job.h"
#include "mpi/subgroup.h"

/* An open channel of one transport. */
typedef struct {
    sc_profiling_job *job;
    const sc_transport_api *api;
    sc_channel *channel;
    int64_t capacity_bytes;
} sc_wire;

/* Collective in `subgroup`, as are the next two. The time of one repeat on the slowest member, or
 * -1 if the job is stopping. */
double sc_wire_time(const sc_wire *wire, const sc_subgroup *subgroup, const sc_message *message);

/* Sizes from small to large. `thin` keeps just the two ends. False if the job is stopping. */
bool sc_wire_sweep(const sc_wire *wire, const sc_subgroup *subgroup, sc_message message, bool thin,
                   sc_sweep_post *out);

/* Times the probe and an all-reduce, each under the other, and posts the results. */
sc_status sc_wire_overlap(const sc_wire *wire, const sc_subgroup *subgroup, sc_error *err);

#endif
