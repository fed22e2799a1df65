#include "io/csv.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "base/numerals.h"
#include "base/text.h"
#include "base/units.h"

#include <ctype.h>
#include <string.h>

enum { MAX_CELLS = 1 << 22, MAX_HEADINGS = 4096, MAX_TITLE_LINES = 100 };

typedef struct {
    char **cells;
    int n_cells, line;
    int n_written; /* with the empty cells at its end */
} record;

/* What a heading was taken for. */
typedef struct {
    const sc_column *column; /* or NULL */
    const char *unit;
} meaning;

struct sc_csv {
    record header, *rows;
    const sc_column *columns; /* or NULL */
    meaning *meanings;        /* for each heading */
    int n_rows;
    int open_quote_line; /* or 0 */
    bool too_large, ends_in_line;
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
    r.n_written = r.n_cells;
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

static int find_key(const record *header, const char *key, const sc_column *columns)
{
    const char *unit;
    const int own = find_column(header, key, 0);
    for (int i = 0; own < 0 && columns && i < SC_MIN(header->n_cells, MAX_HEADINGS); i++)
        if (sc_column_has_name(columns, header->cells[i], &unit))
            return i;
    return own;
}

/* Gives the place of the key's column, or -1. */
static int find_header(cursor *c, const char *column, sc_csv *csv)
{
    for (; *c->at && c->line <= MAX_TITLE_LINES; c->line++) {
        for (const char *separator = ",;\t|"; *separator; separator++) {
            cursor after = *c;
            csv->header = read_record(&after, *separator);
            const int key =
                csv->header.n_cells > 2 ? find_key(&csv->header, column, csv->columns) : -1;
            if (key >= 0) {
                csv->separator = *separator;
                *c = after;
                return key;
            }
            free_record(&csv->header);
        }
        c->at += strcspn(c->at, "\n");
        c->at += *c->at == '\n';
    }
    return -1;
}

static meaning meaning_of(const char *heading, const sc_column *columns)
{
    for (meaning m = {.column = columns}; m.column && m.column->name; m.column++)
        if (sc_column_has_name(m.column, heading, &m.unit))
            return m;
    return (meaning){0};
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

/* A number, perhaps with a unit joined to it. Names such as "3.1-8b" say nothing of the decimal
 * mark, nor do columns that we ignore, which may hold a version. */
static bool is_quantity(const char *cell)
{
    const char *end = cell + strspn(cell, "0123456789.,' _");
    return isdigit((unsigned char)*cell) && (!*end || isalpha((unsigned char)*end));
}

static sc_csv *parse(const char *text, const char *column, const sc_column *columns)
{
    sc_csv csv = {.columns = columns};
    cursor c = {.at = text, .line = 1};
    const int key = find_header(&c, column, &csv);
    if (key < 0)
        return NULL;
    const record *header = &csv.header;
    csv.meanings = sc_alloc(header->n_cells, sizeof *csv.meanings);
    for (int i = 0; i < SC_MIN(header->n_cells, MAX_HEADINGS); i++)
        csv.meanings[i] = meaning_of(header->cells[i], columns);
    csv.numerals.usual = (char)(csv.separator == ',' ? '.' : csv.separator == ';' ? ',' : 0);
    while (*c.at && c.n_cells <= MAX_CELLS) {
        record r = read_record(&c, csv.separator);
        csv.open_quote_line = c.in_quote ? r.line : 0;
        if (is_rule(&r) || is_comment(r.cells[0]) ||
            find_column(&r, header->cells[key], key) == key) {
            free_record(&r); /* empty, a rule, a comment, or the header again */
            continue;
        }
        SC_APPEND(csv.rows, csv.n_rows, r);
        for (int i = 0; i < SC_MIN(r.n_cells, header->n_cells); i++)
            if ((!columns || csv.meanings[i].column) && is_quantity(r.cells[i]))
                sc_numerals_observe(&csv.numerals, sc_numeral_read(r.cells[i]));
    }
    csv.ends_in_line = c.at[-1] != '\n';
    csv.too_large = c.n_cells > MAX_CELLS;
    return sc_copy(&csv, 1, sizeof csv);
}

sc_csv *sc_csv_parse(const char *text, const char *column)
{
    return parse(text, column, NULL);
}

sc_csv *sc_csv_parse_columns(const char *text, const sc_column *columns)
{
    return parse(text, columns->name, columns);
}

void sc_csv_free(sc_csv *csv)
{
    if (!csv)
        return;
    for (int i = 0; i < csv->n_rows; i++)
        free_record(&csv->rows[i]);
    free_record(&csv->header);
    free(csv->meanings);
    free(csv->rows);
    free(csv);
}

static const char *cell_at(const sc_csv *csv, int row, int at)
{
    return at >= 0 && at < csv->rows[row].n_cells ? csv->rows[row].cells[at] : "";
}

static bool has_value(const char *cell)
{
    static const char *const blanks[] = {"", "NA", "N/A", "NaN", "None", "null", "<NA>"};
    for (int i = 0; i < SC_COUNT(blanks); i++)
        if (strcasecmp(cell, blanks[i]) == 0)
            return false;
    return true;
}

/* Where a column is, or -1. Its own name comes first. Tables that were joined may have it under
 * several, so given a row that is not -1, one that has a value there is preferred. */
static int locate(const sc_csv *csv, const char *column, int row)
{
    const int own = find_column(&csv->header, column, 0);
    int at = own;
    for (int i = 0; i < csv->header.n_cells; i++) {
        const sc_column *meant = csv->meanings[i].column;
        if (!meant || strcmp(meant->name, column) != 0)
            continue;
        /* Beside iter_s, a step_s may be a prediction. */
        const bool may_fill = row >= 0 && !(meant->unit && own >= 0);
        if (at < 0 ||
            (may_fill && !has_value(cell_at(csv, row, at)) && has_value(cell_at(csv, row, i))))
            at = i;
    }
    return at;
}

static sc_status check_unique(const sc_csv *csv, const char *column, sc_error *err)
{
    return find_column(&csv->header, column, find_column(&csv->header, column, 0) + 1) < 0
               ? SC_OK
               : sc_fail(err, SC_ERR_INPUT, "it has two columns '%s'; remove one", column);
}

/* A heading that we ignore must not leave the column that it was meant for at its default. */
static sc_status check_ignored(const sc_csv *csv, const char *heading, sc_error *err)
{
    for (const sc_column *column = csv->columns; column->name; column++)
        if (sc_column_resembles(column, heading) && locate(csv, column->name, -1) < 0)
            return sc_fail(err, SC_ERR_INPUT,
                           "its column '%.80s' is not known, and may mean %s; rename it", heading,
                           column->name);
    return SC_OK;
}

static sc_status check_agreement(const sc_csv *csv, int at, sc_error *err)
{
    const sc_column *column = csv->meanings[at].column;
    SC_TRY(check_unique(csv, csv->header.cells[at], err));
    if (find_column(&csv->header, column->name, 0) >= 0 &&
        (column->unit || column->is_free_text || names(csv->header.cells[at], column->name)))
        return SC_OK;
    for (int row = 0; row < csv->n_rows; row++) {
        const int used = locate(csv, column->name, row);
        const char *cell = cell_at(csv, row, at);
        if (has_value(cell) && strcasecmp(cell, cell_at(csv, row, used)) != 0)
            return sc_fail(err, SC_ERR_INPUT,
                           "its columns '%.80s' and '%.80s' mean the same, and differ on line %d; "
                           "rename one",
                           csv->header.cells[used], csv->header.cells[at], csv->rows[row].line);
    }
    return SC_OK;
}

static sc_status check_headings(const sc_csv *csv, sc_error *err)
{
    if (csv->header.n_cells > MAX_HEADINGS)
        return sc_fail(err, SC_ERR_INPUT, "it has over %d columns; remove some", MAX_HEADINGS);
    for (int i = 0; i < csv->header.n_cells; i++)
        SC_TRY(csv->meanings[i].column ? check_agreement(csv, i, err)
                                       : check_ignored(csv, csv->header.cells[i], err));
    return SC_OK;
}

/* The cells that a full disk or a broken copy has lost must not pass for blank ones. */
static bool is_cut_off(const sc_csv *csv)
{
    if (!csv->ends_in_line || csv->n_rows < 2)
        return false;
    const record *last = &csv->rows[csv->n_rows - 1];
    return last->n_written < csv->header.n_cells && last[-1].n_written >= csv->header.n_cells;
}

sc_status sc_csv_check(const sc_csv *csv, const char *const *columns, sc_error *err)
{
    if (csv->too_large)
        return sc_fail(err, SC_ERR_INPUT, "it has over %s cells; split it",
                       sc_label_int(MAX_CELLS).text);
    for (; *columns; columns++) {
        if (locate(csv, *columns, -1) < 0)
            return sc_fail(err, SC_ERR_INPUT, "it has no column '%s'; add it", *columns);
        SC_TRY(check_unique(csv, *columns, err));
    }
    if (csv->columns)
        SC_TRY(check_headings(csv, err));
    if (csv->open_quote_line)
        return sc_fail(err, SC_ERR_INPUT, "line %d opens a quote that never ends; close it",
                       csv->open_quote_line);
    if (csv->columns && is_cut_off(csv))
        return sc_fail(err, SC_ERR_INPUT,
                       "line %d is short and has no end, so the file may be cut off; copy it "
                       "again, or end the line",
                       csv->rows[csv->n_rows - 1].line);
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
    return cell_at(csv, row, locate(csv, column, row));
}

bool sc_csv_has(const sc_csv *csv, int row, const char *column)
{
    return has_value(sc_csv_cell(csv, row, column));
}

sc_status sc_csv_spell(const sc_csv *csv, int row, const char *column, bool whole, char *to,
                       size_t room, sc_error *err)
{
    const int at = locate(csv, column, row);
    const char *cell = cell_at(csv, row, at);
    SC_TRY(check_unique(csv, column, err)); /* An optional one has not been checked yet. */
    if (!cell[0])
        return sc_fail(err, SC_ERR_INPUT, "it is empty; fill it in");
    const char *unit = csv->meanings[at].unit ? csv->meanings[at].unit : "";
    if (strlen(cell) + strlen(unit) >= room)
        return sc_fail(err, SC_ERR_INPUT, "'%.20s...' is too long for a number; correct it", cell);
    memcpy(to, cell, strlen(cell) + 1);
    SC_TRY(sc_numerals_respell(&csv->numerals, whole && strlen(unit) < 2, to, err));
    if (!to[strspn(to, "+-.0123456789eE")])
        memcpy(to + strlen(to), unit, strlen(unit) + 1);
    return SC_OK;
}

sc_status sc_csv_place(const sc_csv *csv, int row, const char *column, sc_status status,
                       sc_error *err)
{
    if (status != SC_OK)
        sc_error_prefix(err, "line %d, column %s", sc_csv_line(csv, row), column);
    return status;
}
