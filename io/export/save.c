#include "io/export/export.h"

#include "base/alloc.h"
#include "io/save.h"

sc_status sc_export_save(const sc_export_file *files, int count, const char *folder,
                         const char *source, sc_notes *notes, sc_error *err)
{
    sc_file *saved = sc_alloc(count, sizeof *saved);
    for (int i = 0; i < count; i++)
        saved[i] = (sc_file){sc_format("%s/%s", folder, files[i].name), files[i].text, source,
                             .keeps_earlier = true, .executable = files[i].executable};
    const sc_status status = sc_save(saved, count, notes, err);
    for (int i = 0; i < count; i++)
        free((char *)saved[i].path);
    free(saved);
    return status;
}
