/* What the frameworks' records share. For use inside src/framework. */
#ifndef SC_RECORD_H
#define SC_RECORD_H
#include "framework/rules.h"

#define SC_ALL_OR_NONE (SC_BIT(SC_RECOMPUTE_NONE) | SC_BIT(SC_RECOMPUTE_FULL))
#define SC_TORCH_SCHEDULES (SC_BIT(SC_1F1B) | SC_BIT(SC_GPIPE) | SC_BIT(SC_INTERLEAVED))

/* Defines the function of a rule: a condition on the facts f, the layout l and its mesh m. */
#define SC_CONDITION(name, condition)                                                              \
    static bool name(const sc_rule_facts *f, const sc_layout *l)                                   \
    {                                                                                              \
        const sc_mesh m = l->mesh;                                                                 \
        (void)f, (void)m;                                                                          \
        return (condition);                                                                        \
    }

/* Rules that several frameworks have. */
extern const sc_rule sc_rule_kv_heads, sc_rule_window_ring, sc_rule_filled;

/* Equal counts of cutpoints, with the remainder in the first stages: DeepSpeed's "uniform". */
void sc_cut_uniformly(const sc_model *model, int n_cutpoints, int n_stages, int *cut);

#endif
