/* A plan as the settings and the launch command of its framework. */
#ifndef SC_EXPORT_H
#define SC_EXPORT_H
#include "io/plan_file.h"

/* Any may be NULL. */
typedef struct {
    const char *framework_version;
    const char *layer_prefix, *head_module; /* paths of modules in a PyTorch model */
    bool inexact; /* also if the framework would train something else than was planned */
} sc_export_options;

typedef struct {
    const char *framework, *version; /* what it is written for */
    int gpus, nodes;
    const char *settings_name; /* NULL if the launch command holds all the settings */
    sc_text settings, launch;  /* the second is a bash script */
    const char *module_name;   /* NULL unless the settings import a Python module of ours */
    sc_text module;
    sc_notes notes;
} sc_export;

#define SC_LAUNCH_NAME "launch.sh"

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
