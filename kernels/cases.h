/* Small works of one op each, which together cover every kind of op and its variants. */
#ifndef SC_CASES_H
#define SC_CASES_H
#include "model/work.h"

int sc_case_count(void);
const char *sc_case_name(int index);

/* With `strided`, the inputs are columns of wider tensors. The caller frees the work. */
sc_work *sc_case_create(int index, sc_dtype precision, bool strided);

/* A strided case that runs the same kernels as that op of a job's work, and its index. The caller
 * frees the case. */
sc_work *sc_case_like(const sc_work *work, const sc_op *op, sc_dtype precision, int *index);

#endif
