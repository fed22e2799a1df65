#include "io/export/export.h"

#include "base/alloc.h"
#include "io/save.h"

sc_status sc_export_save_file(const char *folder, const char *name, const sc_text *text,
                              mode_t mode, sc_notes *notes, sc_error *err)
{
    char *path = sc_format("%s/%s", folder, name);
    const sc_file file = {path, text->data, .keeps_earlier = true, .executable = mode & 0100};
    const sc_status status = sc_save(&file, 1, notes, err);
    free(path);
    return status;
}

sc_status sc_export_save(sc_export *export, const char *folder, sc_error *err)
{
    char *launch = sc_format("%s/" SC_LAUNCH_NAME, folder);
    char *settings = sc_format("%s/%s", folder, export->settings_name ? export->settings_name : "");
    const sc_file files[] = {
        {launch, export->launch.data, .keeps_earlier = true, .executable = true},
        {settings, export->settings.data, .keeps_earlier = true}};
    const sc_status status = sc_save(files, export->settings_name ? 2 : 1, &export->notes, err);
    free(settings);
    free(launch);
    return status;
}
