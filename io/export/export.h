/* A plan as the settings and the launch command of its framework. */
#ifndef SC_EXPORT_H
#define SC_EXPORT_H
#include "io/export/result.h"
#include "io/plan_file.h"

/* The caller frees *out, on failure too. SC_ERR_INPUT: the plan has no framework, or the framework
 * cannot run it as it is. */
sc_status sc_export_plan(const sc_stored_plan *plan, const sc_export_options *options,
                         sc_export *out, sc_error *err);
void sc_export_free(sc_export *export);

typedef struct {
    const char *name, *text;
    bool executable;
} sc_export_file;

/* Saves all or none, no more open than `source`, and makes the folder if need be. Users edit these
 * files, so a different one that is in the way is kept under a name that a note gives. */
sc_status sc_export_save(const sc_export_file *files, int count, const char *folder,
                         const char *source, sc_notes *notes, sc_error *err);

#endif
