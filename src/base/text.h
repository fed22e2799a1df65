/* Strings that grow, lists of them, and the names of enum values. */
#ifndef SC_TEXT_H
#define SC_TEXT_H
#include "base/error.h"

#include <stdarg.h>
#include <stddef.h>

/* Starts as {0}. */
typedef struct {
    char *data;
    size_t length, capacity;
} sc_text;

void sc_text_add(sc_text *text, const char *format, ...) SC_PRINTF(2, 3);

/* Adds a word of a shell command, quoted if it needs that. */
void sc_text_add_argument(sc_text *command, const char *word);

/* Gives the string, never NULL, to the caller and leaves `text` empty. */
char *sc_text_take(sc_text *text);

/* The caller frees the result. */
char *sc_format(const char *format, ...) SC_PRINTF(1, 2);
char *sc_format_list(const char *format, va_list arguments) SC_PRINTF(1, 0);

/* Removes a terminal's escape sequences, such as the colours in a saved log. */
void sc_strip_colours(char *text);

/* Warnings that library code collects for a command to print. Starts as {0}. */
typedef struct {
    char **lines;
    int count;
} sc_notes;

/* Drops a line that is there already. `notes` may be NULL. */
void sc_notes_add(sc_notes *notes, const char *format, ...) SC_PRINTF(2, 3);
void sc_notes_add_all(sc_notes *notes, const sc_notes *more);
void sc_notes_free(sc_notes *notes);

/* `names` is indexed by an enum and ends with NULL. Gives -1 if `name` is not in it. */
int sc_name_index(const char *const *names, const char *name);

/* The same, with an error that lists the choices. */
sc_status sc_name_parse(const char *const *names, const char *name, int *out, sc_error *err);

#endif
