/* The models that torchtitan has built in. It takes a model by name, not by its sizes. */
#ifndef SC_TITAN_MODELS_H
#define SC_TITAN_MODELS_H
#include "model/model.h"

typedef struct {
    const char *package, *flavor;
    int layers, heads;
    int64_t parameters;
    int max_seq_len;
    int top_k, window; /* 0 without experts; without a sliding window */
} sc_titan_model;

/* NULL if none has the sizes of `model`, which may be NULL. */
const sc_titan_model *sc_titan_model_of(const sc_model *model);

/* The package of that family's flavors: Llama's, if it has none of its own. */
const char *sc_titan_package_of(const sc_model *model);

#endif
