#include "io/csv.h"

#include "base/alloc.h"
#include "base/limits.h"
#include "base/text.h"
#include "base/units.h"

#include <ctype.h>
#include <string.h>

typedef struct {
    char **cells;
    int n_cells, line;
} record;

struct sc_csv {
    record header, *rows;
    int n_rows;
    int open_quote_line; /* or 0 */
    char separator;
};

typedef struct {
    const char *at;
    int line;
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
    while (end > first && (isspace((unsigned char)end[-1]) || (opens && end[-1] == '"')))
        end--;
    while (first < end && (isspace((unsigned char)*first) || *first == '"'))
        first++;
    char *cell = sc_alloc(end - first + 1, 1);
    return memcpy(cell, first, (size_t)(end - first));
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
    while (*c->at == separator && c->at++);
    c->at += *c->at == '\n';
    c->line++;
    while (r.n_cells > 0 && !r.cells[r.n_cells - 1][0])
        free(r.cells[--r.n_cells]);
    return r;
}

static bool names(const char *heading, const char *column)
{
    for (heading += strspn(heading, "# "); *heading && *column; heading++, column++)
        if (tolower((unsigned char)*heading) != *column &&
            !(*column == '_' && strchr(" -", *heading)))
            return false;
    return *heading == *column;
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
    for (; *c->at && c->line <= 100; c->line++) {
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

sc_csv *sc_csv_parse(const char *text, const char *column)
{
    sc_csv csv = {0};
    cursor c = {.at = text, .line = 1};
    if (!find_header(&c, column, &csv))
        return NULL;
    while (*c.at) {
        record r = read_record(&c, csv.separator);
        csv.open_quote_line = c.in_quote ? r.line : 0;
        if (r.n_cells == 0 || is_comment(r.cells[0]) || find_column(&r, column, 0) >= 0)
            free_record(&r); /* empty, a comment, or the header again */
        else
            SC_APPEND(csv.rows, csv.n_rows, r);
    }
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

/* Whether it is digits in groups of three, such as 1,048,576, with the same mark between them. */
static bool is_grouped(const char *text)
{
    const size_t lead = strspn(text, "0123456789");
    if (lead < 1 || lead > 3 || text[0] == '0' || !text[lead] || !strchr(",. '_", text[lead]))
        return false;
    const char *at = text + lead;
    while (*at == text[lead] && strspn(at + 1, "0123456789") == 3)
        at += 4;
    return !*at && (text[lead] != '.' || strcmp(text + lead, ".000") != 0);
}

/* The cell with a decimal point, and a whole number without its grouping. */
static sc_status spell_number(const sc_csv *csv, int row, const char *column, bool whole, char *to,
                              size_t room, sc_error *err)
{
    const char *cell = sc_csv_cell(csv, row, column);
    SC_TRY(check_unique(csv, column, err)); /* An optional one has not been checked yet. */
    if (!cell[0])
        return sc_fail(err, SC_ERR_INPUT, "it is empty; fill it in");
    if (strlen(cell) >= room)
        return sc_fail(err, SC_ERR_INPUT, "'%.20s...' is too long for a number; correct it", cell);
    const bool one_point = strchr(cell, '.') && strchr(cell, '.') == strrchr(cell, '.');
    const bool grouped = whole && is_grouped(cell) && !(one_point && csv->separator == ',');
    for (; *cell; cell++)
        if (!grouped || isdigit((unsigned char)*cell))
            *to++ = (char)(*cell == ',' ? '.' : *cell);
    *to = '\0';
    return SC_OK;
}

static sc_status placed(const sc_csv *csv, int row, const char *column, sc_status status,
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
    if (optional && !sc_csv_cell(csv, row, column)[0])
        return SC_OK;
    const sc_status status = spell_number(csv, row, column, true, text, sizeof text, err);
    return placed(csv, row, column,
                  status == SC_OK ? sc_parse_int(text, min, max, out, err) : status, err);
}

sc_status sc_csv_seconds(const sc_csv *csv, int row, const char *column, bool optional, double *out,
                         sc_error *err)
{
    char text[64];
    if (optional && !sc_csv_cell(csv, row, column)[0])
        return SC_OK;
    sc_status status = spell_number(csv, row, column, false, text, sizeof text, err);
    if (status == SC_OK)
        status = sc_parse_duration(text, out, err);
    if (status == SC_OK && *out > 1e6)
        status = sc_fail(err, SC_ERR_INPUT, "%g s is over 11 days; give seconds", *out);
    return placed(csv, row, column, status, err);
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
    return placed(csv, row, column, status, err);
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
    return placed(csv, row, column, status, err);
}
