/* The names that people give a table's columns. Letter case, blanks and marks do not count, so
 * "Global Batch" is global_batch and "forward (ms)" is forward_ms. */
#ifndef SC_COLUMNS_H
#define SC_COLUMNS_H
#include <stdbool.h>

/* Lists are names with blanks between them, or NULL. A table of columns ends with {0}. */
typedef struct {
    const char *name, *others;
    const char *unit;    /* of a bare number under those names: "s", "B" or "GiB"; else NULL */
    const char *stems;   /* names that a unit follows, as in forward_ms */
    const char *unclear; /* names that may or may not mean this column */
    bool is_free_text;   /* cells that differ may say the same */
} sc_column;

/* Whether a heading is one of its names. If so, *unit is that of the bare numbers under it. */
bool sc_column_has_name(const sc_column *column, const char *heading, const char **unit);

/* Whether a heading that is none of its names may still be meant for it, as a typo is. */
bool sc_column_resembles(const sc_column *column, const char *heading);

/* For names in cells too: whether `text` is in the list, but for letter case, blanks and marks. */
bool sc_names_have(const char *list, const char *text);

/* Only its letters and digits, in lower case. Long text is cut. */
typedef struct {
    char text[128];
} sc_plain_name;
sc_plain_name sc_plain_name_of(const char *text);

/* Whether one letter is missing, added or wrong, or two are swapped. */
bool sc_is_one_slip_from(const char *typed, const char *name);

#endif
