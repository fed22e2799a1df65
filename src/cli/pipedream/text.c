/* Graphs and their plans, for people and as JSON. */
#include "cli/pipedream/commands.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "cli/output.h"
#include "cli/pictures.h"
#include "io/graph_plan_file.h"
#include "io/report/report.h"
#include "io/report/words.h"

#include <string.h>

void sc_print_graph(const json_t *totals)
{
    sc_print("%s: a PipeDream graph of %d nodes, with %s of parameters\n"
             "A minibatch takes %s on one GPU, and has %s of activations.\n",
             json_string_value(json_object_get(totals, "model")),
             (int)json_integer_value(json_object_get(totals, "nodes")),
             sc_label_bytes(json_integer_value(json_object_get(totals, "parameter_bytes"))).text,
             sc_label_seconds(json_real_value(json_object_get(totals, "compute_s"))).text,
             sc_label_bytes(json_integer_value(json_object_get(totals, "activation_bytes"))).text);
}

sc_status sc_graph_command_show(const sc_args *args, const char *path, sc_error *err)
{
    sc_graph_source source = {0};
    const sc_status status = sc_graph_source_read(path, &source, err);
    if (status == SC_OK) {
        json_t *totals = sc_graph_json(source.name, &source.graph);
        if (sc_args_has(args, "json"))
            sc_print_json(json_pack("{s[O]}", "graphs", totals));
        else
            sc_print_graph(totals);
        json_decref(totals);
    }
    sc_graph_source_free(&source);
    return status;
}

void sc_print_minibatch_rule(int64_t multiple, int64_t minimum)
{
    if (minimum == INT64_MAX) /* saturated */
        puts("No loader has the minibatches that these counts of replicas would need.");
    else
        printf(
            "Each loader's minibatches, over all ranks, must be a multiple of %lld, and at least "
            "%lld.\n",
            (long long)multiple, (long long)minimum);
}

json_t *sc_graph_report_json(const sc_graph_source *source, const sc_graph_plan *plan)
{
    double shares[SC_N_SOURCES] = {0}, all_s = 0;
    for (const sc_graph_stage *s = plan->stages; s < plan->stages + plan->n_stages; s++) {
        const double stage_s = s->replicas * (s->work_s + s->transfer_s);
        shares[SC_MEASURED] += s->load.compute_s;
        shares[source->link_source] += sc_larger(stage_s - s->load.compute_s, 0);
        all_s += sc_larger(stage_s, s->load.compute_s);
    }
    json_t *object = sc_graph_plan_json(source->name, &source->graph, &source->problem, plan);
    json_object_set_new(object, "sources",
                        json_pack("{sf sf sf}", "measured", shares[SC_MEASURED] / all_s,
                                  "interpolated", shares[SC_INTERPOLATED] / all_s, "datasheet",
                                  shares[SC_DATASHEET] / all_s));
    return object;
}

void sc_graph_report_print(const sc_graph_source *source, const sc_graph_plan *plan)
{
    char *cluster = sc_words_graph_cluster(&source->problem);
    char *verdict = sc_words_graph_verdict(&source->graph, &source->problem, plan);
    sc_table *table = sc_table_create(SC_STAGE_HEADINGS);
    for (int s = 0; s < plan->n_stages; s++) {
        char *row = sc_words_stage_row(&source->graph, plan, s);
        sc_table_add(table, "%s", row);
        free(row);
    }
    sc_print("%s for PipeDream %s\n\n", source->name, cluster);
    sc_table_print(table);
    printf("\n%s\n", verdict);
    free(verdict);
    free(cluster);
}

sc_status sc_graph_report_page(const sc_args *args, const sc_graph_source *source,
                               const sc_graph_plan *plan, sc_error *err)
{
    if (!sc_args_has(args, "report"))
        return SC_OK;
    char *page = sc_report_graph(basename(source->name), &source->graph, &source->problem, plan);
    return sc_pictures_save_page(args, page, err);
}
