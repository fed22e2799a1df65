#include "tune/reading.h"

#include "base/alloc.h"
#include "base/arith.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#define DIGITS "0123456789"
#define BLANKS " \t"

static bool is_digit(char c)
{
    return isdigit((unsigned char)c);
}

static bool is_letter(char c)
{
    return isalpha((unsigned char)c);
}

/* All of `text`, whose other marks must group three digits each. NAN if they do not. */
static double read_with(char decimal_mark, const char *text)
{
    char plain[64] = "", *end;
    bool in_fraction = false;
    for (size_t i = 0, n = 0; text[i]; i++) {
        const bool is_mark = strchr(".,'_", text[i]);
        if (is_mark && text[i] != decimal_mark) {
            const size_t first = strspn(text, DIGITS);
            if (in_fraction || first < 1 || first > 3 || text[0] == '0' ||
                strspn(text + i + 1, DIGITS) != 3)
                return NAN;
            continue;
        }
        plain[n++] = (char)(is_mark ? '.' : text[i]);
        in_fraction |= is_mark;
    }
    const double value = strtod(plain, &end);
    return *end || end == plain || !isfinite(value) ? NAN : value;
}

/* Whether *at can be within a number: a digit, a mark before one, or part of an exponent. */
static bool is_in_number(const char *line, const char *at)
{
    if (!*at || is_digit(*at))
        return *at;
    if (strchr("+-", *at))
        return at - line >= 2 && is_digit(at[-2]) && strchr("eE", at[-1]) && is_digit(at[1]);
    if (strchr("eE", *at))
        return at > line && is_digit(at[-1]) && is_digit(at[1 + (at[1] == '+' || at[1] == '-')]);
    return strchr(".,'_", *at) && is_digit(at[1]);
}

/* The number that starts at `at` and ends by `end`; of a list such as 7,8,9, the first. */
static sc_reading number_at(const char *line, const char *at, const char *end)
{
    char text[64] = "";
    size_t n = 0;
    if (*at == ',') /* It parts a list. */
        return (sc_reading){0};
    at += at < end && (*at == '-' || *at == '+');
    while (at + n < end && n + 1 < sizeof text && is_in_number(line, at + n))
        n++;
    memcpy(text, at, n);
    sc_numeral value = {read_with('.', text), read_with(',', text)};
    if (isnan(sc_numeral_value(value, false))) {
        text[n = strcspn(text, ",")] = '\0';
        value.with_point = read_with('.', text);
    }
    /* After a word, as in step-5, that is a hyphen. */
    if (at > line && at[-1] == '-' && (at - 1 == line || !isalnum((unsigned char)at[-2])))
        value = (sc_numeral){-value.with_point, -value.with_comma};
    return (sc_reading){!isnan(sc_numeral_value(value, false)), .value = value, .rest = at + n};
}

/* The number that ends at `end`, or at blanks before it; of a list, the last. */
static sc_reading number_before(const char *line, const char *end, const char **start)
{
    while (end > line && strchr(BLANKS, end[-1]))
        end--;
    const char *at = end;
    while (at > line && is_in_number(line, at - 1))
        at--;
    for (; at < end; at++) {
        const sc_reading reading = number_at(line, at, end);
        /* The end of a time of day, a fraction or a name, as in 12:00:01, 3/50 or gpu0, is none. */
        const bool is_tail =
            at > line &&
            (is_letter(at[-1]) || (at - 1 > line && is_digit(at[-2]) && strchr(":/", at[-1])));
        *start = at;
        if (reading.found && reading.rest == end)
            return is_tail ? (sc_reading){0} : reading;
        if (reading.found)
            at = reading.rest;
    }
    return (sc_reading){0};
}

/* Walks from a number, left or right, for as long as words and numbers take turns. True if that
 * ends at a number. Punctuation ends it, though a colon may follow a word. */
static bool turns_end_at_number(const char *line, const char *at, int step)
{
    bool at_number = true;
    for (;; at_number = !at_number) {
        const char *gap = at;
        while (at >= line && *at && strchr(BLANKS ":=", *at))
            at += step;
        if (at == gap || at < line)
            return at_number;
        const char *from = at;
        while (at >= line && *at && !strchr(BLANKS ":=,;|[]()", *at))
            at += step;
        const char first = *(step > 0 || at == from ? from : at + 1);
        if (at == from || !(at_number ? is_letter(first) : is_digit(first)))
            return at_number;
    }
}

static bool has_slash(const char *at, const char *end)
{
    return memchr(at, '/', (size_t)(end - at));
}

/* ms/step, ips, TFLOPS or ms, which may follow their number as well as lead it. */
static bool may_be_unit(const char *at, const char *end)
{
    return has_slash(at, end) || (end - at >= 2 && (strncasecmp(end - 2, "ps", 2) == 0 ||
                                                    strncasecmp(end - 2, "ms", 2) == 0));
}

static bool is_no_value(const char *at)
{
    static const char *const words[] = {"nan", "inf", "None", "N/A"};
    for (int i = 0; i < SC_COUNT(words); i++)
        if (strncasecmp(at, words[i], strlen(words[i])) == 0 && !is_letter(at[strlen(words[i])]))
            return true;
    return false;
}

/* A line lists either "name value" or "value unit" pairs. In
 *
 *     step 3 tok/s 900 loss 2.1          100 ms/step 900 tok/s
 *
 * the first starts with a word and ends with a number, and the second does the opposite. A line
 * that mixes both is read only where the next number plainly has a unit of its own. */
static sc_reading number_beside(const char *line, const char *first, const char *last)
{
    const char *end = last + strlen(last), *next = last + strspn(last, ":=" BLANKS "'\""),
               *start = first;
    const sc_reading after = number_at(line, next, end);
    const sc_reading before = number_before(line, first, &start);
    const bool is_assigned = strcspn(last - 1, ":=") < (size_t)(next - last + 1);
    if (!after.found)
        return is_no_value(next) ? after : before;
    if (!before.found || is_assigned || !may_be_unit(first, last))
        return after;
    start -= start > line && start[-1] == '-';
    const bool starts_with_number = turns_end_at_number(line, start - 1, -1);
    if (starts_with_number != turns_end_at_number(line, after.rest, 1))
        return starts_with_number ? before : after;
    if (!has_slash(first, last))
        return after;
    const char *unit = after.rest + strspn(after.rest, BLANKS);
    return has_slash(unit, unit + strcspn(unit, BLANKS)) ? before : (sc_reading){.ambiguous = true};
}

sc_reading sc_reading_find(const sc_pattern *pattern, const char *line)
{
    regmatch_t match[2];
    sc_reading reading = {0};
    const char *end = line + strlen(line);
    for (const char *from = line;
         !reading.found && !reading.ambiguous && from < end &&
         regexec(&pattern->regex, from, 2, match, from > line ? REG_NOTBOL : 0) == 0;
         from += SC_MAX(match[0].rm_eo, 1)) {
        const char *first = from + match[0].rm_so, *last = from + match[0].rm_eo;
        if (first == last || (first > line && is_letter(first[-1]) && is_letter(*first)))
            continue; /* ips is not in skips */
        if (match[1].rm_so >= 0)
            reading = number_at(line, from + match[1].rm_so, from + match[1].rm_eo);
        if (!reading.found)
            reading = number_beside(line, first, last);
    }
    return reading;
}

double sc_numeral_value(sc_numeral numeral, bool comma)
{
    return isnan(numeral.with_point) || (comma && !isnan(numeral.with_comma)) ? numeral.with_comma
                                                                              : numeral.with_point;
}
