/* The `profile` command, on every rank. Rank 0 alone opens files and prints. */
#ifndef SC_CLI_PROFILE_H
#define SC_CLI_PROFILE_H
#include "cli/options.h"
#include "mpi/world.h"

/* Collective. `status` and `err` tell how this rank's command line was read. It leaves the world,
 * and gives the exit status. --time-limit counts from started_s. */
int sc_profile_command(const sc_args *args, sc_world *world, double started_s, sc_status status,
                       sc_error *err);

#endif
