/* The parts of Paddle's dialect. For use inside io/tune. */
#ifndef SC_TUNE_PADDLE_H
#define SC_TUNE_PADDLE_H
#include "io/tune/study.h"

sc_status sc_paddle_list(sc_study *study, sc_error *err);
json_t *sc_paddle_settings(const sc_study *study, const sc_tune_option *option);

#endif
