#include "tune/pattern.h"

#include "base/alloc.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

/* PCRE2 backtracks, so a pattern such as (a+)+$ needs 2^n steps for n letters. These limits on one
 * search allow a hundred steps for each character of the longest line. */
enum { MAX_STEPS = 1 << 20, MAX_HEAP_KIB = 16 << 10 };

sc_status sc_pattern_compile(const char *text, sc_pattern *out, sc_error *err)
{
    int problem;
    size_t offset;
    *out = (sc_pattern){0};
    if (!text[0])
        return sc_fail(err, SC_ERR_INPUT, "'' is no pattern; give the words beside the number");
    out->code = pcre2_compile((PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED, 0, &problem, &offset, NULL);
    if (!out->code) {
        PCRE2_UCHAR why[120];
        pcre2_get_error_message(problem, why, sizeof why);
        return sc_fail(
            err, SC_ERR_INPUT,
            "'%.80s' is no pattern (%s); put a backslash before a bracket that the log has", text,
            (const char *)why);
    }
    out->text = sc_strdup(text);
    return SC_OK;
}

void sc_pattern_free(sc_pattern *pattern)
{
    pcre2_code_free(pattern->code);
    free(pattern->text);
}

sc_match sc_pattern_match(const sc_pattern *pattern, const char *line, const char *from)
{
    pcre2_match_data *data = sc_or_abort(pcre2_match_data_create(2, NULL));
    pcre2_match_context *limits = sc_or_abort(pcre2_match_context_create(NULL));
    pcre2_set_match_limit(limits, MAX_STEPS);
    pcre2_set_heap_limit(limits, MAX_HEAP_KIB);
    /* The number of groups that it has set, with the whole match; 0 if they are over two. */
    const int n = pcre2_match(pattern->code, (PCRE2_SPTR)line, PCRE2_ZERO_TERMINATED,
                              (size_t)(from - line), 0, data, limits);
    const size_t *at = pcre2_get_ovector_pointer(data);
    sc_match match = {.too_slow = n < 0 && n != PCRE2_ERROR_NOMATCH};
    if (n >= 0)
        match.start = line + at[0], match.end = line + at[1];
    if (n >= 0 && n != 1 && at[2] != PCRE2_UNSET)
        match.group_start = line + at[2], match.group_end = line + at[3];
    pcre2_match_context_free(limits);
    pcre2_match_data_free(data);
    return match;
}

static bool matches(const char *expression, const char *text)
{
    sc_pattern pattern;
    const bool found = sc_pattern_compile(expression, &pattern, &(sc_error){0}) == SC_OK &&
                       sc_pattern_match(&pattern, text, text).start;
    sc_pattern_free(&pattern);
    return found;
}

#define WORD(words) "(^|[^a-z])(" words ")([^a-z]|$)"

sc_metric_kind sc_pattern_kind(const char *text)
{
    const bool is_time =
        matches("(?i)" WORD("ms|time|latency|(s|sec|seconds)/(step|it|iter|batch)"), text);
    const bool is_rate = matches(
        "(?i)/(s|sec|second)([^a-z]|$)|" WORD("per.sec(ond)?|throughput|[itsw]ps|mfu|tflops"),
        text);
    return is_time == is_rate ? SC_METRIC_UNKNOWN : is_time ? SC_METRIC_TIME : SC_METRIC_RATE;
}
