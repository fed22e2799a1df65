#include "cli/job_flags.h"

#include "base/limits.h"

const sc_flag_group sc_job_flags = {
    "The job",
    (const sc_flag[]){
        {"seq-len", "N", "tokens in a sequence (the model's longest, at most 2048)", 0},
        {"precision", "NAME", "fp32, fp16, bf16 or fp8 (bf16 on GPUs, fp32 on CPUs)", 0},
        {"optimizer", "NAME", "adamw, sgd or lamb (adamw)", 0},
        {"attention", "NAME", "flash or standard (flash)", 0},
        {"dropout", "P", "dropout probability (0, whatever the config.json says)", 0},
        {"for", "TARGET", "megatron, torchtitan, deepspeed, nanotron, pytorch, pipedream, ...", 0},
        {0}}};

sc_status sc_job_from_flags(const sc_args *args, const sc_model *model, sc_job *job, sc_error *err)
{
    int precision = (int)job->precision, optimizer = (int)job->optimizer;
    int attention = (int)job->attention, framework = (int)job->framework;
    SC_TRY(sc_args_int(args, "seq-len", 1, SC_MAX_DIMENSION, &job->seq_len, err));
    SC_TRY(sc_args_choice(args, "precision", sc_precision_names, &precision, err));
    SC_TRY(sc_args_choice(args, "optimizer", sc_optimizer_names, &optimizer, err));
    SC_TRY(sc_args_choice(args, "attention", sc_attention_names, &attention, err));
    SC_TRY(sc_args_choice(args, "for", sc_framework_names, &framework, err));
    SC_TRY(sc_args_real(args, "dropout", sc_parse_number, &job->dropout, err));
    job->precision = (sc_dtype)precision;
    job->optimizer = (sc_optimizer)optimizer;
    job->attention = (sc_attention)attention;
    job->framework = (sc_framework_id)framework;

    if (job->dropout >= 1)
        return sc_fail(err, SC_ERR_INPUT, "--dropout: %g drops everything; give less than 1",
                       job->dropout);
    if (!model)
        return SC_OK;
    if (job->seq_len == 0)
        job->seq_len = sc_model_default_seq_len(model);
    if (model->has_position_table && job->seq_len > model->max_seq_len)
        return sc_fail(err, SC_ERR_INPUT,
                       "%s has a table of %d positions, so it cannot take %d tokens; use "
                       "--seq-len %d or less, or enlarge the table in its config",
                       model->name, model->max_seq_len, job->seq_len, model->max_seq_len);
    return SC_OK;
}

char *sc_job_describe(const sc_job *job)
{
    sc_text text = {0};
    if (job->seq_len > 0) /* A layer table need not say. */
        sc_text_add(&text, "seq-len %d, ", job->seq_len);
    sc_text_add(&text, "%s, %s attention, %s", sc_precision_names[job->precision],
                sc_attention_names[job->attention], sc_optimizer_names[job->optimizer]);
    if (job->dropout > 0)
        sc_text_add(&text, ", dropout %g", job->dropout);
    if (job->framework != SC_FOR_ANY)
        sc_text_add(&text, ", for %s", sc_framework_names[job->framework]);
    return sc_text_take(&text);
}

char *sc_job_as_flags(const sc_job *job)
{
    sc_text text = {0};
    sc_text_add(&text, "--seq-len %d --precision %s", job->seq_len,
                sc_precision_names[job->precision]);
    if (job->attention != SC_FLASH)
        sc_text_add(&text, " --attention %s", sc_attention_names[job->attention]);
    if (job->optimizer != SC_ADAMW)
        sc_text_add(&text, " --optimizer %s", sc_optimizer_names[job->optimizer]);
    if (job->dropout > 0)
        sc_text_add(&text, " --dropout %g", job->dropout);
    if (job->framework != SC_FOR_ANY)
        sc_text_add(&text, " --for %s", sc_framework_names[job->framework]);
    return sc_text_take(&text);
}
