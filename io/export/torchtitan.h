/* What torchtitan's writers share. The last two are for a model that one of its flavors fits. */
#ifndef SC_EXPORT_TORCHTITAN_H
#define SC_EXPORT_TORCHTITAN_H
#include "io/export/draft.h"

#define SC_TITAN_MODULE "stagecut_model"

bool sc_titan_in_package(const sc_draft *draft, const char *package);

/* Adds an import and the Python function set_numerics(model) to the settings. A router's scores
 * are objects from 0.4 on. */
void sc_titan_add_numerics(const sc_draft *draft, bool scores_are_objects);

/* TOML cannot change a flavor, so 0.2 gets a module to import. */
void sc_titan_write_numerics_0_2(const sc_draft *draft, const char *flavor);

#endif
