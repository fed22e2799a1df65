/* libFuzzer's entry: gives one input to every reader of text that we wrote. */
#include "base/alloc.h"
#include "base/hostlist.h"
#include "io/calibration_file.h"
#include "io/conf_file.h"
#include "io/energy/clock_file.h"
#include "io/energy/table_file.h"
#include "io/export/export.h"
#include "io/export/pipedream.h"
#include "io/graph_file.h"
#include "io/graph_plan_file.h"
#include "io/hardware_file.h"
#include "io/import.h"
#include "io/model_file.h"
#include "io/runs_file.h"
#include "io/tune/hydra.h"
#include "io/tune/study.h"
#include "io/yaml.h"
#include "model/lower.h"
#include "sim/layout.h"

#include <math.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static sc_error err;

static void read_flags(const char *text)
{
    double number;
    int64_t whole;
    sc_ints list = {0};
    sc_recompute recompute;
    (void)sc_parse_bytes(text, &whole, &err);
    (void)sc_parse_rate(text, &number, &err);
    (void)sc_parse_duration(text, &number, &err);
    (void)sc_parse_amount(text, &number, &err);
    (void)sc_parse_ints(text, 0, 1000, &list, &err);
    (void)sc_recompute_parse(text, &recompute, &err);
    (void)sc_hostlist_has(text, "n12");
    free(list.values);
}

static void read_model(const char *path)
{
    sc_model *model;
    sc_model_size size;
    if (sc_model_load(path, &model, &err) == SC_OK)
        (void)sc_model_size_of(model, &size, &err);
    sc_model_free(model);
}

static void read_plan(const char *path)
{
    sc_stored_plan plan;
    sc_export export;
    if (sc_plan_read(path, 1, &plan, &err) != SC_OK)
        return;
    (void)sc_export_plan(&plan, &(sc_export_options){0}, &export, &err);
    sc_export_free(&export);
    sc_stored_plan_free(&plan);
}

static void read_pipedream(const char *path)
{
    sc_conf conf;
    json_t *plan;
    sc_graph_export export = {0};
    (void)sc_conf_read(path, &conf, &err);
    if (sc_plan_pick(path, 1, &plan, &err) == SC_OK && sc_plan_json_has_graph(plan))
        (void)sc_export_graph_plan(plan, &export, &err);
    sc_graph_export_free(&export);
    json_decref(plan);
    sc_conf_free(&conf);
}

static void read_import(const char *path)
{
    sc_profile *profile = sc_profile_create();
    sc_import_report report = {0};
    (void)sc_import_file(path, &(sc_import_options){.command = ""}, profile, &report, &err);
    sc_import_report_free(&report);
    sc_profile_free(profile);
}

static void read_runs(const char *path)
{
    sc_runs_table table;
    (void)sc_runs_read(path, &(sc_runs_options){0}, &table, &err);
    for (int i = 0; i < table.n_rows; i++) {
        const sc_run *run = &table.rows[i].run;
        const bool quick = !table.rows[i].error && sc_layout_stages(&run->layout) <= 64;
        if (quick && !isfinite(sc_run_step_s(run) + sc_run_memory_of(run).needed_bytes))
            abort();
    }
    sc_runs_free(&table);
}

static void read_peers(const char *path, const char *text)
{
    sc_graph graph = {0};
    sc_clock_lists clocks = {0};
    sc_energy_table *table = NULL;
    sc_study study = {0};
    json_t *tree = NULL, *resolved = NULL;
    (void)sc_graph_parse(text, &graph, &err);
    (void)sc_clock_file_parse(text, &clocks, &err);
    (void)sc_energy_table_parse(text, &table, &err);
    (void)sc_study_read(path, &study, &err);
    if (sc_yaml_parse(text, &tree, &err) == SC_OK)
        (void)sc_hydra_resolve(tree, &resolved, &err);
    json_decref(resolved);
    json_decref(tree);
    sc_study_free(&study);
    sc_energy_table_free(table);
    sc_clock_lists_free(&clocks);
    sc_graph_free(&graph);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const int file = memfd_create("input", 0);
    if (write(file, data, size) != (ssize_t)size)
        abort();
    char *path = sc_format("/proc/self/fd/%d", file), *text = strndup((const char *)data, size);
    sc_hardware hardware;
    sc_calibration calibration;
    read_flags(text);
    read_model(path);
    read_plan(path);
    read_pipedream(path);
    read_import(path);
    read_runs(path);
    read_peers(path, text);
    (void)sc_hardware_load(path, &hardware, &err);
    (void)sc_calibration_read(path, &calibration, &err);
    free(text);
    free(path);
    close(file);
    return 0;
}
