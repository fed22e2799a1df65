#include "base/numerals.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"

static bool is_mark(char c)
{
    return c && strchr(",.'_", c);
}

/* Copies `text` as strtod wants it, with `mark` taken for the decimal mark. False if another mark
 * is there that does not group thousands. */
static bool respell_with(char mark, const char *text, char plain[SC_NUMERAL_SIZE])
{
    const char *digits = text + (*text == '-' || *text == '+');
    const char *first = digits + strspn(digits, DIGITS), *end = first;
    const bool may_group = first > digits && first <= digits + 3 && *digits != '0' && *first &&
                           *first != mark && strchr(",. '_", *first);
    while (may_group && *end == *first && strspn(end + 1, DIGITS) == 3)
        end += 4;
    const char *rest = *end == mark ? end + 1 + strspn(end + 1, DIGITS) : end;
    if (strlen(text) >= SC_NUMERAL_SIZE || is_mark(*rest) ||
        (end > first && (*end == 'e' || *end == 'E'))) /* 1.234e5 has no thousands. */
        return false;
    for (const char *at = text; *at; at++)
        if (at < first || at >= end || *at != *first)
            *plain++ = (char)(at == end && *at == mark ? '.' : *at);
    *plain = '\0';
    return true;
}

static double read_with(char mark, const char *text)
{
    char plain[SC_NUMERAL_SIZE], *end;
    if (!respell_with(mark, text, plain))
        return NAN;
    const double value = strtod(plain, &end);
    return end > plain && !is_mark(*end) && isfinite(value) ? value : NAN;
}

sc_numeral sc_numeral_read(const char *text)
{
    return (sc_numeral){read_with('.', text), read_with(',', text)};
}

double sc_numeral_value(sc_numeral n, char mark)
{
    return isnan(n.with_point) || (mark == ',' && !isnan(n.with_comma)) ? n.with_comma
                                                                        : n.with_point;
}

void sc_numerals_observe(sc_numerals *numerals, sc_numeral n)
{
    numerals->points += isnan(n.with_comma) && !isnan(n.with_point);
    numerals->commas += isnan(n.with_point) && !isnan(n.with_comma);
}

char sc_numerals_mark(const sc_numerals *numerals)
{
    const int lead = numerals->points - numerals->commas;
    return (char)(lead > 0 ? '.' : lead < 0 ? ',' : numerals->usual);
}

/* The decimal mark under which to read a cell like 1,250, or 0 if that stays in doubt. Other cells
 * are better evidence than the separator. A count has no decimals, unless they are all zeros. */
static char settle(const sc_numerals *numerals, bool whole, const char *cell)
{
    const char *at = strpbrk(cell, ".,");
    const char own = *at, other = own == '.' ? ',' : '.';
    const bool own_seen = own == '.' ? numerals->points : numerals->commas;
    const bool other_seen = own == '.' ? numerals->commas : numerals->points;
    const bool is_count = whole && !at[4], is_usual = numerals->usual == own;
    if (!other_seen && (own_seen || is_usual || (own == '.' && !numerals->usual && !is_count)))
        return own;
    const bool is_foreign = !own_seen && !is_usual && (other_seen || (is_count && numerals->usual));
    return (char)(is_foreign || (is_count && strcmp(at + 1, "000") != 0) ? other : 0);
}

sc_status sc_numerals_respell(const sc_numerals *numerals, bool whole, char *cell, sc_error *err)
{
    const sc_numeral n = sc_numeral_read(cell);
    char mark = isnan(n.with_point) ? ',' : '.', plain[SC_NUMERAL_SIZE];
    if (isless(n.with_point, n.with_comma) || isgreater(n.with_point, n.with_comma))
        mark = settle(numerals, whole, cell);
    else if (!isnan(n.with_point) != !isnan(n.with_comma) && strchr(cell, mark) &&
             (mark == '.' ? numerals->commas : numerals->points) > 0 &&
             mark != sc_numerals_mark(numerals))
        return sc_fail(err, SC_ERR_INPUT,
                       "'%.40s' has a decimal %s, and other cells have the other mark; correct it",
                       cell, mark == '.' ? "point" : "comma");
    if (!mark)
        return sc_fail(err, SC_ERR_INPUT,
                       "the mark in '%.40s' may be a decimal one or group thousands; write the "
                       "number without grouping, or with one more decimal",
                       cell);
    if (respell_with(mark, cell, plain))
        memcpy(cell, plain, strlen(plain) + 1);
    return SC_OK;
}
