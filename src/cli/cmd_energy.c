#include "base/limits.h"
#include "cli/commands.h"
#include "cli/energy_text.h"
#include "cli/output.h"
#include "cli/pictures.h"
#include "io/energy/clock_file.h"
#include "io/energy/server.h"
#include "io/report/report.h"

#include <stdlib.h>
#include <string.h>

static const sc_flag_group flags = {
    "Choosing clocks",
    (const sc_flag[]){
        {"slowdown", "PERCENT", "how much longer a step may take, as behind a straggler (0)", 0},
        {"schedule", "NAME", "1f1b, gpipe, interleaved, zero-bubble or varuna (the plan's; 1f1b)",
         0},
        {"idle-power", "WATTS", "for a table: what a device draws while it waits", 0},
        {"microbatch-count", "N", "for a table: microbatches in a step", 0},
        {"chunks", "N", "for a table, interleaved: stages on each rank (2)", 0},
        {"pick", "N", "for a plan: its number in the table (1)", 0},
        {"output", "FOLDER", "writes Zeus's frequency files and the stage table there", 'o'},
        {"report", "FILE.html", "writes a page with the frontier", 0},
        {"serve", "[HOST:]PORT", "serves the clocks to Zeus's client; on loopback without a host",
         0},
        {"all-instructions", NULL, "your trainer tells Zeus of 'weights' and 'recompute' too", 0},
        {0}}};

typedef struct {
    const sc_args *args;
    const char *path;
    char *text;
    sc_energy_problem problem;
    sc_frontier frontier;
    sc_clock_lists clocks;
    sc_server *server;
} command_state;

static sc_status refuse_flags(const command_state *s, const char *const *names, const char *kind,
                              sc_error *err)
{
    const char *name = sc_args_first_of(s->args, names);
    if (name)
        return sc_fail(err, SC_ERR_INPUT, "--%s does not apply, as %s is %s; leave it out", name,
                       s->path, kind);
    return SC_OK;
}

static sc_status blame(const char *what, sc_status status, sc_error *err)
{
    if (status != SC_OK)
        sc_error_prefix(err, "%s", what);
    return status;
}

/* Of "5%" or "83.6W", the number. */
static sc_status parse_up_to(const char *text, char unit, double most, double *out, sc_error *err)
{
    const size_t length = strlen(text);
    char *number = sc_format("%.*s", (int)length - (length > 1 && text[length - 1] == unit), text);
    const sc_status status = sc_parse_number(number, out, err);
    free(number);
    if (status == SC_OK && *out > most)
        return sc_fail(err, SC_ERR_INPUT, "%s is too large; give at most %g%c", text, most, unit);
    return status;
}

static sc_status parse_percent(const char *text, double *out, sc_error *err)
{
    return parse_up_to(text, '%', 1e5, out, err);
}

static sc_status parse_watts(const char *text, double *out, sc_error *err)
{
    return parse_up_to(text, 'W', 1e12, out, err);
}

static sc_status read_request(const sc_args *args, sc_energy_problem *out, sc_error *err)
{
    SC_TRY(sc_args_choice(args, "schedule", sc_schedule_names, &out->schedule, err));
    SC_TRY(sc_args_real(args, "idle-power", parse_watts, &out->idle_w, err));
    SC_TRY(sc_args_real(args, "slowdown", parse_percent, &out->slowdown, err));
    SC_TRY(sc_args_int(args, "microbatch-count", 1, SC_MAX_GLOBAL_BATCH, &out->microbatches, err));
    SC_TRY(sc_args_int(args, "chunks", 1, SC_MAX_CUTPOINTS, &out->chunks, err));
    out->slowdown /= 100;
    out->folder = sc_args_text(args, "output");
    out->plain_lists =
        (out->folder || sc_args_has(args, "serve")) && !sc_args_has(args, "all-instructions");
    return sc_args_int(args, "pick", 1, SC_MAX_GPUS, &out->pick, err);
}

static sc_status read_problem(command_state *s, sc_error *err)
{
    if (s->text[strspn(s->text, " \t\n")] == '{') {
        SC_TRY(refuse_flags(s, (const char *[]){"idle-power", "microbatch-count", "chunks", NULL},
                            "a plan", err));
        return sc_energy_problem_of_plan(s->path, s->text, &s->problem, err);
    }
    SC_TRY(sc_energy_problem_of_table(s->path, s->text, &s->problem, err));
    return refuse_flags(s, (const char *[]){"pick", NULL}, "a table", err);
}

static sc_status write_report(const command_state *s, sc_error *err)
{
    char *subtitle = sc_energy_describe(&s->problem);
    char *page = sc_report_energy(s->problem.subject ? s->problem.subject : basename(s->path),
                                  subtitle, &s->frontier);
    free(subtitle);
    return sc_pictures_save_page(s->args, page, err);
}

static sc_status choose_clocks(command_state *s, sc_error *err)
{
    sc_energy_problem *problem = &s->problem;
    SC_TRY(read_problem(s, err));
    sc_print_notes(&problem->notes);
    if (s->server && problem->plain_lists)
        SC_TRY(sc_energy_check_plain_schedule(problem->shape.kind, err));
    if (problem->folder)
        SC_TRY(sc_frontier_check_folder(problem->folder, err));
    SC_TRY(blame(
        s->path,
        sc_frontier_find(problem->table, problem->shape, problem->slowdown, &s->frontier, err),
        err));
    if (sc_args_has(s->args, "report")) /* First, as a second try could not use the folder. */
        SC_TRY(write_report(s, err));
    if (problem->folder)
        SC_TRY(sc_frontier_save(&s->frontier, problem->table, problem->folder, s->path, err));
    sc_energy_print(problem, &s->frontier, sc_args_has(s->args, "json"));
    s->clocks = sc_frontier_clocks(&s->frontier, s->frontier.chosen);
    return SC_OK;
}

static sc_status read_clocks(command_state *s, sc_error *err)
{
    SC_TRY(blame(s->path, sc_clock_file_parse(s->text, &s->clocks, err), err));
    if (!s->server)
        return sc_fail(err, SC_ERR_INPUT, "%s has its clocks already; serve them with --serve PORT",
                       s->path);
    if (s->problem.plain_lists)
        SC_TRY(blame(s->path, sc_energy_check_plain_lists(&s->clocks, err), err));
    return refuse_flags(s,
                        (const char *[]){"slowdown", "schedule", "idle-power", "microbatch-count",
                                         "chunks", "pick", "output", "report", NULL},
                        "a frequency file", err);
}

static void log_line(const char *line)
{
    fprintf(stderr, "%s\n", line);
}

static sc_status choose_and_serve(command_state *s, sc_error *err)
{
    const char *address = sc_args_text(s->args, "serve");
    SC_TRY(sc_energy_read_source(s->path, &s->text, err));
    SC_TRY(read_request(s->args, &s->problem, err));
    if (address)
        SC_TRY(blame("--serve", sc_server_open(address, &s->server, err), err));
    const char *suffix = strrchr(s->path, '.');
    const bool has_clocks = sc_is_clock_file(s->text) || (suffix && strcmp(suffix, ".py") == 0);
    SC_TRY((has_clocks ? read_clocks : choose_clocks)(s, err));
    if (!s->server)
        return SC_OK;
    if (!sc_server_is_private(s->server))
        sc_print_warning("the protocol has no authentication, and other hosts can reach this port");
    sc_server_run(s->server, &s->clocks, log_line);
    return SC_OK;
}

static sc_status run(const sc_args *args, sc_error *err)
{
    command_state s = {
        .args = args, .path = sc_args_operand(args, 0), .problem = SC_NO_ENERGY_REQUEST};
    const sc_status status = choose_and_serve(&s, err);
    sc_server_free(s.server);
    sc_clock_lists_free(&s.clocks);
    sc_frontier_free(&s.frontier);
    sc_energy_problem_free(&s.problem);
    free(s.text);
    return status;
}

const sc_command sc_command_energy = {
    .name = "energy",
    .summary = "Gives every instruction the clock that saves most energy, and serves the clocks.",
    .operand = "PLAN.json|TABLE.csv|FREQUENCIES.py",
    .example = "stagecut energy stages.csv --microbatch-count 12 --idle-power 83.64 --serve 7787",
    .groups = {&flags},
    .run = run};
