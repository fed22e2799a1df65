#include "cli/job_flags.h"

#define FLAG(member, flag, key, type, choices, absent, kind, value, help) {flag, value, help, 0},
const sc_flag_group sc_job_flags = {"The job", (const sc_flag[]){SC_SETTING_ROWS(FLAG){0}}};

sc_status sc_given_from_flags(const sc_args *args, sc_given *out, sc_error *err)
{
    *out = (sc_given){0};
    for (const sc_flag *flag = sc_job_flags.flags; flag->name; flag++) {
        const char *text = sc_args_text(args, flag->name);
        if (text && sc_given_set(out, flag->name, text, err) != SC_OK) {
            sc_error_prefix(err, "--%s", flag->name);
            return SC_ERR_INPUT;
        }
    }
    return SC_OK;
}

sc_status sc_job_from_flags(const sc_args *args, const sc_model *model, sc_job *job, sc_error *err)
{
    sc_given given;
    SC_TRY(sc_given_from_flags(args, &given, err));
    sc_given_apply(&given, job);
    return sc_job_fit_model(job, model, err);
}
