/* What the parts of `stagecut tune` share. */
#ifndef SC_CLI_TUNING_H
#define SC_CLI_TUNING_H
#include "io/tune/search.h"

void sc_tuning_print_heading(const sc_tuning *tuning);
void sc_tuning_print_progress(const sc_tuning *tuning, const sc_trial *trial, const char *folder);
void sc_tuning_print_order(const sc_tuning *tuning, const sc_ints *order, bool json);
void sc_tuning_print_result(const sc_tuning *tuning, const char *ending, bool json);

/* SC_ERR_NO_FIT, with what ruled the candidates out. */
sc_status sc_tuning_explain_no_fit(const sc_tuning *tuning, sc_error *err);

#endif
