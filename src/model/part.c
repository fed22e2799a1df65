#include "model/part.h"

#include "base/alloc.h"

static bool sets_width(sc_part_kind kind)
{
    return kind == SC_PART_EMBEDDING || kind == SC_PART_PATCHES || kind == SC_PART_DECODER ||
           kind == SC_PART_LINEAR;
}

sc_status sc_part_check(const sc_part *p, sc_error *err)
{
    const bool attention = p->kind == SC_PART_ATTENTION, experts = p->kind == SC_PART_EXPERTS;
    const bool has_width = sets_width(p->kind) || p->kind == SC_PART_MLP || experts;
    const bool has_vocab = p->kind <= SC_PART_DECODER || p->kind == SC_PART_HEAD;
    const struct {
        bool broken;
        const char *rule;
    } rules[] = {
        {has_width && p->width < 1, "a width of at least 1"},
        {has_vocab && p->vocab < 1, "a vocabulary or table size of at least 1"},
        {attention && (p->heads < 1 || p->head_dim < 1), "at least one head, of at least 1 value"},
        {attention && (p->kv_heads < 1 || p->heads % p->kv_heads != 0),
         "a count of key and value heads that divides the heads"},
        {attention && p->rotary_dim > p->head_dim, "a rotary size of at most the head's"},
        {attention && p->kv_rank > 0 &&
             (p->value_dim < 1 || p->rotary_dim < 1 || p->rotary_dim == p->head_dim),
         "a value size, and heads with both a rotary and a plain part, to be latent"},
        {attention && p->kv_rank == 0 && (p->q_rank > 0 || p->value_dim > 0),
         "a key and value rank, to be latent"},
        {attention && p->cross && p->kv_rank > 0, "to be either latent or cross attention"},
        {experts && (p->top_k < 1 || p->top_k > p->experts),
         "from 1 to all of its experts for each token"}};
    for (int i = 0; i < SC_COUNT(rules); i++)
        if (rules[i].broken)
            return sc_fail(err, SC_ERR_INPUT, "the %s needs %s; correct the file",
                           sc_part_names[p->kind], rules[i].rule);
    return SC_OK;
}

int sc_part_output_width(const sc_part *part, int input_width)
{
    return part->kind == SC_PART_HEAD ? 0 : sets_width(part->kind) ? part->width : input_width;
}
