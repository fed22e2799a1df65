#include "io/text_file.h"

#include "io/save.h"

sc_status sc_text_file_write(const char *path, const char *text, mode_t mode, sc_error *err)
{
    return sc_save(&(sc_file){path, text, .executable = mode & 0100}, 1, NULL, err);
}

sc_status sc_text_file_replace(const char *path, const char *text, const char *mark, sc_error *err)
{
    return sc_save(&(sc_file){path, text, .mark = mark}, 1, NULL, err);
}
