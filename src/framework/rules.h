/* The rules that a layout must keep: one table for the search, `explain` and `export`. */
#ifndef SC_RULES_H
#define SC_RULES_H
#include "framework/layout.h"
#include "model/model.h"

typedef struct {
    const sc_model *model; /* NULL for a layer table */
    sc_job job;
    int n_cutpoints, global_batch;
    bool has_tied;
    int kv_heads, experts; /* 0 if it has none, or they are not known */
    bool windowed, has_encoder;
    int max_seq_len; /* that the framework takes for this model; 0 if it sets no limit */
} sc_rule_facts;

sc_rule_facts sc_rule_facts_of(const sc_model *model, const sc_job *job, int n_cutpoints,
                               int global_batch);

typedef struct {
    const char *name, *reason;
    unsigned frameworks; /* bits of those that have the rule */
    bool (*holds)(const sc_rule_facts *facts, const sc_layout *layout);
} sc_rule;

/* The first rule that the layout breaks, or NULL. */
const sc_rule *sc_rule_broken(const sc_rule_facts *facts, const sc_layout *layout);

/* The same as an SC_ERR_INPUT that names the rule. */
sc_status sc_rules_check(const sc_rule_facts *facts, const sc_layout *layout, sc_error *err);

#endif
