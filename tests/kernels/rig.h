/* A work on the CPU backend, with its tensors as arrays of doubles. Any failure fails the test. */
#ifndef SC_TEST_RIG_H
#define SC_TEST_RIG_H
#include "kernels/program.h"

typedef struct {
    sc_engine engine;
    sc_work *work;
    sc_program *program;
} rig;

enum { VALUE, GRADIENT };

rig *rig_create(sc_work *work, bool keep_all); /* Takes the work. */
void rig_free(rig *r);

int64_t rig_count(const rig *r, int tensor);
double *rig_read(rig *r, int tensor, bool gradient); /* The caller frees it. */
void rig_write(rig *r, int tensor, bool gradient, const double *values);
void rig_fill(rig *r, int tensor, bool gradient, double value);
void rig_run(rig *r, sc_pass pass);

#endif
