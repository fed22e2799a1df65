/* stagecut-mpi: starts MPI, and hands every rank to `profile` or `rehearse`. */
#include "base/clock.h"
#include "cli/commands.h"
#include "cli/mpi/profile.h"
#include "cli/mpi/rehearse.h"
#include "cli/output.h"
#include "kernels/watchdog.h"
#include "mpi/launch.h"

#include <string.h>

static sc_status read_command_line(const sc_command *command, int argc, char **argv, sc_args **args,
                                   double *timeout_s, sc_error *err)
{
    if (argc < 2 || strcmp(argv[1], command->name) != 0)
        return sc_fail(err, SC_ERR_INPUT,
                       "this program is a part of stagecut; run 'stagecut profile' instead");
    SC_TRY(sc_args_parse(command, argc - 1, argv + 1, args, err));
    double asked_s = *timeout_s;
    SC_TRY(sc_args_real(*args, "timeout", sc_parse_duration, &asked_s, err));
    if (asked_s < 0.1)
        return sc_fail(err, SC_ERR_INPUT,
                       "--timeout: no job can work with %g s; give at least 100ms", asked_s);
    *timeout_s = asked_s;
    return SC_OK;
}

static void print_versions(void)
{
    char mpi[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    MPI_Get_library_version(mpi, &length);
    printf("MPI: %.*s\n", (int)strcspn(mpi, ",\n"), mpi);
    for (const char *const *name = (const char *[]){"cpu", "cuda", NULL}; *name; name++) {
        sc_engine engine;
        sc_error err;
        const sc_device_request request = {.local_ranks = 1, .gpu_index = -1, .threads = 1};
        if (sc_engine_open(*name, &request, &engine, &err) == SC_OK)
            printf("%s backend: %s, on %s\n", *name, engine.info.libraries, engine.info.name);
        else
            printf("%s backend: %.*s\n", *name, (int)strcspn(err.message, ";"), err.message);
        sc_engine_close(&engine);
    }
}

int main(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[1], SC_WATCHDOG_FLAG) == 0)
        return sc_watchdog_main(argv[2]);
    if (argc > 1 && strcmp(argv[1], "--version") == 0) {
        print_versions();
        return 0;
    }
    const double started_s = sc_clock_now_s();
    const bool rehearses = argc > 1 && strcmp(argv[1], sc_command_rehearse.name) == 0;
    double timeout_s = 300;
    sc_args *args = NULL;
    sc_error err = {{0}};
    const sc_status status =
        read_command_line(rehearses ? &sc_command_rehearse : &sc_command_profile, argc, argv, &args,
                          &timeout_s, &err);
    int code;
    if (sc_launch_start(timeout_s, &err) != SC_OK)
        code = sc_finish_on_first_rank(SC_ERR_INPUT, &err);
    else if (rehearses)
        code = sc_rehearse_command(args, sc_world_create(timeout_s), status, &err);
    else
        code = sc_profile_command(args, sc_world_create(timeout_s), started_s, status, &err);
    sc_args_free(args);
    return code;
}
