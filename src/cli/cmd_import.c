#include "base/alloc.h"
#include "base/limits.h"
#include "cli/commands.h"
#include "cli/job_flags.h"
#include "cli/output.h"
#include "io/import.h"
#include "io/json.h"
#include "io/profile_file.h"
#include "io/save.h"

#include <string.h>

static const sc_flag_group flags = {
    "Importing",
    (const sc_flag[]){
        {"output", "PROFILE", "the profile to add to, or to create", 'o'},
        {"model", "NAME", "names a layer table or a graph (the file's name)", 0},
        {"operation", "LIST", "what its tests measured, if a log does not say: all_gather, ...", 0},
        {"ranks", "N", "that took part, if a log does not list them", 0},
        {"nodes", "N", "that they were on, if it does not list them all", 0},
        {0}}};

static sc_status read_operations(const char *list, sc_ints *out, sc_error *err)
{
    char *copy = sc_strdup(list), *rest = copy;
    sc_status status = SC_OK;
    while (rest && status == SC_OK) {
        sc_collective operation = SC_SEND;
        status = sc_operation_parse(strsep(&rest, ","), &operation, err);
        SC_APPEND(out->values, out->count, (int)operation);
    }
    free(copy);
    if (status != SC_OK)
        sc_error_prefix(err, "--operation");
    return status;
}

static sc_status read_options(const sc_args *args, sc_import_options *options, sc_error *err)
{
    if (sc_args_has(args, "operation"))
        SC_TRY(read_operations(sc_args_text(args, "operation"), &options->flags.operations, err));
    SC_TRY(sc_args_int(args, "ranks", 2, SC_MAX_GPUS, &options->flags.ranks, err));
    SC_TRY(sc_args_int(args, "nodes", 1, SC_MAX_GPUS, &options->flags.nodes, err));
    return sc_job_from_flags(args, NULL, &options->job, err);
}

static void print_json(const sc_import_report *files, int count, const sc_profile *rows,
                       const char *output)
{
    json_t *list = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(
            list, json_pack("{so ss}", "file", sc_json_text(files[i].path), "kind", files[i].kind));
    sc_print_json(json_pack("{so so sI sI}", "profile", sc_json_text(output), "files", list,
                            "layers", (json_int_t)rows->n_layers, "transfers",
                            (json_int_t)rows->n_transfers));
}

static void print_text(const sc_import_report *files, int count, const sc_profile *rows,
                       const char *output)
{
    for (const sc_import_report *file = files; file < files + count; file++) {
        sc_print("%s: %s", file->path, file->kind);
        for (int i = 0; i < file->tests.count; i++)
            printf("%s %s", i ? "," : " of", file->tests.lines[i]);
        printf("\n");
    }
    if (rows->n_layers + rows->n_transfers == 0)
        sc_print("Added to %s.\n", output);
    else
        sc_print("Added %lld rows of layers and %lld of transfers to %s.\n",
                 (long long)rows->n_layers, (long long)rows->n_transfers, output);
}

/* All files are read before anything is saved, so a bad one changes nothing. */
static sc_status import(const sc_args *args, sc_import_options *options, sc_import_report *files,
                        sc_profile *rows, sc_error *err)
{
    const char *output = sc_args_text(args, "output"), *source = NULL;
    const int count = sc_args_n_operands(args);
    if (!output)
        return sc_fail(err, SC_ERR_INPUT, "import needs a profile to add to; give -o FILE.h5");
    SC_TRY(read_options(args, options, err));
    for (int i = 0; i < count; i++) {
        files[i].path = sc_args_operand(args, i);
        source = sc_save_more_private(source, files[i].path);
    }
    SC_TRY(sc_import_files(files, count, options, rows, err));
    for (const sc_import_report *file = files; file < files + count; file++)
        for (int i = 0; i < file->warnings.count; i++)
            sc_print_warning("%s: %s", file->path, file->warnings.lines[i]);
    SC_TRY(sc_profile_save_from(source, output, rows, 300, err));
    (sc_args_has(args, "json") ? print_json : print_text)(files, count, rows, output);
    return SC_OK;
}

static sc_status run(const sc_args *args, sc_error *err)
{
    char *command = sc_args_command_line(args);
    sc_import_options options = {
        .model = sc_args_text(args, "model"), .job.precision = SC_BF16, .command = command};
    sc_profile *rows = sc_profile_create();
    sc_import_report *files = sc_alloc(sc_args_n_operands(args), sizeof *files);
    const sc_status status = import(args, &options, files, rows, err);
    for (int i = 0; i < sc_args_n_operands(args); i++)
        sc_import_report_free(&files[i]);
    free(files);
    sc_profile_free(rows);
    free(options.flags.operations.values);
    free(command);
    return status;
}

const sc_command sc_command_import = {
    .name = "import",
    .summary =
        "Adds tables, PipeDream graphs, nccl-tests or OSU logs, or other profiles to a profile.",
    .operand = "FILE",
    .several = true,
    .example = "stagecut import layers.csv links.csv -o profiles/mine.h5",
    .groups = {&flags, &sc_job_flags},
    .run = run};
