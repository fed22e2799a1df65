#include "base/limits.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/pipedream/commands.h"
#include "io/export/export.h"
#include "io/graph_plan_file.h"

static const sc_flag_group flags = {
    "Exporting",
    (const sc_flag[]){
        {"pick", "N", "the plan's number in the table (1)", 0},
        {"output", "FOLDER", "writes the settings and " SC_LAUNCH_NAME " there", 'o'},
        {"framework-version", "V", "the release to write for (the newest that we know)", 0},
        {"inexact", NULL, "also if the framework would train something else than was planned", 0},
        {"layer-prefix", "PATH", "for PyTorch, the list of blocks (the family's)", 0},
        {"head-module", "PATH", "for PyTorch, the first module after them (the family's)", 0},
        {0}}};

static json_t *export_json(const sc_export *export, const char *framework, const char *folder)
{
    json_t *files = json_object();
    if (export->settings_name)
        json_object_set_new(files, export->settings_name, json_string(export->settings.data));
    if (export->module_name)
        json_object_set_new(files, export->module_name, json_string(export->module.data));
    json_object_set_new(files, SC_LAUNCH_NAME, json_string(export->launch.data));
    return json_pack("{ss ss si si so so so*}", "target", framework, "framework_version",
                     export->version, "gpus", export->gpus, "nodes", export->nodes, "files", files,
                     "warnings", sc_notes_json(&export->notes), "folder",
                     folder ? sc_json_text(folder) : NULL);
}

/* Standard output is one file, so that it can be redirected. */
static void print_export(const sc_export *export)
{
    fputs(export->settings_name ? export->settings.data : export->launch.data, stdout);
    fflush(stdout);
    if (export->settings_name)
        fprintf(stderr, "\nSave that as %s and start it with this; -o FOLDER writes both.\n\n%s",
                export->settings_name, export->launch.data);
    if (export->module_name)
        fprintf(stderr, "\nIt imports this, as %s beside it:\n\n%s", export->module_name,
                export->module.data);
}

static void print_saved(const sc_export *export, const sc_export_file *files, int count,
                        const char *folder)
{
    printf("Wrote ");
    for (int i = count - 1; i >= 0; i--)
        printf("%s%s", files[i].name, i > 1 ? ", " : i == 1 ? " and " : "");
    printf(" in %s, for %s %s on %d GPUs.\n", folder, export->framework, export->version,
           export->gpus);
}

static sc_status deliver(const sc_args *args, const char *framework, sc_export *export,
                         sc_error *err)
{
    const char *folder = sc_args_text(args, "output");
    const sc_export_file files[] = {{SC_LAUNCH_NAME, export->launch.data, true},
                                    {export->settings_name, export->settings.data, false},
                                    {export->module_name, export->module.data, false}};
    const int count = export->module_name ? 3 : export->settings_name ? 2 : 1;
    if (folder)
        SC_TRY(sc_export_save(files, count, folder, sc_args_operand(args, 0), &export->notes, err));
    if (sc_args_has(args, "json"))
        sc_print_json(export_json(export, framework, folder));
    else if (!folder)
        print_export(export);
    else
        print_saved(export, files, count, folder);
    sc_print_notes(&export->notes);
    return SC_OK;
}

static sc_status export_layout(const sc_args *args, json_t *picked, sc_error *err)
{
    const sc_export_options options = {.framework_version = sc_args_text(args, "framework-version"),
                                       .layer_prefix = sc_args_text(args, "layer-prefix"),
                                       .head_module = sc_args_text(args, "head-module"),
                                       .inexact = sc_args_has(args, "inexact")};
    sc_stored_plan plan;
    sc_export export;
    SC_TRY(sc_plan_from_json(sc_args_operand(args, 0), picked, &plan, err));
    sc_status status = sc_export_plan(&plan, &options, &export, err);
    if (status == SC_OK)
        status = deliver(args, sc_job_traits(&plan.job)->name, &export, err);
    sc_export_free(&export);
    sc_stored_plan_free(&plan);
    return status;
}

static sc_status run(const sc_args *args, sc_error *err)
{
    int pick = 1;
    json_t *picked;
    SC_TRY(sc_args_int(args, "pick", 1, SC_MAX_GPUS, &pick, err));
    SC_TRY(sc_plan_pick(sc_args_operand(args, 0), pick, &picked, err));
    const sc_status status = sc_plan_json_has_graph(picked)
                                 ? sc_graph_command_export(args, picked, err)
                                 : export_layout(args, picked, err);
    json_decref(picked);
    return status;
}

const sc_command sc_command_export = {
    .name = "export",
    .summary = "Writes a plan as its framework's settings and launch command.",
    .operand = "PLAN.json",
    .example = "stagecut export plan.json --pick 2 -o run",
    .groups = {&flags},
    .run = run};
