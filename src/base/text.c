#include "base/text.h"

#include "base/alloc.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

char *sc_format_list(const char *format, va_list arguments)
{
    char *text;
    return sc_or_abort(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

void sc_text_add(sc_text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *piece = sc_format_list(format, arguments);
    va_end(arguments);
    const size_t at = text->length;
    text->length += strlen(piece);
    if (text->length >= text->capacity) {
        text->capacity = 2 * text->length + 1;
        text->data = sc_or_abort(realloc(text->data, text->capacity));
    }
    memcpy(text->data + at, piece, text->length - at + 1);
    free(piece);
}

char *sc_text_take(sc_text *text)
{
    char *data = text->data ? text->data : sc_strdup("");
    *text = (sc_text){0};
    return data;
}

char *sc_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = sc_format_list(format, arguments);
    va_end(arguments);
    return text;
}

/* By ECMA-48, a sequence is ESC, then bytes from ' ' to '/', or to '?' after a '[', then one more.
 */
void sc_strip_colours(char *text)
{
    for (const char *from = text; *from;) {
        if (*from != '\033') {
            *text++ = *from++;
            continue;
        }
        const char highest = from[1] == '[' ? '?' : '/';
        from += from[1] == '[' ? 2 : 1;
        while (*from >= ' ' && *from <= highest)
            from++;
        from += *from != '\0';
    }
    *text = '\0';
}

void sc_notes_add(sc_notes *notes, const char *format, ...)
{
    if (!notes)
        return;
    va_list arguments;
    va_start(arguments, format);
    char *line = sc_format_list(format, arguments);
    va_end(arguments);
    for (int i = 0; i < notes->count; i++)
        if (strcmp(notes->lines[i], line) == 0) {
            free(line);
            return;
        }
    SC_APPEND(notes->lines, notes->count, line);
}

void sc_notes_add_all(sc_notes *notes, const sc_notes *more)
{
    for (int i = 0; i < more->count; i++)
        sc_notes_add(notes, "%s", more->lines[i]);
}

void sc_notes_free(sc_notes *notes)
{
    for (int i = 0; i < notes->count; i++)
        free(notes->lines[i]);
    free(notes->lines);
    *notes = (sc_notes){0};
}

int sc_name_index(const char *const *names, const char *name)
{
    for (int i = 0; names[i]; i++)
        if (strcmp(names[i], name) == 0)
            return i;
    return -1;
}

sc_status sc_name_parse(const char *const *names, const char *name, int *out, sc_error *err)
{
    const int index = sc_name_index(names, name);
    if (index >= 0) {
        *out = index;
        return SC_OK;
    }
    sc_text choices = {0};
    for (int i = 0; names[i]; i++)
        sc_text_add(&choices, "%s%s", i == 0 ? "" : names[i + 1] ? ", " : " or ", names[i]);
    sc_error_set(err, "'%.80s' is not known; use %s", name, choices.data);
    free(choices.data);
    return SC_ERR_INPUT;
}

void sc_text_add_argument(sc_text *command, const char *word)
{
    bool plain = word[0] != '\0';
    for (const char *at = word; *at; at++)
        plain &= isalnum((unsigned char)*at) || strchr("%+,-./:=@_", *at);
    sc_text_add(command, "%s", plain ? word : "'");
    for (const char *at = word; !plain && *at; at++)
        if (*at == '\'')
            sc_text_add(command, "'\\''");
        else if (iscntrl((unsigned char)*at)) /* Messages would blank it. */
            sc_text_add(command, "'$'\\x%02x''", *at);
        else
            sc_text_add(command, "%c", *at);
    sc_text_add(command, "%s", plain ? "" : "'");
}
