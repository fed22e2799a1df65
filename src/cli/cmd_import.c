#include "cli/commands.h"
#include "cli/job_flags.h"
#include "cli/output.h"
#include "io/import.h"
#include "io/json.h"
#include "io/profile_file.h"

#include <stdlib.h>

static const sc_flag_group flags = {
    "Importing",
    (const sc_flag[]){{"output", "PROFILE", "the profile to add to, or to create", 'o'},
                      {"model", "NAME", "names a layer table (the file's name)", 0},
                      {0}}};

/* All files are read before anything is saved, so a bad one changes nothing. */
static sc_status import(const sc_args *args, sc_import_options *options, sc_profile *rows,
                        json_t *files, sc_error *err)
{
    const char *output = sc_args_text(args, "output");
    if (!output)
        return sc_fail(err, SC_ERR_INPUT, "import needs a profile to add to; give -o FILE.h5");
    SC_TRY(sc_job_from_flags(args, NULL, &options->job, err));
    for (int i = 0; i < sc_args_n_operands(args); i++) {
        const char *path = sc_args_operand(args, i), *kind;
        SC_TRY(sc_import_file(path, options, rows, &kind, err));
        json_array_append_new(files,
                              json_pack("{so ss}", "file", sc_json_text(path), "kind", kind));
    }
    SC_TRY(sc_profile_save(output, rows, 300, err));
    if (sc_args_has(args, "json"))
        sc_print_json(json_pack("{so sO sI sI}", "profile", sc_json_text(output), "files", files,
                                "layers", (json_int_t)rows->n_layers, "transfers",
                                (json_int_t)rows->n_transfers));
    else
        printf("Added %lld rows of layers and %lld of transfers to %s.\n",
               (long long)rows->n_layers, (long long)rows->n_transfers, output);
    return SC_OK;
}

static sc_status run(const sc_args *args, sc_error *err)
{
    char *command = sc_args_command_line(args);
    sc_import_options options = {
        .model = sc_args_text(args, "model"), .job.precision = SC_BF16, .command = command};
    sc_profile *rows = sc_profile_create();
    json_t *files = json_array();
    const sc_status status = import(args, &options, rows, files, err);
    json_decref(files);
    sc_profile_free(rows);
    free(command);
    return status;
}

const sc_command sc_command_import = {
    .name = "import",
    .summary = "Adds layer tables, link tables or other profiles to a profile.",
    .operand = "FILE",
    .several = true,
    .example = "stagecut import layers.csv links.csv -o profiles/mine.h5",
    .groups = {&flags, &sc_job_flags},
    .run = run};
