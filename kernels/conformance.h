/* One suite for every backend: small works run on its device and on the CPU reference, from the
 * same numbers, and every tensor and gradient is compared. It needs libc alone. */
#ifndef SC_CONFORMANCE_H
#define SC_CONFORMANCE_H
#include "base/map.h"
#include "kernels/program.h"

/* The ways in which a case of kernels/cases.h is run. */
typedef enum {
    SC_FORM_PLAIN,
    SC_FORM_STRIDED, /* its inputs are columns of wider tensors */
    SC_FORM_TWICE,   /* two ops share the inputs, so that one adds to their gradients */
    SC_FORM_WIDE,    /* rows that take several warps; heads of a usual size */
    SC_FORM_HUGE,    /* rows that one block cannot hold */
    SC_FORM_TALL,    /* enough rows that sums over them take two stages */
    SC_FORM_ODD,     /* rows that are not aligned */
    SC_N_FORMS
} sc_form;

extern const char *const sc_form_names[];

/* NULL if the case has no such form. The caller frees the work. */
sc_work *sc_conformance_case(int index, sc_dtype precision, sc_form form);

typedef struct {
    double error;         /* the largest, as a share of what its precision allows */
    const char *fallback; /* as sc_program_fallback gives it */
} sc_agreement;

/* SC_ERR_RUN if the two differ, with a message that names the op, the tensor and the element. */
sc_status sc_conformance_compare(sc_engine *engine, const sc_work *work, sc_agreement *out,
                                 sc_error *err);

/* Checks the ops of one of a job's works, and no others: a fault in a kernel that the job never
 * runs must not cost it its results. `checked` starts as {0} and keeps later calls from repeating a
 * case; the caller frees it. Does nothing for a backend that does not ask for a self-check. */
sc_status sc_conformance_self_check(sc_engine *engine, const sc_work *work, sc_dtype precision,
                                    sc_map *checked, sc_error *err);

#endif
