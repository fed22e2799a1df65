/* One layout that stands for a layout's later variants and for both losses. For use inside
 * src/plan. */
#ifndef SC_RELAXED_H
#define SC_RELAXED_H
#include "plan/searcher.h"

/* From that variant on, none that keeps the rules is quicker or leaner in any respect than *layout
 * with the costs that this sets. False if one of its kinds can price none. */
bool sc_relaxed_costs(sc_searcher *searcher, sc_layout *layout, int variant, sc_relaxed *out);

#endif
