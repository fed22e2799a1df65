#include "io/json.h"

#include "base/alloc.h"
#include "base/limits.h"
#include "base/suggest.h"
#include "base/text.h"
#include "base/units.h"
#include "io/text_file.h"

#include <string.h>

static const char *string_end(const char *at)
{
    for (at++; *at && *at != '"'; at++)
        at += at[0] == '\\' && at[1];
    return at + (*at == '"');
}

static size_t comment_length(const char *at)
{
    if (at[0] == '/' && at[1] == '*') {
        const char *end = strstr(at + 2, "*/");
        return end ? (size_t)(end + 2 - at) : strlen(at);
    }
    /* Markdown's fences come along when a block is pasted. */
    return strncmp(at, "//", 2) == 0 || strncmp(at, "```", 3) == 0 ? strcspn(at, "\n") : 0;
}

static size_t non_finite_length(const char *at)
{
    static const char *const words[] = {"NaN", "Infinity", "-Infinity"};
    for (int i = 0; i < SC_COUNT(words); i++)
        if (strncmp(at, words[i], strlen(words[i])) == 0)
            return strlen(words[i]);
    return 0;
}

/* Keeps the line ends, so that errors give the right line. */
static char *make_strict(const char *from)
{
    char *strict = sc_alloc(2 * (int64_t)strlen(from) + 1, 1), *to = strict;
    ptrdiff_t comma_at = -1; /* if the last thing but blanks was a comma */
    while (*from) {
        if (comment_length(from)) {
            for (size_t left = comment_length(from); left > 0; left--)
                *to++ = *from++ == '\n' ? '\n' : ' ';
            continue;
        }
        if (comma_at >= 0 && (*from == '}' || *from == ']'))
            strict[comma_at] = ' ';
        if (!strchr(" \t\n", *from))
            comma_at = *from == ',' ? to - strict : -1;
        if (non_finite_length(from)) {
            to += sprintf(to, "\"%.*s\"", (int)non_finite_length(from), from);
            from += non_finite_length(from);
        } else {
            const char *end = *from == '"' ? string_end(from) : from + 1;
            to = mempcpy(to, from, (size_t)(end - from));
            from = end;
        }
    }
    return strict;
}

static sc_status parse(const char *text, size_t flags, json_t **out, sc_error *err)
{
    json_error_t problem;
    char *strict = make_strict(text);
    *out = json_loads(strict, flags, &problem);
    if (!*out && json_error_code(&problem) == json_error_numeric_overflow)
        *out = json_loads(strict, flags | JSON_DECODE_INT_AS_REAL, &problem);
    free(strict);
    if (!*out && json_error_code(&problem) == json_error_premature_end_of_input)
        return sc_fail(err, SC_ERR_INPUT, "the JSON is cut short at line %d; copy the file again",
                       problem.line);
    if (!*out)
        return sc_fail(err, SC_ERR_INPUT,
                       "not valid JSON at line %d: %s; mend it or give another file", problem.line,
                       problem.text);
    if (json_is_object(*out))
        return SC_OK;
    json_decref(*out);
    *out = NULL;
    return sc_fail(err, SC_ERR_INPUT, "the JSON is a list; it should be one {...} object");
}

sc_status sc_json_parse(const char *text, json_t **out, sc_error *err)
{
    return parse(text, 0, out, err);
}

/* Jansson limits the depth. NOLINTNEXTLINE(misc-no-recursion) */
static void remove_nulls(json_t *tree)
{
    const char *key;
    json_t *value;
    void *next;
    json_object_foreach_safe(tree, next, key, value)
    {
        remove_nulls(value);
        if (json_is_null(value))
            json_object_del(tree, key);
    }
    for (size_t i = 0; i < json_array_size(tree); i++)
        remove_nulls(json_array_get(tree, i));
}

sc_status sc_json_parse_own(const char *text, json_t **out, sc_error *err)
{
    SC_TRY(parse(text, JSON_REJECT_DUPLICATES, out, err));
    remove_nulls(*out);
    return SC_OK;
}

static sc_status read_file(const char *path, bool is_own, json_t **out, sc_error *err)
{
    char *text;
    *out = NULL;
    SC_TRY(sc_text_file_read(path, &text, err));
    const sc_status status = (is_own ? sc_json_parse_own : sc_json_parse)(text, out, err);
    free(text);
    if (status != SC_OK)
        sc_error_prefix(err, "%s", path);
    return status;
}

sc_status sc_json_read(const char *path, json_t **out, sc_error *err)
{
    return read_file(path, false, out, err);
}

sc_status sc_json_read_own(const char *path, json_t **out, sc_error *err)
{
    return read_file(path, true, out, err);
}

json_t *sc_json_text(const char *text)
{
    json_t *value = json_string(text);
    if (value)
        return value;
    char *ascii = sc_strdup(text);
    for (char *at = ascii; *at; at++)
        if (*at & 0x80)
            *at = '?';
    value = json_string(ascii);
    free(ascii);
    return value;
}

json_t *sc_json_known(double value)
{
    return value > 0 ? json_real(value) : json_null();
}

static sc_status store_text(const sc_field *field, const char *text, void *to, sc_error *err)
{
    static const char *const truths[] = {"false", "true",  "False", "True", "0",
                                         "1",     "FALSE", "TRUE",  NULL};
    int64_t whole = 0;
    switch (field->type) {
    case SC_FIELD_INT:
        SC_TRY(sc_parse_int(text, 0, SC_MAX_DIMENSION, &whole, err));
        *(int *)to = (int)whole;
        return SC_OK;
    case SC_FIELD_BOOL:
        *(bool *)to = sc_name_index(truths, text) % 2 == 1;
        return sc_name_index(truths, text) >= 0
                   ? SC_OK
                   : sc_fail(err, SC_ERR_INPUT,
                             "'%.40s' is neither true nor false; use one of those", text);
    case SC_FIELD_BYTES:
        return sc_parse_bytes(text, to, err);
    case SC_FIELD_RATE:
        return sc_parse_rate(text, to, err);
    case SC_FIELD_SECONDS:
        return sc_parse_duration(text, to, err);
    case SC_FIELD_CHOICE:
        for (int i = 0; field->choices[i]; i++)
            if (strcasecmp(field->choices[i], text) == 0)
                text = field->choices[i];
        return sc_name_parse(field->choices, text, to, err);
    default:
        return sc_parse_number(text, to, err);
    }
}

sc_status sc_json_store(const sc_field *field, const json_t *value, void *record, sc_error *err)
{
    void *to = (char *)record + field->offset;
    if (field->type == SC_FIELD_OTHER)
        return SC_OK;
    if (field->type == SC_FIELD_TEXT) {
        *(const char **)to = json_string_value(value);
        return json_is_string(value) || json_is_null(value)
                   ? SC_OK
                   : sc_fail(err, SC_ERR_INPUT, "\"%s\" should be text; put it in quotes",
                             field->key);
    }
    char *spelled = json_is_string(value)            ? sc_strdup(json_string_value(value))
                    : !json_is_null(value)           ? json_dumps(value, JSON_ENCODE_ANY)
                    : field->type == SC_FIELD_CHOICE ? sc_strdup(field->choices[0])
                                                     : sc_strdup("0");
    const sc_status status = store_text(field, spelled, to, err);
    free(spelled);
    if (status != SC_OK)
        sc_error_prefix(err, "\"%s\"", field->key);
    return status;
}

sc_status sc_json_store_all(const sc_field *fields, json_t *object, bool strict, void *record,
                            sc_error *err)
{
    if (!json_is_object(object))
        return sc_fail(err, SC_ERR_INPUT, "a {...} object is missing; see the format in docs/");
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        sc_suggestion nearest = {.typed = json_object_iter_key(at)};
        const sc_field *field = fields;
        for (; field->key && strcmp(field->key, nearest.typed) != 0; field++)
            sc_suggestion_offer(&nearest, field->key);
        if (json_is_null(json_object_iter_value(at)))
            continue;
        if (field->key)
            SC_TRY(sc_json_store(field, json_object_iter_value(at), record, err));
        else if (strict && nearest.best)
            return sc_fail(err, SC_ERR_INPUT, "unknown key \"%.60s\"; did you mean \"%s\"?",
                           nearest.typed, nearest.best);
        else if (strict)
            return sc_fail(err, SC_ERR_INPUT, "unknown key \"%.60s\"; remove it", nearest.typed);
    }
    return SC_OK;
}

sc_status sc_json_check_quantities(const sc_json_quantity *keys, const json_t *object,
                                   sc_error *err)
{
    for (; keys->key; keys++) {
        const json_t *value = json_object_get(object, keys->key);
        double parsed;
        const sc_status status =
            json_is_string(value)
                ? sc_quantity_parse(keys->quantity, json_string_value(value), &parsed, err)
                : sc_quantity_check(keys->quantity, json_number_value(value), err);
        if (status != SC_OK) {
            sc_error_prefix(err, "\"%s\"", keys->key);
            return status;
        }
    }
    return SC_OK;
}

static json_t *value_of(const sc_field *field, const void *at)
{
    switch (field->type) {
    case SC_FIELD_INT:
        return json_integer(*(const int *)at);
    case SC_FIELD_BOOL:
        return json_boolean(*(const bool *)at);
    case SC_FIELD_BYTES:
        return json_integer(*(const int64_t *)at);
    case SC_FIELD_CHOICE:
        return json_string(field->choices[*(const int *)at]);
    case SC_FIELD_TEXT:
        return *(const char *const *)at ? sc_json_text(*(const char *const *)at) : json_null();
    default:
        return json_real(*(const double *)at);
    }
}

void sc_json_add_all(const sc_field *fields, const void *record, json_t *object)
{
    for (const sc_field *field = fields; field->key; field++)
        if (field->type != SC_FIELD_OTHER)
            json_object_set_new(object, field->key,
                                value_of(field, (const char *)record + field->offset));
}
