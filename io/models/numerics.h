/* What a config.json says of a model beyond its sizes. No plan depends on it, but an export that
 * lost any of it would train another model. */
#ifndef SC_NUMERICS_H
#define SC_NUMERICS_H
#include "base/error.h"

#include <jansson.h>
#include <stdbool.h>

typedef enum {
    SC_ROPE_PLAIN,
    SC_ROPE_LINEAR,
    SC_ROPE_LLAMA3,
    SC_ROPE_YARN,
    SC_ROPE_OTHER
} sc_rope_scaling;

/* Rotary embeddings, under the names of Hugging Face's transformers. */
typedef struct {
    sc_rope_scaling scaling;
    const char *scaling_name; /* borrowed from the config */
    double theta, factor, original_max_position_embeddings;
    double low_freq_factor, high_freq_factor; /* Llama 3's; the next are YaRN's */
    double beta_fast, beta_slow, mscale_all_dim;
    double attention_factor; /* on the sines and cosines */
    bool truncate, interleaved;
} sc_rope;

typedef struct {
    bool sigmoid, normalises; /* the scores; the chosen experts' weights */
    int groups, top_groups;   /* 0 or 1 group: any experts may be chosen */
    double scale, jitter;
    double balance_loss; /* its coefficient */
    bool balances_each_sequence;
} sc_router;

typedef struct {
    double norm_epsilon;
    sc_rope rope;
    sc_router router;
    double swiglu_limit; /* > 0: gpt-oss's clamped gate and attention sinks */
    const char *oddity;  /* a key whose value no exported framework follows, or NULL */
} sc_numerics;

/* `config` is the text model's, which allows `max_seq_len` tokens and trains on `seq_len`. What it
 * leaves out is the family's default. SC_ERR_INPUT: a value cannot be read. */
sc_status sc_numerics_read(json_t *config, const char *family, int max_seq_len, int seq_len,
                           sc_numerics *out, sc_error *err);

/* YaRN's correction of attention for a scaling factor: 1 + 0.1 mscale ln(factor). */
double sc_yarn_mscale(double factor, double mscale);

#endif
