#include "tune/pattern.h"

#include "base/alloc.h"
#include "base/text.h"

#include <math.h>
#include <stdbool.h>
#include <string.h>

enum { MAX_LENGTH = 256, MAX_WRITTEN_OUT = 1024 };

/* The caller frees it. */
static char *as_posix(const char *text)
{
    sc_text posix = {0};
    bool in_brackets = false;
    for (const char *at = text; *at; at++) {
        if (at[0] == '\\' && at[1] == 'd')
            sc_text_add(&posix, "%s", in_brackets ? "0-9" : "[0-9]");
        else
            sc_text_add(&posix, "%.*s", at[0] == '\\' ? 2 : 1, at);
        in_brackets = *at == '[' || (in_brackets && *at != ']');
        at += at[0] == '\\' && at[1];
    }
    return sc_text_take(&posix);
}

/* Past the character, escape or list in brackets. A list may start with ], and hold [:digit:]. */
static const char *atom_end(const char *at)
{
    if (*at != '[')
        return at + 1 + (at[0] == '\\' && at[1]);
    at += 1 + (at[1] == '^');
    for (at += *at == ']'; *at && *at != ']'; at++)
        if (at[0] == '[' && at[1] && strchr(":.=", at[1])) {
            const char *end = strstr(at + 2, (char[]){at[1], ']', '\0'});
            at = end ? end + 1 : at;
        }
    return at + (*at == ']');
}

/* How many copies of its operand regcomp makes for + or {least,most}. */
static double copies_for(const char **at)
{
    double most = 1;
    if (*(*at)++ == '{')
        for (const char *end = *at + strspn(*at, "0123456789,"); *at < end; ++*at)
            most = fmax(most, (double)strtol(*at, NULL, 10));
    return most + 1;
}

/* Its atoms, to the end of the group. Repeats multiply, so a short pattern could take all memory.
 */
static double written_out(const char **at, int depth)
{
    double before = 0, last = 0;
    while (**at && (**at != ')' || depth == 0)) {
        if (**at == '+' || **at == '{') {
            last *= copies_for(at);
            *at += **at == '}';
        } else if (**at == '*' || **at == '?') {
            last++;
            ++*at;
        } else {
            const bool opens = **at == '(';
            *at = atom_end(*at);
            before += last;
            last = 1 + (opens ? written_out(at, depth + 1) : 0);
            *at += opens && **at;
        }
    }
    return before + last;
}

sc_status sc_pattern_compile(const char *text, sc_pattern *out, sc_error *err)
{
    char *posix = as_posix(text), why[80];
    const char *at = posix;
    const bool modest =
        posix[0] && strlen(posix) <= MAX_LENGTH && written_out(&at, 0) <= MAX_WRITTEN_OUT;
    *out = (sc_pattern){0};
    const int problem = modest ? regcomp(&out->regex, posix, REG_EXTENDED) : 0;
    free(posix);
    if (!modest)
        return sc_fail(err, SC_ERR_INPUT,
                       "'%.80s' is no pattern; give 1 to %d characters, and at most %d with its "
                       "repeats written out",
                       text, MAX_LENGTH, MAX_WRITTEN_OUT);
    if (problem) {
        regerror(problem, &out->regex, why, sizeof why);
        return sc_fail(
            err, SC_ERR_INPUT,
            "'%.80s' is no pattern (%s); put a backslash before a bracket that the log has", text,
            why);
    }
    out->text = sc_strdup(text);
    return SC_OK;
}

void sc_pattern_free(sc_pattern *pattern)
{
    if (pattern->text)
        regfree(&pattern->regex);
    free(pattern->text);
}

static bool matches(const char *expression, const char *text)
{
    regex_t regex;
    regcomp(&regex, expression, REG_EXTENDED | REG_ICASE | REG_NOSUB);
    const bool found = regexec(&regex, text, 0, NULL, 0) == 0;
    regfree(&regex);
    return found;
}

#define WORD(words) "(^|[^a-z])(" words ")([^a-z]|$)"

sc_metric_kind sc_pattern_kind(const char *text)
{
    const bool is_time =
        matches(WORD("ms|time|latency|(s|sec|seconds)/(step|it|iter|batch)"), text);
    const bool is_rate = matches(
        "/(s|sec|second)([^a-z]|$)|" WORD("per.sec(ond)?|throughput|[itsw]ps|mfu|tflops"), text);
    return is_time == is_rate ? SC_METRIC_UNKNOWN : is_time ? SC_METRIC_TIME : SC_METRIC_RATE;
}
