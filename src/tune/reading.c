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
    char text[SC_NUMERAL_SIZE] = "";
    size_t n = 0;
    if (*at == ',') /* It parts a list. */
        return (sc_reading){0};
    at += at < end && (*at == '-' || *at == '+');
    while (at + n < end && n + 1 < sizeof text && is_in_number(line, at + n))
        n++;
    memcpy(text, at, n);
    sc_numeral value = sc_numeral_read(text);
    if (isnan(sc_numeral_value(value, '.'))) {
        text[n = strcspn(text, ",")] = '\0';
        value.with_point = sc_numeral_read(text).with_point;
    }
    /* After a word, as in step-5, that is a hyphen. */
    if (at > line && at[-1] == '-' && (at - 1 == line || !isalnum((unsigned char)at[-2])))
        value = (sc_numeral){-value.with_point, -value.with_comma};
    return (sc_reading){!isnan(sc_numeral_value(value, '.')), .value = value, .rest = at + n};
}

/* The number that ends at `end`, or at blanks before it; of a list, the last. */
static sc_reading number_before(const char *line, const char *end, const char **start)
{
    while (end > line && strchr(BLANKS, end[-1]))
        end--;
    end -= end - line >= 2 && strchr("kKM", end[-1]) && is_digit(end[-2]); /* 12.5k tok/s */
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
    sc_reading reading = {0};
    for (const char *from = line; !reading.found && !reading.ambiguous && *from;) {
        const sc_match m = sc_pattern_match(pattern, line, from);
        if (!m.start)
            return (sc_reading){.too_slow = m.too_slow};
        from = SC_MAX(m.end, from + 1);
        if (m.start >= m.end || (m.start > line && is_letter(m.start[-1]) && is_letter(*m.start)))
            continue; /* "ips" must not match the end of "skips". */
        if (m.group_start)
            reading = number_at(line, m.group_start, m.group_end);
        if (!reading.found)
            reading = number_beside(line, m.start, m.end);
    }
    return reading;
}
