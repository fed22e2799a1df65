/* seeded_clusters PLUG-IN COUNT SCRIPT: profiles that many scripted clusters in one MPI job, each
 * with its own seed, and prints the hosts that health would exclude from each. */
#include "base/alloc.h"
#include "base/hostlist.h"
#include "mpi/launch.h"
#include "mpi/profiler.h"
#include "profile/health.h"

#include <math.h>
#include <stdio.h>

static sc_status keep_in_memory(void *context, sc_error *err)
{
    (void)context, (void)err;
    return SC_OK;
}

static void stay_quiet(void *context, const char *phase, int done, int total, double left_s)
{
    (void)context, (void)phase, (void)done, (void)total, (void)left_s;
}

static void print_verdict(const sc_profile *profile)
{
    sc_roster roster = sc_roster_of(profile, 1);
    sc_health health = sc_health_of(profile, &roster);
    char *hosts = sc_hostlist_join(health.exclude, health.n_exclude);
    printf("%d of %d devices, %d of %d links: %s\n", health.n_devices, health.devices_judged,
           health.n_links, health.links_judged, hosts[0] ? hosts : "healthy");
    free(hosts);
    sc_health_free(&health);
    sc_roster_free(&roster);
}

static void survey(sc_team *team, const char *plugin)
{
    const sc_device_request request = {.rank = sc_team_rank(team), .gpu_index = -1};
    sc_ledger ledger = {.profile = sc_profile_create(),
                        .run.id = 1,
                        .deadline_s = INFINITY,
                        .save = keep_in_memory,
                        .progress = stay_quiet};
    sc_engine engine;
    sc_error err;
    if (sc_engine_open(plugin, &request, &engine, &err) != SC_OK ||
        sc_profiler_run(team, &engine, &(sc_profiling){.links = true, .ledger = &ledger}, &err) !=
            SC_OK)
        sc_team_abort(team, err.message);
    if (request.rank == 0)
        print_verdict(ledger.profile);
    sc_engine_close(&engine);
    sc_notes_free(&ledger.notes);
    sc_profile_free(ledger.profile);
}

int main(int argc, char **argv)
{
    sc_error err;
    if (argc != 4 || sc_launch_start(300, &err) != SC_OK)
        return SC_ERR_INPUT;
    sc_team *team = sc_team_create(300);
    for (long seed = 1; seed <= strtol(argv[2], NULL, 10); seed++) {
        char *script = sc_format("%s seed=%ld", argv[3], seed);
        setenv("STAGECUT_SCRIPT", script, 1);
        free(script);
        survey(team, argv[1]);
    }
    sc_team_free(team);
    sc_launch_finish(300);
    return 0;
}
