#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Messages quote users' files, which must not break the line or steer the terminal. */
static void blank_control_characters(char *text)
{
    for (; *text; text++)
        if ((unsigned char)*text < ' ' || *text == 0x7f)
            *text = ' ';
}

void sc_error_set(sc_error *err, const char *format, ...)
{
    sc_error next; /* The arguments may point into the old message. */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(next.message, sizeof next.message, format, arguments);
    va_end(arguments);
    blank_control_characters(next.message);
    memcpy(err->message, next.message, strlen(next.message) + 1);
}

void sc_error_prefix(sc_error *err, const char *format, ...)
{
    char context[sizeof err->message / 2];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);
    sc_error_set(err, "%s: %s", context, err->message);
}
