/* Text files, read and written whole. Every text reader starts here. */
#ifndef SC_TEXT_FILE_H
#define SC_TEXT_FILE_H
#include "base/error.h"

#include <sys/types.h>

/* Gives UTF-8 with LF line ends and no byte-order mark, from UTF-8, UTF-16 or Windows-1252.
 * The caller frees *out, which is NULL on failure. SC_ERR_INPUT, naming the path: the file is
 * missing, unreadable, empty, too large or not text. */
sc_status sc_text_file_read(const char *path, char **out, sc_error *err);

/* Writes the file as a whole or not at all, and makes its folders. */
sc_status sc_text_file_write(const char *path, const char *text, mode_t mode, sc_error *err);

/* The same, but a file that does not start with `mark` may be someone's work, and is refused. */
sc_status sc_text_file_replace(const char *path, const char *text, const char *mark, sc_error *err);

#endif
