/* Parameters that are held alike. sim/parameters.c has a row for each class. */
#ifndef SC_PARAMETER_CLASS_H
#define SC_PARAMETER_CLASS_H
#include "model/lifetime.h"

typedef enum { SC_DENSE, SC_EXPERT, SC_N_PARAMETER_CLASSES } sc_parameter_class;

static inline sc_parameter_class sc_parameter_class_of(const sc_tensor *parameter)
{
    return parameter->expert ? SC_EXPERT : SC_DENSE;
}

/* Tied parameters are dense. They count only `with_tied`, since an earlier cutpoint owns them. */
static inline double sc_parameters_in(const sc_footprint *f, sc_parameter_class c, bool with_tied)
{
    const int64_t dense =
        f->parameters - f->expert_parameters - (with_tied ? 0 : f->tied_parameters);
    return (double)(c == SC_EXPERT ? f->expert_parameters : dense);
}

#endif
