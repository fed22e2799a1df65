#include "cli/runs_flags.h"

#include "io/hardware_file.h"

const sc_flag_group sc_runs_flags = {
    "The runs", (const sc_flag[]){
                    {"select", "COLUMN=VALUE,...", "only rows with these cells; != for without", 0},
                    {"hardware", "NAME|FILE", "in place of each row's gpu", 0},
                    {0}}};

sc_status sc_runs_open(const sc_args *args, sc_runs_table *out, sc_error *err)
{
    sc_hardware hardware;
    sc_runs_options options = {.select = sc_args_text(args, "select")};
    *out = (sc_runs_table){0};
    if (sc_args_has(args, "hardware")) {
        SC_TRY(sc_hardware_load(sc_args_text(args, "hardware"), &hardware, err));
        options.hardware = &hardware;
    }
    return sc_runs_read(sc_args_operand(args, 0), &options, out, err);
}
