#include "base/alloc.h"
#include "cli/job_flags.h"
#include "cli/output.h"
#include "cli/pipedream/commands.h"
#include "cli/show/show.h"
#include "cost/curves.h"
#include "io/graph_plan_file.h"
#include "io/profile_file.h"
#include "io/profile_json.h"
#include "profile/coverage.h"
#include "profile/roster.h"

#include <string.h>
#include <time.h>

static void print_runs(const sc_profile *profile)
{
    sc_table *table = sc_table_create("<run\t<started (UTC)\tranks\tnodes\t<hosts");
    for (const sc_run_row *run = profile->runs; run < profile->runs + profile->n_runs; run++) {
        char date[64] = "";
        struct tm parts;
        if (gmtime_r(&(time_t){(time_t)run->time_s}, &parts))
            strftime(date, sizeof date, "%Y-%m-%d %H:%M:%S", &parts);
        sc_roster roster = sc_roster_of(profile, run->id);
        sc_text hosts = {0};
        for (int rank = 0; rank < roster.n_ranks && hosts.length < 60; rank++)
            if (rank == 0 || roster.devices[rank]->host != roster.devices[rank - 1]->host)
                sc_text_add(&hosts, "%s%s", rank ? "," : "", roster.devices[rank]->host);
        sc_table_add(table, "%s\t%s\t%d\t%d\t%.40s%s", sc_label_id(run->id).text, date,
                     roster.n_ranks, roster.n_nodes, hosts.data ? hosts.data : "(imported)",
                     hosts.length > 40 ? "..." : "");
        free(hosts.data);
        sc_roster_free(&roster);
    }
    sc_table_print(table);
}

static bool same_job(const sc_covered_layer *a, const sc_covered_layer *b)
{
    return a->model == b->model && a->class_row == b->class_row &&
           sc_job_equal(&a->job->settings, &b->job->settings);
}

static void print_job(const sc_covered_layer *first, const sc_covered_layer *end)
{
    char *job = sc_job_describe(&first->job->settings);
    sc_print("\n%s: %s\n", first->model->name, job);
    free(job);
    sc_table *table = sc_table_create("cutpoints\tmicrobatch\ttp\tcp\tep\tparameters\toutput\t"
                                      "forward\tbackward\tsaved\tpeak\t<note");
    for (const sc_covered_layer *l = first; l < end; l++) {
        if (!same_job(first, l))
            continue;
        const sc_layer_row *row = l->row;
        const double *pass_s = l->timing.pass_s;
        sc_table_add(table, l->last > l->first ? "%d-%d" : "%d", l->first, l->last);
        sc_table_add(table, "%d\t%d\t%d\t%d", row->shard.microbatch, row->shard.tp, row->shard.cp,
                     row->shard.ep);
        sc_table_add(table, "%s\t%s", sc_label_int(row->parameters).text,
                     sc_label_bytes(row->output_bytes).text);
        if (l->timing.out_of_memory)
            sc_table_add(table, "-\t-\t%s\t-\tout of memory",
                         sc_label_bytes(row->saved_bytes).text);
        else
            sc_table_add(table, "%s\t%s\t%s\t%s\t%s", sc_label_seconds(pass_s[SC_FORWARD]).text,
                         sc_label_seconds(pass_s[SC_INPUT_GRAD] + pass_s[SC_WEIGHT_GRAD]).text,
                         sc_label_bytes(row->saved_bytes).text,
                         l->timing.peak_bytes ? sc_label_bytes(l->timing.peak_bytes).text : "-",
                         l->timing.precision != l->job->settings.precision ? "ran in fp32"
                                                                           : l->timing.fallback);
    }
    sc_table_print(table);
}

static void print_links(const sc_profile *profile, sc_id class_id)
{
    sc_curves curves = sc_curves_of(profile, class_id);
    if (curves.count == 0) {
        printf("\nLinks were not measured.\n");
        return;
    }
    sc_table *table =
        sc_table_create("<operation\tranks\tnodes\tsmallest\ttakes\tlargest\talgbw\tbusbw");
    for (const sc_curve *c = curves.curves; c < curves.curves + curves.count; c++) {
        const sc_point small = c->points[0], large = c->points[c->n_points - 1];
        const double algbw = large.bytes / large.time_s;
        sc_table_add(
            table, "%s\t%d\t%d\t%s\t%s\t%s\t%s\t%s", sc_collective_names[c->operation],
            c->group.ranks, c->group.nodes, sc_label_bytes((int64_t)small.bytes).text,
            sc_label_seconds(small.time_s).text, sc_label_bytes((int64_t)large.bytes).text,
            sc_label_rate(algbw).text,
            sc_label_rate(algbw * sc_collective_bus_factor(c->operation, c->group.ranks)).text);
    }
    printf("\nLinks\n");
    sc_table_print(table);
    sc_curves_free(&curves);
}

static void print_text(const sc_profile *profile)
{
    int n_layers;
    sc_covered_layer *layers = sc_covered_layers(profile, &n_layers);
    print_runs(profile);
    json_t *graphs = sc_stored_graphs_json(profile);
    for (size_t i = 0; i < json_array_size(graphs); i++) {
        printf("\n");
        sc_print_graph(json_array_get(graphs, i));
    }
    json_decref(graphs);
    for (const sc_class_row *c = profile->classes; c < profile->classes + profile->n_classes; c++) {
        sc_print("\nClass %s: %s, %s%s%s %s%s\n", sc_label_id(c->id).text, c->name, c->backend,
                 c->library[0] ? ", " : "", c->library, c->kernel,
                 c->synthetic ? " (a mock: these are no measurements)" : "");
        for (const sc_covered_layer *l = layers; l < layers + n_layers; l++) {
            const sc_covered_layer *first = layers;
            while (!same_job(first, l))
                first++;
            if (first == l && l->class_row == c)
                print_job(l, layers + n_layers);
        }
        print_links(profile, c->id);
    }
    if (profile->n_classes == 0)
        print_links(profile, 0);
    free(layers);
}

sc_status sc_show_profile(const sc_args *args, const char *path, sc_error *err)
{
    sc_profile *profile;
    SC_TRY(sc_profile_read(path, &profile, err));
    const char *unused = sc_args_first_of(
        args, (const char *[]){"seq-len", "precision", "optimizer", "attention", "dropout", "for",
                               "microbatch", "tp", "cp", "ep", "hardware", NULL});
    if (unused)
        sc_print_warning("--%s is not used: a profile is shown whole", unused);
    if (sc_args_has(args, "json"))
        sc_print_json(sc_profile_json(profile));
    else
        print_text(profile);
    sc_profile_free(profile);
    return SC_OK;
}
