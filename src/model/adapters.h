/* Linear layers by the names that LoRA targets, and their adapters.
 *
 * Parts name their modules as Llama's classes do, and adapters.c has each family's own names. One
 * GEMM may stand for several modules side by side, such as q, k and v. */
#ifndef SC_ADAPTERS_H
#define SC_ADAPTERS_H
#include "model/builder.h"

typedef struct {
    const char *name;
    int64_t width; /* of its result; a module of width 0 is absent */
} sc_module;

#define SC_MODULES(...) ((const sc_module[]){__VA_ARGS__, {0}})

/* A linear layer, with its adapters if the job has them. */
sc_view sc_build_modules(sc_builder *b, sc_view x, const sc_module *modules, bool bias);
sc_view sc_build_module(sc_builder *b, sc_view x, const char *name, int64_t width, bool bias);

/* Ends a region that tp splits: projects y to the width of the part's input, as its result. */
void sc_build_project_out(sc_builder *b, sc_view y, const char *name, bool bias);

/* The same as sc_build_module, for a router or a gate, which fp8 recipes leave in 16 bits. */
sc_view sc_build_small_module(sc_builder *b, sc_view x, const char *name, int64_t width, bool bias);

/* Adds the adapters to the last op, a linear one, and gives the result. */
sc_view sc_build_adapt(sc_builder *b, const sc_module *modules);

/* Freezes all but the adapters, and drops the backward pass of ops that then need none. */
void sc_freeze(sc_work *work);

/* The job has adapters on all matrices of the model's routed experts. */
bool sc_model_adapts_experts(const sc_model *model, const sc_job *job);

/* SC_ERR_INPUT: the job targets a module that is not among those that lowering has `seen`. */
sc_status sc_adapters_check(const sc_model *model, const sc_job *job, const sc_notes *seen,
                            sc_error *err);

#endif
