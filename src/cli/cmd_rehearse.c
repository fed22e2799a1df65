/* The flags of `rehearse`. It runs in the MPI executable: see mpi/rehearse.c beside this file. */
#include "cli/commands.h"

static const sc_flag_group flags = {
    "Rehearsing",
    (const sc_flag[]){
        {"pick", "N", "the plan's number in the table (1)", 0},
        {"steps", "N", "steps to time, after one that warms up (5)", 0},
        {"device", "auto|cpu|cuda", "or the path of a plug-in (auto)", 0},
        {"gpu-index", "N", "use this GPU, whatever the rank", 0},
        {"threads", "N", "for each CPU rank's matrix products (1)", 0},
        {"frequency-server", "URL", "fetch clocks there, set them, and report the joules", 0},
        {"timeout", "TIME", "give up on any one wait after this (5m)", 0},
        {0}}};

const sc_command sc_command_rehearse = {
    .name = "rehearse",
    .summary = "Executes a plan with stand-in layers, and compares it with the prediction.",
    .operand = "PLAN.json",
    .example = "mpirun -np 2 stagecut rehearse plan.json",
    .groups = {&flags}};
