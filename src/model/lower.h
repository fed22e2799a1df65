/* From a model's cutpoints to op lists. */
#ifndef SC_LOWER_H
#define SC_LOWER_H
#include "model/model.h"
#include "model/work.h"

/* The work of model->layers[layer] on one device. The caller frees *out, which is NULL on failure.
 * SC_ERR_INPUT: the shard does not divide the layer, or a size is impossible; the message says
 * which. */
sc_status sc_lower(const sc_model *model, int layer, const sc_job *job, sc_shard shard,
                   sc_work **out, sc_error *err);

/* What a device holds of a microbatch between a layer's parts. */
double sc_lower_stream_sequences(const sc_job *job, sc_shard shard);

/* SC_ERR_INPUT: the model lacks what the job asks for, such as a module that LoRA targets. */
sc_status sc_model_check_job(const sc_model *model, const sc_job *job, sc_error *err);

/* Adds the model's notes, but not that a part is left out which the job has. */
void sc_model_add_notes(const sc_model *model, const sc_job *job, sc_notes *notes);

/* Of the whole, unsharded model, without padding. A tied matrix counts once. */
typedef struct {
    int64_t parameters;
    int64_t active_parameters;    /* those that one token meets */
    int64_t trainable_parameters; /* under LoRA the adapters', which the others leave out */
} sc_model_size;

sc_status sc_model_size_of(const sc_model *model, sc_model_size *out, sc_error *err);

/* The same with what the job adds: a vision tower, multi-token prediction or adapters. */
sc_status sc_model_size_in(const sc_model *model, const sc_job *trained, sc_model_size *out,
                           sc_error *err);

#endif
