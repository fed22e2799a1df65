/* A work as one line of text. It is a format: its hash is the work's key in every profile. */
#ifndef SC_WORK_TEXT_H
#define SC_WORK_TEXT_H
#include "model/work.h"

/* What ran, and nothing else, so that equal layers of any two models have one text. The caller
 * frees it. */
char *sc_work_text(const sc_work *work);

#endif
