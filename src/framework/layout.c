#include "framework/layout.h"

#include "base/limits.h"
#include "base/text.h"

#include <stdio.h>
#include <string.h>

static const char *const names[] = {"none", "selective", "full", "block", NULL};

sc_status sc_recompute_parse(const char *text, sc_recompute *out, sc_error *err)
{
    const char *prefix = "block:";
    int64_t blocks = 0;
    int kind = sc_name_index(names, text);
    if (strncmp(text, prefix, strlen(prefix)) == 0) {
        SC_TRY(sc_parse_int(text + strlen(prefix), 1, SC_MAX_CUTPOINTS, &blocks, err));
        kind = SC_RECOMPUTE_BLOCK;
    }
    if (kind < 0)
        return sc_fail(err, SC_ERR_INPUT,
                       "'%.80s' is not known; use none, selective, full or block:K", text);
    *out = (sc_recompute){(sc_recompute_kind)kind, (int)blocks};
    return SC_OK;
}

sc_label sc_recompute_label(sc_recompute recompute)
{
    sc_label label;
    snprintf(label.text, sizeof label.text, recompute.blocks ? "%s:%d" : "%s",
             names[recompute.kind], recompute.blocks);
    return label;
}
