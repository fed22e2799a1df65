#include "io/numerals.h"

#include <ctype.h>
#include <string.h>

#define DIGITS "0123456789"

typedef struct {
    char mark;       /* between groups, or 0 */
    const char *end; /* of the last group, or of the digits */
    bool in_doubt;   /* a lone point or comma, which may as well be a decimal one */
} grouping;

static char other_than(char mark)
{
    return mark == '.' ? ',' : '.';
}

/* Digits in groups of three, such as 1,048,576, with the same mark between them. */
static grouping grouping_of(const char *cell)
{
    const char *first = cell + strspn(cell, DIGITS), *at = first;
    if (first == cell || first > cell + 3 || cell[0] == '0' || !*first || !strchr(",. '_", *first))
        return (grouping){.end = first};
    while (*at == *first && strspn(at + 1, DIGITS) == 3)
        at += 4;
    if (at == first || *at == *first || tolower((unsigned char)*at) == 'e')
        return (grouping){.end = first};
    return (grouping){*first, at,
                      at == first + 4 && strchr(",.", *first) && *at != other_than(*first)};
}

/* The mark after the digits and their groups, or 0. */
static char decimal_mark(const char *cell, grouping g)
{
    return (char)(g.end > cell && (*g.end == '.' || *g.end == ',') ? *g.end : 0);
}

void sc_numerals_observe(sc_numerals *numerals, const char *cell)
{
    const grouping g = grouping_of(cell);
    const bool has_decimals = decimal_mark(cell, g);
    const char *end = has_decimals ? g.end + 1 + strspn(g.end + 1, DIGITS) : g.end;
    if (g.in_doubt || (*end && !isalpha((unsigned char)*end)))
        return;
    numerals->points += has_decimals ? *g.end == '.' : g.mark == ',';
    numerals->commas += has_decimals ? *g.end == ',' : g.mark == '.';
}

/* How much speaks for a mark being the decimal one. Cells count for more than the separator. */
enum { USUAL = 1, SEEN = 2 };

static int support(const sc_numerals *numerals, char mark)
{
    return SEEN * ((mark == '.' ? numerals->points : numerals->commas) > 0) +
           USUAL * (numerals->usual == mark);
}

static sc_status settle(const sc_numerals *numerals, bool whole, const char *cell, grouping *g,
                        sc_error *err)
{
    const int own = support(numerals, g->mark), other = support(numerals, other_than(g->mark));
    const bool is_plain_point = g->mark == '.' && !whole && own + other == 0;
    if ((own > other && other < SEEN) || is_plain_point) {
        g->mark = 0;
        return SC_OK;
    }
    const bool groups = (own == 0 && other >= (whole ? USUAL : SEEN)) ||
                        (whole && strncmp(g->end - 3, "000", 3) != 0);
    return groups ? SC_OK
                  : sc_fail(err, SC_ERR_INPUT,
                            "the mark in '%.40s' may be a decimal one or group thousands; write "
                            "the number without grouping, or with one more decimal",
                            cell);
}

/* Most cells decide, and then the separator. */
static bool is_outvoted(const sc_numerals *numerals, char mark)
{
    const int own = mark == '.' ? numerals->points : numerals->commas;
    const int other = numerals->points + numerals->commas - own;
    return other > own || (other == own && other > 0 && numerals->usual != mark);
}

sc_status sc_numerals_respell(const sc_numerals *numerals, bool whole, char *cell, sc_error *err)
{
    grouping g = grouping_of(cell);
    const char mark = decimal_mark(cell, g);
    if (mark && is_outvoted(numerals, mark))
        return sc_fail(err, SC_ERR_INPUT,
                       "'%.40s' has a decimal %s, and other cells have the other mark; correct it",
                       cell, mark == '.' ? "point" : "comma");
    if (g.in_doubt)
        SC_TRY(settle(numerals, whole && !*g.end, cell, &g, err));
    char *to = cell;
    for (const char *at = cell; *at; at++)
        if (at >= g.end || *at != g.mark)
            *to++ = (char)(*at == ',' ? '.' : *at);
    *to = '\0';
    return SC_OK;
}
