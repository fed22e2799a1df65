#include "io/text_file.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "base/limits.h"
#include "base/units.h"

#include <errno.h>
#include <iconv.h>
#include <stdio.h>
#include <string.h>
#include <uchardet/uchardet.h>

#define GUESS_BYTES ((size_t)1 << 16) /* Guessing is slow, and more text adds little. */

static sc_status read_bytes(const char *path, char **out, size_t *size, sc_error *err)
{
    FILE *file = fopen(path, "rb");
    if (!file)
        return sc_fail(err, SC_ERR_INPUT, "cannot read %s: %s; check the path", path,
                       strerror(errno));
    char *bytes = NULL;
    size_t room = 0;
    *size = 0;
    while (*size == room && room <= SC_MAX_TEXT_BYTES) { /* A pipe has no size to ask for. */
        char *larger = sc_alloc((int64_t)(room = 4 * room + 65536) + 1, 1);
        if (bytes)
            memcpy(larger, bytes, *size);
        free(bytes);
        bytes = larger;
        *size += fread(bytes + *size, 1, room - *size, file);
    }
    sc_status status = SC_OK;
    if (ferror(file))
        status =
            sc_fail(err, SC_ERR_INPUT, "cannot read %s: %s; give a file", path, strerror(errno));
    else if (*size > SC_MAX_TEXT_BYTES)
        status = sc_fail(err, SC_ERR_INPUT, "%s is over %s; is it the right file?", path,
                         sc_label_bytes(SC_MAX_TEXT_BYTES).text);
    fclose(file);
    *out = bytes;
    return status;
}

/* NULL if the bytes are not text in that encoding. */
static char *decode(char *bytes, size_t size, const char *encoding)
{
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return NULL;
    size_t room = 3 * size;
    char *text = sc_alloc((int64_t)room + 1, 1), *end = text;
    const bool whole = iconv(converter, &bytes, &size, &end, &room) != (size_t)-1;
    iconv_close(converter);
    if (whole && strlen(text) == (size_t)(end - text))
        return text;
    free(text);
    return NULL;
}

/* A word in Cyrillic, Greek or an Asian script is a run of bytes beyond ASCII. */
static bool has_foreign_word(const char *bytes, size_t size)
{
    int run = 0;
    for (size_t i = 0; i < size && run < 4; i++)
        run = bytes[i] & 0x80 ? run + 1 : 0;
    return run == 4;
}

static size_t count_digits_and_bars(const char *text)
{
    size_t count = 0;
    for (; *text; text++)
        count += (*text >= '0' && *text <= '9') || *text == '|';
    return count;
}

/* In Asian encodings a character's later bytes may be digits or bars, which part a table's cells.
 * A wrong guess could thus change a number, so one that swallows any of them gives NULL. */
static char *decode_by_guess(char *bytes, size_t size)
{
    uchardet_t detector = uchardet_new();
    uchardet_handle_data(detector, bytes, SC_MIN(size, GUESS_BYTES));
    uchardet_data_end(detector);
    const char *name = uchardet_get_charset(detector);
    char *text = name[0] ? decode(bytes, size, name) : NULL;
    uchardet_delete(detector);
    if (text && count_digits_and_bars(text) == count_digits_and_bars(bytes))
        return text;
    free(text);
    return NULL;
}

/* uchardet goes by the frequencies of letters, so it needs words. It takes a table whose only
 * non-ASCII character is the micro sign of a unit for IBM852, whether that is in UTF-8 or
 * Windows-1252, and it does not see UTF-16 without a byte-order mark. */
static char *decode_any(char *bytes, size_t size)
{
    if (size >= 2 && (memcmp(bytes, "\xff\xfe", 2) == 0 || (bytes[0] && !bytes[1])))
        return decode(bytes, size, "UTF-16LE");
    if (size >= 2 && (memcmp(bytes, "\xfe\xff", 2) == 0 || (!bytes[0] && bytes[1])))
        return decode(bytes, size, "UTF-16BE");
    char *text = decode(bytes, size, "UTF-8");
    if (!text && has_foreign_word(bytes, size))
        text = decode_by_guess(bytes, size);
    return text ? text : decode(bytes, size, "WINDOWS-1252");
}

static void tidy(char *text)
{
    for (const char *from = text; *from; from++) {
        if (from[0] == '\xef' && from[1] == '\xbb' && from[2] == '\xbf')
            from += 2; /* Files that were joined have a byte-order mark each. */
        else if (from[0] == '\xc2' && from[1] == '\xa0') /* a no-break space */
            *text++ = ' ', from++;
        else if (*from == '\r' && from[1] != '\n')
            *text++ = '\n';
        else if (*from != '\r' && *from != '\x1a')
            *text++ = *from;
    }
    *text = '\0';
}

sc_status sc_text_file_read(const char *path, char **out, sc_error *err)
{
    char *bytes = NULL;
    size_t size = 0;
    const sc_status status = read_bytes(path, &bytes, &size, err);
    char *text = status == SC_OK ? decode_any(bytes, size) : NULL;
    free(bytes);
    *out = NULL;
    if (status != SC_OK)
        return status;
    if (!text)
        return sc_fail(err, SC_ERR_INPUT,
                       "%s is not text in any known encoding, or has zero bytes in it; "
                       "unpack it, or save it as plain text or CSV in UTF-8",
                       path);
    tidy(text);
    if (!text[strspn(text, " \t\n")]) {
        free(text);
        return sc_fail(err, SC_ERR_INPUT, "%s is empty; copy or write it again", path);
    }
    *out = text;
    return SC_OK;
}
