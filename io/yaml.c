#include "io/yaml.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "base/text.h"
#include "io/text_file.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <yaml.h>

#define BARE '\1' /* starts a key or text that is to be written without quotes */

typedef struct {
    const char *text;
    yaml_parser_t parser;
    yaml_event_t event;
    json_t *anchors;
    int64_t values, bytes;
} reader;

static bool is_among(const char *text, const char *const *words)
{
    while (*words && strcasecmp(text, *words) != 0)
        words++;
    return *words;
}

/* Whether some loader takes it, without quotes, for anything but text. */
static bool may_have_type(const char *text)
{
    static const char *const words[] = {"~",  "=",   "<<",   "null",  "true",  "false", "yes", "no",
                                        "on", "off", ".inf", "-.inf", "+.inf", ".nan",  NULL};
    return is_among(text, words) || (strchr("0123456789+-.", text[0]) && /* a number or a date */
                                     !text[strspn(text, "0123456789+-._: oxabcdefABCDEFTtZ")]);
}

/* The event's scalar. The caller frees it. */
static char *verbatim(const yaml_event_t *event)
{
    const char *text = (const char *)event->data.scalar.value;
    return event->data.scalar.plain_implicit && may_have_type(text) ? sc_format("%c%s", BARE, text)
                                                                    : sc_strdup(text);
}

static json_t *typed(const char *text)
{
    if (is_among(text, (const char *[]){"", "~", "null", NULL}))
        return json_null();
    if (is_among(text, (const char *[]){"true", "yes", "on", NULL}))
        return json_true();
    if (is_among(text, (const char *[]){"false", "no", "off", NULL}))
        return json_false();
    char digits[64] = "", *end;
    if (strlen(text) >= sizeof digits || text[0] == '_' ||
        text[strspn(text, "0123456789+-._xabcdefABCDEF")])
        return sc_json_text(text);
    for (size_t i = 0, n = 0; text[i]; i++)
        if (text[i] != '_')
            digits[n++] = text[i];
    errno = 0;
    const long long whole = strtoll(digits, &end, 0); /* 010 is 8, as in YAML 1.1 */
    if (!*end && !errno)
        return json_integer(whole);
    const double real = strtod(digits, &end);
    return !*end && isfinite(real) ? json_real(real) : json_string(text);
}

json_t *sc_yaml_typed(json_t *value)
{
    const char *key, *text = json_string_value(value);
    if (!json_is_array(value) && !json_is_object(value))
        return text && text[0] == BARE ? typed(text + 1) : json_incref(value);
    json_t *copy = json_is_array(value) ? json_array() : json_object(), *item;
    for (size_t i = 0; i < json_array_size(value); i++)
        json_array_append_new(copy, sc_yaml_typed(json_array_get(value, i)));
    json_object_foreach(value, key, item)
    {
        json_object_set_new(copy, key + (key[0] == BARE), sc_yaml_typed(item));
    }
    return copy;
}

static sc_status refuse(const reader *r, const char *why, sc_error *err)
{
    return sc_fail(err, SC_ERR_INPUT, "line %zu: %s", r->event.start_mark.line + 1, why);
}

static sc_status advance(reader *r, sc_error *err)
{
    yaml_event_delete(&r->event);
    if (yaml_parser_parse(&r->parser, &r->event))
        return SC_OK;
    const char *line = r->text;
    for (size_t i = 0; i < r->parser.problem_mark.line && strchr(line, '\n'); i++)
        line = strchr(line, '\n') + 1;
    return sc_fail(err, SC_ERR_INPUT, "not valid YAML at line %zu: %s; %s",
                   r->parser.problem_mark.line + 1, r->parser.problem,
                   line[strspn(line, " ")] == '\t' ? "indent with spaces, not tabs"
                                                   : "mend it or give another file");
}

static sc_status count(reader *r, int depth, size_t bytes, sc_error *err)
{
    const size_t line = r->event.start_mark.line + 1;
    r->bytes += (int64_t)bytes;
    if (depth > SC_YAML_MAX_DEPTH)
        return sc_fail(err, SC_ERR_INPUT,
                       "line %zu nests deeper than the limit of %d levels; flatten it", line,
                       SC_YAML_MAX_DEPTH);
    if (++r->values > SC_YAML_MAX_VALUES || r->bytes > SC_YAML_MAX_BYTES)
        return sc_fail(
            err, SC_ERR_INPUT,
            "by line %zu it expands past the limit of %d values or %d MiB; use fewer aliases", line,
            SC_YAML_MAX_VALUES, SC_YAML_MAX_BYTES >> 20);
    return SC_OK;
}

static sc_status count_all(reader *r, json_t *value, int depth, sc_error *err)
{
    const char *key;
    json_t *item;
    SC_TRY(count(r, depth, json_string_length(value), err));
    for (size_t i = 0; i < json_array_size(value); i++)
        SC_TRY(count_all(r, json_array_get(value, i), depth + 1, err));
    json_object_foreach(value, key, item)
    {
        r->bytes += (int64_t)strlen(key);
        SC_TRY(count_all(r, item, depth + 1, err));
    }
    return SC_OK;
}

/* These go from their first event to their last. The caller owns *out, also on failure. */
static sc_status read_value(reader *r, int depth, json_t **out, sc_error *err);

static sc_status read_sequence(reader *r, int depth, json_t *array, sc_error *err)
{
    sc_status status;
    while ((status = advance(r, err)) == SC_OK && r->event.type != YAML_SEQUENCE_END_EVENT) {
        json_t *item = NULL;
        status = read_value(r, depth + 1, &item, err);
        json_array_append_new(array, item);
        SC_TRY(status);
    }
    return status;
}

static sc_status read_pair(reader *r, int depth, json_t *object, json_t *merged, sc_error *err)
{
    if (r->event.type != YAML_SCALAR_EVENT)
        return refuse(r, "a key is not plain text; write it as a word", err);
    char *key = verbatim(&r->event);
    json_t *value = NULL;
    r->bytes += (int64_t)strlen(key);
    sc_status status = json_object_get(object, key)
                           ? refuse(r, "this key is there twice; remove one", err)
                           : advance(r, err);
    if (status == SC_OK)
        status = read_value(r, depth + 1, &value, err);
    if (key[0] != BARE || strcmp(key + 1, "<<") != 0)
        json_object_set(object, key, value);
    else
        for (size_t i = 0; i < SC_MAX(json_array_size(value), 1); i++)
            json_object_update_missing(merged,
                                       json_is_array(value) ? json_array_get(value, i) : value);
    json_decref(value);
    free(key);
    return status;
}

static sc_status read_mapping(reader *r, int depth, json_t *object, sc_error *err)
{
    json_t *merged = json_object();
    sc_status status = advance(r, err);
    while (status == SC_OK && r->event.type != YAML_MAPPING_END_EVENT)
        if ((status = read_pair(r, depth, object, merged, err)) == SC_OK)
            status = advance(r, err);
    json_object_update_missing(object, merged);
    json_decref(merged);
    return status;
}

static sc_status read_alias(reader *r, int depth, json_t **out, sc_error *err)
{
    json_t *framework = json_object_get(r->anchors, (const char *)r->event.data.alias.anchor);
    if (!framework)
        return refuse(r, "this alias has no finished anchor above it; define that first", err);
    SC_TRY(count_all(r, framework, depth, err));
    *out = json_deep_copy(framework);
    return SC_OK;
}

static sc_status read_value(reader *r, int depth, json_t **out, sc_error *err)
{
    const yaml_event_t *e = &r->event;
    if (e->type == YAML_ALIAS_EVENT)
        return read_alias(r, depth, out, err);
    const bool scalar = e->type == YAML_SCALAR_EVENT, list = e->type == YAML_SEQUENCE_START_EVENT;
    const char *anchor = (const char *)(scalar ? e->data.scalar.anchor
                                        : list ? e->data.sequence_start.anchor
                                               : e->data.mapping_start.anchor);
    const char *tag = (const char *)(scalar ? e->data.scalar.tag
                                     : list ? e->data.sequence_start.tag
                                            : e->data.mapping_start.tag);
    SC_TRY(count(r, depth, scalar ? e->data.scalar.length : 0, err));
    if (tag &&
        !is_among(tag, (const char *[]){YAML_STR_TAG, YAML_INT_TAG, YAML_FLOAT_TAG, YAML_BOOL_TAG,
                                        YAML_NULL_TAG, YAML_SEQ_TAG, YAML_MAP_TAG, NULL}))
        return refuse(
            r, "this tag asks for an object to be built, which is never done; give plain data",
            err);

    char *name = anchor ? sc_strdup(anchor) : NULL;
    sc_status status = SC_OK;
    if (scalar) {
        char *text = verbatim(e);
        *out = tag && strcmp(tag, YAML_STR_TAG) != 0 ? typed(text) : sc_json_text(text);
        free(text);
    } else {
        *out = list ? json_array() : json_object();
        status = (list ? read_sequence : read_mapping)(r, depth, *out, err);
    }
    if (name)
        json_object_set(r->anchors, name, *out);
    free(name);
    return status;
}

static sc_status read_document(reader *r, json_t **out, sc_error *err)
{
    while (r->event.type != YAML_DOCUMENT_START_EVENT && r->event.type != YAML_STREAM_END_EVENT)
        SC_TRY(advance(r, err));
    if (r->event.type == YAML_DOCUMENT_START_EVENT)
        SC_TRY(advance(r, err));
    if (r->event.type != YAML_MAPPING_START_EVENT)
        return refuse(r, "it should be a mapping of 'key: value' lines; is it the right file?",
                      err);
    SC_TRY(read_value(r, 1, out, err));
    SC_TRY(advance(r, err));
    SC_TRY(advance(r, err));
    return r->event.type == YAML_STREAM_END_EVENT
               ? SC_OK
               : refuse(r, "a second document starts; keep one", err);
}

static sc_status parse_verbatim(const char *text, json_t **out, sc_error *err)
{
    reader r = {.text = text, .anchors = json_object()};
    *out = NULL;
    yaml_parser_initialize(&r.parser);
    yaml_parser_set_input_string(&r.parser, (const unsigned char *)text, strlen(text));
    const sc_status status = read_document(&r, out, err);
    yaml_event_delete(&r.event);
    yaml_parser_delete(&r.parser);
    json_decref(r.anchors);
    if (status != SC_OK) {
        json_decref(*out);
        *out = NULL;
    }
    return status;
}

sc_status sc_yaml_parse(const char *text, json_t **out, sc_error *err)
{
    json_t *document;
    const sc_status status = parse_verbatim(text, &document, err);
    *out = sc_yaml_typed(document);
    json_decref(document);
    return status;
}

sc_status sc_yaml_read_verbatim(const char *path, json_t **out, sc_error *err)
{
    char *text;
    *out = NULL;
    SC_TRY(sc_text_file_read(path, &text, err));
    const sc_status status = parse_verbatim(text, out, err);
    free(text);
    if (status != SC_OK)
        sc_error_prefix(err, "%s", path);
    return status;
}

static int add_scalar(yaml_document_t *document, const char *text, bool quoted)
{
    const bool bare = text[0] == BARE;
    return yaml_document_add_scalar(document, NULL, (yaml_char_t *)text + bare, -1,
                                    quoted && !bare ? YAML_DOUBLE_QUOTED_SCALAR_STYLE
                                                    : YAML_ANY_SCALAR_STYLE);
}

/* PyYAML takes 1e-05 for text, so a real always has its point. */
static int add_plain(yaml_document_t *document, const json_t *value)
{
    char *text = json_is_real(value) ? sc_format("%.15g", json_real_value(value))
                                     : json_dumps(value, JSON_ENCODE_ANY);
    const int digits = (int)strcspn(text, "e");
    const bool pointless = json_is_real(value) && !strchr(text, '.');
    char *spelled = sc_format("%.*s%s%s", digits, text, pointless ? ".0" : "", text + digits);
    const int node = add_scalar(document, spelled, false);
    free(spelled);
    free(text);
    return node;
}

static int add_node(yaml_document_t *document, json_t *value)
{
    const char *key;
    json_t *item;
    if (json_is_string(value))
        return add_scalar(document, json_string_value(value), true);
    if (!json_is_array(value) && !json_is_object(value))
        return add_plain(document, value);
    const int node = json_is_array(value)
                         ? yaml_document_add_sequence(document, NULL, YAML_ANY_SEQUENCE_STYLE)
                         : yaml_document_add_mapping(document, NULL, YAML_ANY_MAPPING_STYLE);
    for (size_t i = 0; i < json_array_size(value); i++)
        yaml_document_append_sequence_item(document, node,
                                           add_node(document, json_array_get(value, i)));
    json_object_foreach(value, key, item)
    {
        const int name = add_scalar(document, key, may_have_type(key));
        yaml_document_append_mapping_pair(document, node, name, add_node(document, item));
    }
    return node;
}

static int collect(void *text, unsigned char *bytes, size_t size)
{
    sc_text_add(text, "%.*s", (int)size, (const char *)bytes);
    return 1;
}

char *sc_yaml_text(json_t *document)
{
    yaml_document_t tree;
    yaml_emitter_t emitter;
    sc_text text = {0};
    yaml_document_initialize(&tree, NULL, NULL, NULL, 1, 1);
    add_node(&tree, document);
    yaml_emitter_initialize(&emitter);
    yaml_emitter_set_output(&emitter, collect, &text);
    yaml_emitter_set_unicode(&emitter, 1);
    yaml_emitter_set_width(&emitter, -1);
    yaml_emitter_dump(&emitter, &tree); /* Frees the tree. */
    yaml_emitter_close(&emitter);
    yaml_emitter_delete(&emitter);
    return sc_text_take(&text);
}
