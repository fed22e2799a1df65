/* The ranks of a job, with rank 0 as their leader. No wait lasts for ever: ranks send it their
 * results and a heartbeat, so that it can name the one that has gone silent. */
#ifndef SC_WORLD_H
#define SC_WORLD_H
#include "base/error.h"

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct sc_world sc_world;

/* On rank 0. Any may be NULL. */
typedef struct {
    void (*receive)(void *context, int kind, const void *data, size_t bytes);
    /* At every pulse. Anything but SC_OK stops the job with that status. */
    sc_status (*attend)(void *context, bool at_leisure, sc_error *err);
    void (*rescue)(void *context); /* The process may be about to end. */
    void *context;
} sc_listener;

sc_world *sc_world_create(double timeout_s); /* Collective. */
void sc_world_free(sc_world *world);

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

/* To rank 0's listener, before the next meeting ends. `kind` is not negative. */
void sc_world_post(sc_world *world, int kind, const void *data, size_t bytes);

/* Call it often. Gives whether the job is stopping. `at_leisure`: nothing is being timed. */
bool sc_world_pulse(sc_world *world, bool at_leisure);

/* Collective. Gives every rank the first failure of any, else SC_STOPPED if the job is stopping.
 * Rank 0 gets the message, and the others an empty one. */
sc_status sc_world_meet(sc_world *world, sc_status status, sc_error *err);

/* Collective, after a meeting. Every rank gets rank 0's bytes, or rank 0 those of every rank. */
void sc_world_share(sc_world *world, void *data, size_t bytes);
void sc_world_gather(sc_world *world, const void *mine, size_t bytes, void *all);

/* The same for rank 0's array and its length. Rank 0 gets `items` back, and the others a copy. */
void *sc_world_share_array(sc_world *world, void *items, int *count, size_t size);

/* A wait that is not over: ends the job if it has lasted too long. `peer` is -1 for several. */
void sc_world_keep_waiting(sc_world *world, double since_s, int peer);
void sc_world_wait(sc_world *world, MPI_Request *request, int peer);

/* Has the message printed once, with this rank, its host and the phase, and ends the job with
 * status 1. For failures that leave other ranks waiting. */
void sc_world_abort(sc_world *world, const char *message) __attribute__((noreturn));

#endif
