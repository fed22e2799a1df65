#include "cli/pipedream/commands.h"

#include "cli/output.h"
#include "framework/framework.h"
#include "io/export/export.h"
#include "io/export/pipedream.h"

static json_t *export_json(const sc_graph_export *export, const char *folder)
{
    return json_pack("{ss si sI sI ss s{ss ss} so so*}", "target", sc_pipedream.traits.name, "gpus",
                     export->gpus, "minibatch_multiple", (json_int_t) export->minibatch_multiple,
                     "minibatch_minimum", (json_int_t) export->minibatch_minimum,
                     "stage_to_num_ranks_map", export->ranks_map.data, "files", SC_GRAPH_NAME,
                     export->graph.data, SC_CONF_NAME, export->conf.data, "warnings",
                     sc_notes_json(&export->notes), "folder", folder ? sc_json_text(folder) : NULL);
}

static sc_status deliver(const sc_args *args, sc_graph_export *export, sc_error *err)
{
    const char *folder = sc_args_text(args, "output");
    if (!folder && !sc_args_has(args, "json"))
        return sc_fail(err, SC_ERR_INPUT, "PipeDream takes two files; give -o FOLDER");
    const sc_export_file files[] = {{SC_GRAPH_NAME, export->graph.data, false},
                                    {SC_CONF_NAME, export->conf.data, false}};
    if (folder)
        SC_TRY(sc_export_save(files, 2, folder, sc_args_operand(args, 0), &export->notes, err));
    if (sc_args_has(args, "json")) {
        sc_print_json(export_json(export, folder));
    } else {
        printf("Wrote " SC_GRAPH_NAME " and " SC_CONF_NAME " in %s, for PipeDream on %d GPUs.\n"
               "Give convert_graph_to_model.py that graph, and the runtime that " SC_CONF_NAME
               ".\nThe converter's own hybrid_conf.json (--stage_to_num_ranks_map %s) lacks the "
               "warm-ups.\n",
               folder, export->gpus, export->ranks_map.data);
        sc_print_minibatch_rule(export->minibatch_multiple, export->minibatch_minimum);
    }
    sc_print_notes(&export->notes);
    return SC_OK;
}

sc_status sc_graph_command_export(const sc_args *args, const json_t *plan, sc_error *err)
{
    const char *unused = sc_args_first_of(
        args, (const char *[]){"framework-version", "layer-prefix", "head-module", NULL});
    if (unused)
        sc_print_warning("--%s is not used for PipeDream", unused);
    sc_graph_export export;
    sc_status status = sc_export_graph_plan(plan, &export, err);
    if (status == SC_OK)
        status = deliver(args, &export, err);
    else
        sc_error_prefix(err, "%s", sc_args_operand(args, 0));
    sc_graph_export_free(&export);
    return status;
}
