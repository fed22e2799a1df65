/* From a study to its request, and on to priced candidates. */
#ifndef SC_TUNE_PRICE_H
#define SC_TUNE_PRICE_H
#include "io/source.h"
#include "io/tune/search.h"

/* What the user gave beside the tuner's file: NULL or 0 where nothing was. */
typedef struct {
    sc_source_names names; /* `name` is that of a profile */
    const char *calibration;
    sc_shape shape;
    int global_batch;
    bool dry_run;
} sc_tuning_given;

/* Settles the cluster and the job, lists the study's options and prices them. */
sc_status sc_tuning_price(const sc_tuning_given *given, sc_tuning *tuning, sc_error *err);

#endif
