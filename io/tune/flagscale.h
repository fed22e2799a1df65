/* The parts of FlagScale's dialect. For use inside io/tune. */
#ifndef SC_TUNE_FLAGSCALE_H
#define SC_TUNE_FLAGSCALE_H
#include "io/tune/study.h"

#define SC_AUTO_TUNER "experiment.auto_tuner"

sc_status sc_flagscale_read_model(sc_study *study, sc_error *err);
sc_status sc_flagscale_list(sc_study *study, sc_error *err);
json_t *sc_flagscale_settings(const sc_study *study, const sc_tune_option *option);

#endif
