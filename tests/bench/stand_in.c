/* The stand-in's half of pytorch_blocks.py. It prints its BLAS. Then, for each line of input, it
 * runs a model's first block forward and backward, --for pytorch, and prints the CPU seconds of
 * each. usage: bench_stand_in MODEL SEQ_LEN MICROBATCH flash|standard */
#include "base/limits.h"
#include "base/units.h"
#include "framework/framework.h"
#include "io/model_file.h"
#include "kernels/program.h"
#include "model/lower.h"
#include "tests/cpu_time.h"

#include <stdio.h>

typedef struct {
    sc_engine engine;
    sc_model *model;
    sc_work *work;
    sc_program *program;
} block;

static sc_status set_up(char **argv, block *b, sc_error *err)
{
    int64_t seq_len, microbatch;
    int attention;
    SC_TRY(sc_model_load(argv[1], &b->model, err));
    SC_TRY(sc_parse_int(argv[2], 1, SC_MAX_DIMENSION, &seq_len, err));
    SC_TRY(sc_parse_int(argv[3], 1, SC_MAX_MICROBATCH, &microbatch, err));
    SC_TRY(sc_name_parse(sc_attention_names, argv[4], &attention, err));
    const sc_job job = {.seq_len = (int)seq_len,
                        .attention = (sc_attention)attention,
                        .framework = &sc_pytorch.traits};
    SC_TRY(sc_lower(b->model, b->model->n_layers > 1, &job, (sc_shard){(int)microbatch, 1, 1, 1},
                    &b->work, err));
    SC_TRY(sc_engine_open("cpu", &(sc_device_request){.threads = 1}, &b->engine, err));
    return sc_program_create(&b->engine, b->work, (sc_program_options){0}, &b->program, err);
}

static sc_status serve(const block *b, sc_error *err)
{
    printf("%s %s\n", b->engine.info.library, b->engine.info.kernel);
    for (char line[8]; fflush(stdout), fgets(line, sizeof line, stdin);) {
        const double start_s = cpu_time_s();
        SC_TRY(sc_program_launch(b->program, SC_FORWARD, err));
        const double turn_s = cpu_time_s();
        SC_TRY(sc_program_launch(b->program, SC_INPUT_GRAD, err));
        SC_TRY(sc_program_launch(b->program, SC_WEIGHT_GRAD, err));
        printf("%.6f %.6f\n", turn_s - start_s, cpu_time_s() - turn_s);
    }
    return SC_OK;
}

int main(int argc, char **argv)
{
    sc_error err = {"usage: bench_stand_in MODEL SEQ_LEN MICROBATCH flash|standard"};
    block b = {0};
    const bool served = argc == 5 && set_up(argv, &b, &err) == SC_OK && serve(&b, &err) == SC_OK;
    if (!served)
        fprintf(stderr, "%s\n", err.message);
    sc_program_free(b.program);
    sc_engine_close(&b.engine);
    sc_work_free(b.work);
    sc_model_free(b.model);
    return !served;
}
