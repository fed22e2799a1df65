/* All ranks of a job, and how they notice that one has failed.
 *
 * MPI's collectives wait for ever for a rank that is dead, stopped or cut off. So nothing here
 * blocks. Every rank calls sc_world_pulse often, also while it waits. That exchanges heartbeats
 * with rank 0, and delivers results and requests to stop. Rank 0 hears from all, so it can name
 * the rank that has gone silent, save what was measured, and end the job. Each phase ends in
 * sc_world_meet, a barrier at which all ranks learn whether any has failed. */
#ifndef SC_WORLD_H
#define SC_WORLD_H
#include "base/error.h"

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct sc_world sc_world;

/* Callbacks on rank 0. Any may be NULL. */
typedef struct {
    void (*receive)(void *context, int kind, const void *data, size_t bytes);
    /* At every pulse. Anything but SC_OK stops the job with that status. */
    sc_status (*attend)(void *context, bool at_leisure, sc_error *err);
    void (*rescue)(void *context); /* The process may be about to end: save now. */
    void *context;
} sc_listener;

sc_world *sc_world_create(double timeout_s); /* Collective. */
void sc_world_free(sc_world *world);         /* Collective. */

int sc_world_rank(const sc_world *world);
int sc_world_size(const sc_world *world);
double sc_world_timeout_s(const sc_world *world);
const char *sc_world_host(const sc_world *world, int rank);
int sc_world_first_on_host(const sc_world *world, int rank); /* the lowest rank of its host */
int sc_world_count_on_host(const sc_world *world, int rank,
                           int below); /* of the ranks below that */

void sc_world_listen(sc_world *world, sc_listener listener);

/* Static text, for errors: where the job was, and what to do once a wait has ended it. */
void sc_world_set_phase(sc_world *world, const char *phase);
void sc_world_set_remedy(sc_world *world, const char *remedy);

/* Sends a result to rank 0's listener, which has it before the next sc_world_meet returns.
 * `kind` is not negative. */
void sc_world_post(sc_world *world, int kind, const void *data, size_t bytes);

/* Sends and receives control messages; call it often. True if the job is stopping. `at_leisure`:
 * nothing is being timed, so rank 0 may do slow work such as saving. */
bool sc_world_pulse(sc_world *world, bool at_leisure);

/* Collective. Gives every rank the first failure of any, else SC_STOPPED if the job is stopping.
 * Rank 0 gets the message, and the others an empty one. */
sc_status sc_world_meet(sc_world *world, sc_status status, sc_error *err);

/* Collective, and only after sc_world_meet has shown that all ranks are well. A broadcast from
 * rank 0, and a gather to it. */
void sc_world_share(sc_world *world, void *data, size_t bytes);
void sc_world_gather(sc_world *world, const void *mine, size_t bytes, void *all);

/* Broadcasts rank 0's array and its length. Rank 0 gets `items` back, and the others a copy. */
void *sc_world_share_array(sc_world *world, void *items, int *count, size_t size);

/* For each turn of a polling loop that began at `since_s`: keeps up the pulse, and ends the job
 * once the wait has lasted too long. `peer` is the awaited rank, or -1 for several. */
void sc_world_keep_waiting(sc_world *world, double since_s, int peer);
void sc_world_wait(sc_world *world, MPI_Request *request, int peer);

/* Has the message printed once, with this rank, its host and the phase, and ends the job with
 * status 1. For failures that leave other ranks waiting. */
void sc_world_abort(sc_world *world, const char *message) __attribute__((noreturn));

#endif
