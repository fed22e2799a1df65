#include "io/csv.h"

#include "base/alloc.h"
#include "base/limits.h"
#include "base/text.h"
#include "base/units.h"
#include "io/numerals.h"

#include <ctype.h>
#include <string.h>

enum { MAX_CELLS = 1 << 22, MAX_TITLE_LINES = 100 };

typedef struct {
    char **cells;
    int n_cells, line;
} record;

struct sc_csv {
    record header, *rows;
    int n_rows;
    int open_quote_line; /* or 0 */
    bool too_large;
    char separator;
    sc_numerals numerals;
};

typedef struct {
    const char *at;
    int line, n_cells;
    bool in_quote; /* at the end of the text */
} cursor;

static char *read_cell(cursor *c, char separator)
{
    const char *first = c->at + strspn(c->at, " "), *end = first;
    const bool opens = *first == '"';
    for (; *end && (c->in_quote || (*end != separator && *end != '\n')); end++) {
        c->in_quote ^= opens && *end == '"';
        c->line += *end == '\n';
    }
    c->at = end;
    c->n_cells++;
    char *cell = sc_alloc(end - first + 1, 1), *to = cell;
    for (const char *at = first + opens; at < end; at++) {
        const bool is_quote = opens && *at == '"', is_doubled = is_quote && at[1] == '"';
        if (is_quote ? is_doubled : to > cell || !isspace((unsigned char)*at))
            *to++ = *at;
        at += is_doubled;
    }
    while (to > cell && isspace((unsigned char)to[-1]))
        *--to = '\0';
    return cell;
}

static void free_record(record *r)
{
    for (int i = 0; i < r->n_cells; i++)
        free(r->cells[i]);
    free(r->cells);
}

/* Without the empty cells at its end. */
static record read_record(cursor *c, char separator)
{
    record r = {.line = c->line};
    do
        SC_APPEND(r.cells, r.n_cells, read_cell(c, separator));
    while (*c->at == separator && c->n_cells <= MAX_CELLS && c->at++);
    c->at += *c->at == '\n';
    c->line++;
    while (r.n_cells > 0 && !r.cells[r.n_cells - 1][0])
        free(r.cells[--r.n_cells]);
    return r;
}

static bool names(const char *heading, const char *column)
{
    heading += strspn(heading, "# ");
    for (column += strspn(column, "# "); *heading && *column; heading++, column++)
        if (tolower((unsigned char)*heading) != tolower((unsigned char)*column) &&
            !(*column == '_' && strchr(" -", *heading)))
            return false;
    return !*heading && !column[strspn(column, " ")];
}

static int find_column(const record *header, const char *column, int from)
{
    for (int i = from; i < header->n_cells; i++)
        if (names(header->cells[i], column))
            return i;
    return -1;
}

static bool find_header(cursor *c, const char *column, sc_csv *csv)
{
    for (; *c->at && c->line <= MAX_TITLE_LINES; c->line++) {
        for (const char *separator = ",;\t|"; *separator; separator++) {
            cursor after = *c;
            csv->header = read_record(&after, *separator);
            if (csv->header.n_cells > 2 && find_column(&csv->header, column, 0) >= 0) {
                csv->separator = *separator;
                *c = after;
                return true;
            }
            free_record(&csv->header);
        }
        c->at += strcspn(c->at, "\n");
        c->at += *c->at == '\n';
    }
    return false;
}

/* A spreadsheet's errors start with the same sign, and their rows must not vanish. */
static bool is_comment(const char *cell)
{
    static const char *const errors[] = {"#N/A",   "#REF!", "#VALUE!", "#DIV/0!",
                                         "#NAME?", "#NUM!", "#NULL!",  NULL};
    return cell[0] == '#' && sc_name_index(errors, cell) < 0;
}

/* Markdown's line under a header, its fence around a block, or nothing at all. */
static bool is_rule(const record *r)
{
    for (int i = 0; i < r->n_cells; i++)
        if (r->cells[i][strspn(r->cells[i], "-:`")])
            return false;
    return true;
}

sc_csv *sc_csv_parse(const char *text, const char *column)
{
    sc_csv csv = {0};
    cursor c = {.at = text, .line = 1};
    if (!find_header(&c, column, &csv))
        return NULL;
    const int key = find_column(&csv.header, column, 0);
    csv.numerals.usual = (char)(csv.separator == ',' ? '.' : csv.separator == ';' ? ',' : 0);
    while (*c.at && c.n_cells <= MAX_CELLS) {
        record r = read_record(&c, csv.separator);
        csv.open_quote_line = c.in_quote ? r.line : 0;
        if (is_rule(&r) || is_comment(r.cells[0]) || find_column(&r, column, key) == key) {
            free_record(&r); /* empty, a rule, a comment, or the header again */
            continue;
        }
        SC_APPEND(csv.rows, csv.n_rows, r);
        for (int i = 0; i < r.n_cells; i++)
            sc_numerals_observe(&csv.numerals, r.cells[i]);
    }
    csv.too_large = c.n_cells > MAX_CELLS;
    return sc_copy(&csv, 1, sizeof csv);
}

void sc_csv_free(sc_csv *csv)
{
    if (!csv)
        return;
    for (int i = 0; i < csv->n_rows; i++)
        free_record(&csv->rows[i]);
    free_record(&csv->header);
    free(csv->rows);
    free(csv);
}

static sc_status check_unique(const sc_csv *csv, const char *column, sc_error *err)
{
    return find_column(&csv->header, column, find_column(&csv->header, column, 0) + 1) < 0
               ? SC_OK
               : sc_fail(err, SC_ERR_INPUT, "it has two columns '%s'; remove one", column);
}

sc_status sc_csv_check(const sc_csv *csv, const char *const *columns, sc_error *err)
{
    if (csv->too_large)
        return sc_fail(err, SC_ERR_INPUT, "it has over %s cells; split it",
                       sc_label_int(MAX_CELLS).text);
    for (; *columns; columns++) {
        if (find_column(&csv->header, *columns, 0) < 0)
            return sc_fail(err, SC_ERR_INPUT, "it has no column '%s'; add it", *columns);
        SC_TRY(check_unique(csv, *columns, err));
    }
    if (csv->open_quote_line)
        return sc_fail(err, SC_ERR_INPUT, "line %d opens a quote that never ends; close it",
                       csv->open_quote_line);
    for (int i = 0; i < csv->n_rows; i++)
        if (csv->rows[i].n_cells > csv->header.n_cells)
            return sc_fail(err, SC_ERR_INPUT,
                           "line %d has more cells than the header; write numbers without commas",
                           csv->rows[i].line);
    return csv->n_rows > 0 ? SC_OK
                           : sc_fail(err, SC_ERR_INPUT, "it has a header but no rows; add them");
}

int sc_csv_n_rows(const sc_csv *csv)
{
    return csv->n_rows;
}

int sc_csv_line(const sc_csv *csv, int row)
{
    return csv->rows[row].line;
}

const char *sc_csv_cell(const sc_csv *csv, int row, const char *column)
{
    const int at = find_column(&csv->header, column, 0);
    return at >= 0 && at < csv->rows[row].n_cells ? csv->rows[row].cells[at] : "";
}

bool sc_csv_has(const sc_csv *csv, int row, const char *column)
{
    static const char *const blanks[] = {"", "NA", "N/A", "NaN", "None", "null"};
    const char *cell = sc_csv_cell(csv, row, column);
    for (int i = 0; i < SC_COUNT(blanks); i++)
        if (strcasecmp(cell, blanks[i]) == 0)
            return false;
    return true;
}

static sc_status spell_number(const sc_csv *csv, int row, const char *column, bool whole, char *to,
                              size_t room, sc_error *err)
{
    const char *cell = sc_csv_cell(csv, row, column);
    SC_TRY(check_unique(csv, column, err)); /* An optional one has not been checked yet. */
    if (!cell[0])
        return sc_fail(err, SC_ERR_INPUT, "it is empty; fill it in");
    if (strlen(cell) >= room)
        return sc_fail(err, SC_ERR_INPUT, "'%.20s...' is too long for a number; correct it", cell);
    memcpy(to, cell, strlen(cell) + 1);
    return sc_numerals_respell(&csv->numerals, whole, to, err);
}

sc_status sc_csv_place(const sc_csv *csv, int row, const char *column, sc_status status,
                       sc_error *err)
{
    if (status != SC_OK)
        sc_error_prefix(err, "line %d, column %s", sc_csv_line(csv, row), column);
    return status;
}

sc_status sc_csv_int(const sc_csv *csv, int row, const char *column, bool optional, int64_t min,
                     int64_t max, int64_t *out, sc_error *err)
{
    char text[64];
    if (optional && !sc_csv_has(csv, row, column))
        return SC_OK;
    const sc_status status = spell_number(csv, row, column, true, text, sizeof text, err);
    return sc_csv_place(csv, row, column,
                        status == SC_OK ? sc_parse_int(text, min, max, out, err) : status, err);
}

sc_status sc_csv_seconds(const sc_csv *csv, int row, const char *column, bool optional, double *out,
                         sc_error *err)
{
    char text[64];
    if (optional && !sc_csv_has(csv, row, column))
        return SC_OK;
    sc_status status = spell_number(csv, row, column, false, text, sizeof text, err);
    if (status == SC_OK)
        status = sc_parse_duration(text, out, err);
    if (status == SC_OK && *out > 1e6)
        status = sc_fail(err, SC_ERR_INPUT, "%g s is over 11 days; give seconds", *out);
    return sc_csv_place(csv, row, column, status, err);
}

sc_status sc_csv_number(const sc_csv *csv, int row, const char *column, double max, double *out,
                        sc_error *err)
{
    char text[64];
    sc_status status = spell_number(csv, row, column, false, text, sizeof text, err);
    if (status == SC_OK)
        status = sc_parse_number(text, out, err);
    if (status == SC_OK && *out > max)
        status = sc_fail(err, SC_ERR_INPUT, "%g is over %g; check its unit", *out, max);
    return sc_csv_place(csv, row, column, status, err);
}

sc_status sc_csv_quantity(const sc_csv *csv, int row, const char *column, bool optional,
                          sc_quantity quantity, double *out, sc_error *err)
{
    char text[64];
    if (optional && !sc_csv_has(csv, row, column))
        return SC_OK;
    sc_status status = spell_number(csv, row, column, false, text, sizeof text, err);
    if (status == SC_OK)
        status = sc_quantity_parse(quantity, text, out, err);
    if (status == SC_OK && *out > (double)SC_MAX_WORK_BYTES)
        status = sc_fail(err, SC_ERR_INPUT, "'%s' is too large; check its unit", text);
    return sc_csv_place(csv, row, column, status, err);
}

sc_status sc_csv_bytes(const sc_csv *csv, int row, const char *column, int64_t *out, sc_error *err)
{
    char text[64];
    sc_status status = spell_number(csv, row, column, true, text, sizeof text, err);
    if (status == SC_OK)
        status = sc_parse_bytes(text, out, err);
    if (status == SC_OK && *out > SC_MAX_WORK_BYTES)
        status = sc_fail(err, SC_ERR_INPUT, "it is over %s; give bytes",
                         sc_label_bytes(SC_MAX_WORK_BYTES).text);
    return sc_csv_place(csv, row, column, status, err);
}
