/* What each training framework can run, and how. docs/frameworks.md gives the sources. */
#ifndef SC_ABILITIES_H
#define SC_ABILITIES_H
#include "cost/layers.h"
#include "framework/layout.h"

#define SC_BIT(value) (1U << (value))

typedef struct {
    unsigned schedules, zero_stages, recompute_kinds; /* bits of what it offers */
    unsigned zero_on_request; /* stages that change its numerics: tried only if a flag asks */
    unsigned lacks_precisions, lacks_optimizers;
    bool tp, cp, ep;
    bool defaults_to_fp16; /* as it has no bf16 */
    sc_runtime runtime;
    /* Where it cuts by itself, or NULL if it takes any cut. The cut may leave a stage empty. */
    void (*own_cut)(const sc_costs *costs, int n_stages, int *cut);
} sc_framework_abilities;

const sc_framework_abilities *sc_framework_abilities_of(sc_framework_id framework);

/* The simplest that it has. */
sc_schedule_kind sc_framework_usual_schedule(sc_framework_id framework);

/* The most context parallelism that is worth trying unasked: a power of two. */
int sc_framework_largest_cp(const sc_job *job);

#endif
