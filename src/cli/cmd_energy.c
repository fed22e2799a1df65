#include "base/limits.h"
#include "cli/commands.h"
#include "cli/energy_text.h"
#include "cli/output.h"
#include "cli/pictures.h"
#include "cli/pipedream/source.h"
#include "energy/pricing.h"
#include "io/energy/clock_file.h"
#include "io/energy/server.h"
#include "io/energy/table_file.h"
#include "io/graph_plan_file.h"
#include "io/plan_request.h"
#include "io/report/report.h"
#include "io/source.h"
#include "io/text_file.h"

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
    char *subject; /* a plan's model and hardware, or NULL */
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

static sc_status in_file(const command_state *s, sc_status status, sc_error *err)
{
    if (status != SC_OK)
        sc_error_prefix(err, "%s", s->path);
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

static sc_status shape_table(command_state *s, int kind, sc_error *err)
{
    sc_pipeline *shape = &s->problem.shape;
    const int n_stages = s->problem.table->n_stages;
    *shape = (sc_pipeline){.kind = kind < 0 ? SC_1F1B : (sc_schedule_kind)kind,
                           .chunks = kind == SC_INTERLEAVED ? 2 : 1};
    SC_TRY(sc_args_int(s->args, "microbatch-count", 1, SC_MAX_GLOBAL_BATCH, &shape->microbatches,
                       err));
    SC_TRY(sc_args_int(s->args, "chunks", 1, SC_MAX_CUTPOINTS, &shape->chunks, err));
    if (kind < 0 && shape->chunks > 1)
        shape->kind = SC_INTERLEAVED;
    if ((shape->chunks > 1) != (shape->kind == SC_INTERLEAVED))
        return sc_fail(err, SC_ERR_INPUT,
                       "--schedule interleaved, and no other, has --chunks 2 or more");
    if (n_stages % shape->chunks != 0 || (shape->chunks > 1 && shape->chunks == n_stages))
        return sc_fail(err, SC_ERR_INPUT,
                       "%d stages do not make two or more ranks of %d chunks; change --chunks",
                       n_stages, shape->chunks);
    shape->ranks = n_stages / shape->chunks;
    if (shape->chunks > 1 && shape->microbatches % shape->ranks != 0)
        return sc_fail(err, SC_ERR_INPUT,
                       "interleaving on %d ranks needs a multiple of %d for --microbatch-count",
                       shape->ranks, shape->ranks);
    return SC_OK;
}

/* Waiting would otherwise be dearer than work, and the slowest clocks would seem to save most. */
static sc_status check_idle_power(const sc_energy_table *table, double idle_w, sc_error *err)
{
    const double most_w = sc_energy_table_most_w(table);
    const sc_status status = sc_quantity_check(SC_POWER_W, idle_w, err);
    if (idle_w <= most_w || most_w == 0) {
        if (status != SC_OK)
            sc_error_prefix(err, "--idle-power");
        return status;
    }
    if (status == SC_OK)
        sc_error_set(err, "give the watts that one device draws while it waits");
    sc_error_prefix(err, "--idle-power is above every running power in the table (%.4g W at most)",
                    most_w);
    return SC_ERR_INPUT;
}

static sc_status read_table(command_state *s, int kind, double idle_w, sc_error *err)
{
    SC_TRY(in_file(s, sc_energy_table_parse(s->text, &s->problem.table, err), err));
    SC_TRY(refuse_flags(s, (const char *[]){"pick", NULL}, "a table", err));
    if (!sc_args_has(s->args, "microbatch-count"))
        return sc_fail(err, SC_ERR_INPUT,
                       "a table does not say how many microbatches a step has; add "
                       "--microbatch-count N");
    if (idle_w < 0)
        return sc_fail(err, SC_ERR_INPUT,
                       "a table does not say what a waiting device draws; add --idle-power WATTS");
    SC_TRY(check_idle_power(s->problem.table, idle_w, err));
    s->problem.table->idle_w = idle_w;
    return shape_table(s, kind, err);
}

/* Zeus's client raises unless a list has just the instructions that the trainer tells it of, and
 * its trainers tell it of forward and backward passes. */
static bool needs_plain_lists(const command_state *s)
{
    return (s->server || sc_args_has(s->args, "output")) &&
           !sc_args_has(s->args, "all-instructions");
}

static sc_status refuse_instruction(sc_action action, sc_error *err)
{
    return sc_fail(err, SC_ERR_INPUT,
                   "these clocks have '%s' instructions, on which Zeus's client raises unless the "
                   "trainer tells it of them; choose clocks with --schedule 1f1b, or add "
                   "--all-instructions if yours does",
                   sc_action_names[action]);
}

static sc_status price_plan(command_state *s, sc_stored_plan *plan, int kind, sc_error *err)
{
    sc_layout *layout = &plan->layout;
    sc_planner planner;
    if (kind >= 0)
        layout->schedule = (sc_schedule_kind)kind;
    else if (layout->schedule == SC_ZERO_BUBBLE && needs_plain_lists(s))
        layout->schedule = SC_1F1B; /* It has the same order, and holds no more memory. */
    if ((layout->chunks > 1) != (layout->schedule == SC_INTERLEAVED) ||
        (layout->chunks > 1 && layout->microbatches % layout->mesh.pp != 0))
        return sc_fail(err, SC_ERR_INPUT,
                       "its stages do not suit the %s schedule; plan again with --schedule %s",
                       sc_schedule_names[layout->schedule], sc_schedule_names[layout->schedule]);
    s->problem.shape = sc_layout_pipeline(layout);
    sc_status status = sc_planner_reopen(plan, &planner, err);
    if (status == SC_OK)
        status = sc_energy_table_of_plan(&planner.problem, layout, plan->cut, true,
                                         &s->problem.table, err);
    if (status == SC_OK)
        s->subject =
            sc_format("%s on %s%s", planner.request.model_name, planner.request.class_row->name,
                      planner.request.class_row->synthetic ? ", a mock" : "");
    if (status == SC_OK && planner.request.class_row->synthetic)
        sc_print_warning("the profile is of a mock, so none of its figures is a measurement");
    if (status == SC_OK && s->problem.table->costs[0].points[0].mhz == 0)
        sc_print_warning("the profile has no locked clocks to choose from; add them with 'stagecut "
                         "profile --energy --sweep-clocks --add-to-existing'");
    sc_planner_close(&planner);
    return status;
}

static sc_status refuse_graph(const command_state *s, sc_error *err)
{
    return sc_fail(
        err, SC_ERR_INPUT,
        "%s is of a PipeDream graph, which has no joules and no step that is flushed; give its "
        "stages as a Perseus table, or plan a model from a profile made with --energy",
        s->path);
}

static sc_status read_plan(command_state *s, int kind, sc_error *err)
{
    int pick = 1;
    json_t *document, *picked;
    sc_stored_plan plan;
    SC_TRY(refuse_flags(s, (const char *[]){"idle-power", "microbatch-count", "chunks", NULL},
                        "a plan", err));
    SC_TRY(sc_args_int(s->args, "pick", 1, SC_MAX_GPUS, &pick, err));
    SC_TRY(in_file(s, sc_json_parse(s->text, &document, err), err));
    SC_TRY(sc_plan_pick_in(document, s->path, pick, &picked, err));
    sc_status status = sc_plan_json_has_graph(picked)
                           ? refuse_graph(s, err)
                           : sc_plan_from_json(s->path, picked, &plan, err);
    json_decref(picked);
    SC_TRY(status);
    status = price_plan(s, &plan, kind, err);
    sc_stored_plan_free(&plan);
    return in_file(s, status, err);
}

static sc_status read_problem(command_state *s, sc_error *err)
{
    int kind = -1;
    double idle_w = -1, percent = 0;
    SC_TRY(sc_args_choice(s->args, "schedule", sc_schedule_names, &kind, err));
    SC_TRY(sc_args_real(s->args, "idle-power", parse_watts, &idle_w, err));
    SC_TRY(sc_args_real(s->args, "slowdown", parse_percent, &percent, err));
    s->problem.slowdown = percent / 100;
    const bool is_json = s->text[strspn(s->text, " \t\n")] == '{';
    return is_json ? read_plan(s, kind, err) : read_table(s, kind, idle_w, err);
}

static sc_status write_report(const command_state *s, sc_error *err)
{
    char *subtitle = sc_energy_describe(&s->problem);
    char *page =
        sc_report_energy(s->subject ? s->subject : basename(s->path), subtitle, &s->frontier);
    free(subtitle);
    return sc_pictures_save_page(s->args, page, err);
}

static sc_status choose_clocks(command_state *s, sc_error *err)
{
    sc_energy_problem *problem = &s->problem;
    SC_TRY(read_problem(s, err));
    const sc_schedule_traits traits = sc_schedule_traits_of(problem->shape.kind);
    if (s->server && needs_plain_lists(s) && (traits.defers_weights || traits.reruns_stages))
        return refuse_instruction(traits.defers_weights ? SC_DO_WEIGHTS : SC_DO_RECOMPUTE, err);
    problem->folder = sc_args_text(s->args, "output");
    if (problem->folder)
        SC_TRY(sc_frontier_check_folder(problem->folder, err));
    SC_TRY(in_file(
        s, sc_frontier_find(problem->table, problem->shape, problem->slowdown, &s->frontier, err),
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
    SC_TRY(in_file(s, sc_clock_file_parse(s->text, &s->clocks, err), err));
    if (!s->server)
        return sc_fail(err, SC_ERR_INPUT, "%s has its clocks already; serve them with --serve PORT",
                       s->path);
    for (const sc_clock_list *l = s->clocks.lists; l < s->clocks.lists + s->clocks.count; l++)
        for (int i = 0; i < l->count; i++)
            if (l->items[i].action > SC_DO_BACKWARD && needs_plain_lists(s))
                return in_file(s, refuse_instruction(l->items[i].action, err), err);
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
    if (sc_source_is_profile(s->path))
        return sc_fail(err, SC_ERR_INPUT,
                       "%s is a profile, and clocks are chosen for a plan; give what 'stagecut "
                       "plan --json' makes of it",
                       s->path);
    if (sc_file_is_graph(s->path))
        return refuse_graph(s, err);
    SC_TRY(sc_text_file_read(s->path, &s->text, err));
    const sc_status opened = address ? sc_server_open(address, &s->server, err) : SC_OK;
    if (opened != SC_OK) {
        sc_error_prefix(err, "--serve");
        return opened;
    }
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
    command_state s = {.args = args, .path = sc_args_operand(args, 0)};
    const sc_status status = choose_and_serve(&s, err);
    sc_server_free(s.server);
    free(s.subject);
    sc_clock_lists_free(&s.clocks);
    sc_frontier_free(&s.frontier);
    sc_energy_table_free(s.problem.table);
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
