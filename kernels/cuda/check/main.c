/* usage: stagecut-gpu-check PART [DEVICE [CASE...]]
 * DEVICE is cuda or a plug-in's path. The CASEs are starts of names in kernels/cases.c. */
#include "kernels/cuda/check/check.h"

#include "base/arith.h"
#include "base/text.h"
#include "base/units.h"
#include "kernels/sample.h"

const sc_framework_traits sc_check_unfused = {.name = "unfused",
                                              .unfused = true,
                                              .vocab_multiple = 1,
                                              .no_master_weights = true,
                                              .bf16_gradient_bytes = 2,
                                              .fp16_gradient_bytes = 2};

/* Prints seconds. scripts/gpu/block.py times the same block in PyTorch. */
static sc_status time_block(sc_engine *engine, sc_error *err)
{
    const sc_job job = {.seq_len = 4096,
                        .precision = engine->info.default_precision,
                        .framework = &sc_check_unfused};
    const sc_sampling sampling = sc_sampling_default();
    sc_work *work;
    sc_sample sample;
    SC_TRY(sc_check_lower(SC_CHECK_LLAMA, SC_CHECK_BLOCK, &job, 1, &work, err));
    const sc_status status = sc_sample_work(engine, work, &sampling, &sample, err);
    sc_work_free(work);
    SC_TRY(status);
    if (sample.out_of_memory)
        return sc_fail(err, SC_ERR_RUN, "the block does not fit in this GPU's free memory");
    double total_s = 0;
    for (sc_pass pass = SC_FORWARD; pass <= SC_WEIGHT_GRAD; pass++) {
        fprintf(stderr, "  %-12s %s\n", sc_pass_names[pass],
                sc_label_seconds(sample.passes[pass].median_s).text);
        total_s += sample.passes[pass].median_s;
    }
    if (sample.fallback[0])
        fprintf(stderr, "  with %s\n", sample.fallback);
    printf("pass\t%.6f\n", total_s);
    return SC_OK;
}

static sc_status run_part(sc_check *check, const char *part, sc_error *err)
{
    const sc_device_info *info = &check->engine.info;
    if (strcmp(part, "kernels") == 0)
        return sc_check_bandwidth(check, err);
    if (strcmp(part, "products") == 0)
        return sc_check_gemms(check, err);
    if (strcmp(part, "fp8-speed") == 0)
        return sc_check_fp8_gemms(check, err);
    if (strcmp(part, "block") == 0)
        return time_block(&check->engine, err);
    if (strcmp(part, "gpu") != 0)
        return sc_fail(err, SC_ERR_INPUT, "there is no part '%.40s'; run scripts/gpu-check", part);
    fprintf(stderr, "  %s\n", info->libraries);
    printf("%s\t%s, %s\n", info->synthetic ? "mock" : "pass", info->name, info->kernel);
    return SC_OK;
}

static sc_status run(const char *part, const char *device, char *const *cases, sc_error *err)
{
    const int precision = sc_name_index(sc_precision_names, part);
    if (precision >= 0)
        return sc_check_conformance(device, (sc_dtype)precision, cases, err);
    sc_check check = {0};
    sc_status status = sc_check_open(&check, device, err);
    if (status == SC_OK)
        status = run_part(&check, part, err);
    return sc_check_close(&check, status, err);
}

int main(int argc, char **argv)
{
    sc_error err;
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (run(argc > 1 ? argv[1] : "", argc > 2 ? argv[2] : "cuda", argv + SC_MIN(argc, 3), &err) ==
        SC_OK)
        return 0;
    printf("FAIL\t%s\n", err.message);
    return 1;
}
