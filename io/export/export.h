/* A plan as the settings and the launch command of its target framework. */
#ifndef SC_EXPORT_H
#define SC_EXPORT_H
#include "io/plan_file.h"

#include <sys/types.h>

/* Any may be NULL. */
typedef struct {
    const char *framework_version;
    const char *layer_prefix, *head_module; /* paths of modules in a PyTorch model */
} sc_export_options;

typedef struct {
    const char *framework, *version; /* what it is written for */
    int gpus, nodes;
    const char *settings_name; /* NULL if the launch command holds all the settings */
    sc_text settings, launch;  /* the second is a bash script */
    sc_notes notes;
} sc_export;

#define SC_LAUNCH_NAME "launch.sh"

/* The caller frees *out, on failure too. SC_ERR_INPUT: the plan has no target, or the target cannot
 * run it. */
sc_status sc_export_plan(const sc_stored_plan *plan, const sc_export_options *options,
                         sc_export *out, sc_error *err);
void sc_export_free(sc_export *export);

/* Makes the folder if need be. A different file that is in the way is kept under a name that a note
 * gives. */
sc_status sc_export_save(sc_export *export, const char *folder, sc_error *err);
sc_status sc_export_save_file(const char *folder, const char *name, const sc_text *text,
                              mode_t mode, sc_notes *notes, sc_error *err); /* Likewise, for one. */

#endif
