/* JSON as people and Python write it, read into structs through tables of fields. */
#ifndef SC_JSON_H
#define SC_JSON_H
#include "base/plausible.h"

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>

/* An object. NaN and Infinity become text, which no numeric field takes; comments and trailing
 * commas are dropped. The caller owns *out, which is NULL on failure. */
sc_status sc_json_parse(const char *text, json_t **out, sc_error *err);
sc_status sc_json_read(const char *path, json_t **out, sc_error *err); /* Errors name the path. */

/* The same for a format of our own, where a key that is there twice is refused, and one that is
 * null is removed. Other formats follow Python, which takes the last and tells null from absent. */
sc_status sc_json_parse_own(const char *text, json_t **out, sc_error *err);
sc_status sc_json_read_own(const char *path, json_t **out, sc_error *err);

/* Text that need not be UTF-8, as a path may not be. */
json_t *sc_json_text(const char *text);
json_t *sc_json_known(double value); /* null for 0, which stands for "not known" */

typedef enum {
    SC_FIELD_INT,     /* int, up to SC_MAX_DIMENSION */
    SC_FIELD_BOOL,    /* bool */
    SC_FIELD_NUMBER,  /* double, not negative */
    SC_FIELD_BYTES,   /* int64_t; also "80GiB" */
    SC_FIELD_RATE,    /* double; also "50GB/s" */
    SC_FIELD_SECONDS, /* double; also "5us" */
    SC_FIELD_CHOICE,  /* an enum, by `choices` in any letter case */
    SC_FIELD_TEXT,    /* const char *, borrowed from the JSON */
    SC_FIELD_OTHER,   /* known, and read by the caller */
} sc_field_type;

typedef struct {
    const char *key;
    sc_field_type type;
    size_t offset;
    const char *const *choices;
} sc_field;

/* Stores one value, which may be spelled 4096, 4096.0 or "4096". A null stores zero, as
 * Python takes None for false; leave it out beforehand where it means "not given". */
sc_status sc_json_store(const sc_field *field, const json_t *value, void *record, sc_error *err);

/* Stores those of `fields`, which ends with {0}, that the object has; a null counts as absent. With
 * `strict`, a key that is not among them is refused. */
sc_status sc_json_store_all(const sc_field *fields, json_t *object, bool strict, void *record,
                            sc_error *err);

typedef struct {
    const char *key;
    sc_quantity quantity;
} sc_json_quantity;

/* Refuses those of `keys`, which ends with {0}, whose number seems to be in another unit. */
sc_status sc_json_check_quantities(const sc_json_quantity *keys, const json_t *object,
                                   sc_error *err);

/* The reverse of storing: adds the record's fields to the object. */
void sc_json_add_all(const sc_field *fields, const void *record, json_t *object);

#endif
