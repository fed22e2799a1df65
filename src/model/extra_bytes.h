/* What a framework's own module holds beyond the op list that stands for it, such as an input that
 * it gathers and keeps. It changes memory alone, so a profile's timings serve with or without it.
 */
#ifndef SC_EXTRA_BYTES_H
#define SC_EXTRA_BYTES_H
#include "model/job.h"
#include "model/model.h"

/* One part of a cutpoint, on one device. */
typedef struct sc_part_use {
    const sc_part *part;
    const char *family; /* the model's */
    const sc_job *job;
    sc_shard shard;
    double tokens;         /* microbatch x seq_len / cp */
    double stream_tokens;  /* those held between parts: 1/tp with sequence parallelism */
    double width;          /* of the part's input */
    double value_bytes;    /* of one activation */
    double adapter_inputs; /* the values that LoRA's adapters read, once for each adapter */
} sc_part_use;

/* What is added may be negative. */
typedef struct sc_extra_bytes {
    double saved;     /* from forward until backward; full recomputation drops it */
    double working;   /* added to the cutpoint's temporaries at their peak */
    double selective; /* added to what selective recomputation drops */
    /* The temporaries that the part has all at once, whatever the op list's are. */
    double least_working;
} sc_extra_bytes;

#endif
