/* The quickest bound by outlines, which most layouts fail. It leaves their shape open, and counts
 * only passes, sends and ZeRO's traffic in each pass. What no microbatch changes is worked out
 * once, so a test takes a twentieth of the time of sc_sim_outline_bound. */
#ifndef SC_SIM_SIEVE_H
#define SC_SIM_SIEVE_H
#include "sim/outline.h"

typedef struct {
    int kind, first, end;
    sc_block_state state;
    sc_transfers transfers; /* of a block */
} sc_sieve_span;

/* For the layouts of one mesh, placement, ZeRO stage and shard size. */
typedef struct {
    int n_spans, blocks;
    sc_id counted; /* as the outlines' */
    int busiest;   /* the blocks that some rank must take */
    sc_sieve_span spans[SC_MAX_KINDS];
} sc_sieve;

/* Any outlines of the mesh serve. False if the ranks have no room for the state alone. It undoes
 * sc_sim_set_outline. */
bool sc_sieve_set(sc_sieve *sieve, sc_sim *sim, const sc_layout *layout,
                  const sc_outline *outlines);

/* From then on it passes whatever the other does. */
void sc_sieve_widen(sc_sieve *sieve, const sc_sieve *other);

/* As if no parameter or gradient had to travel, or took a buffer. */
sc_sieve sc_sieve_without_traffic(const sc_sieve *sieve);

typedef struct {
    sc_schedule_traits traits; /* the best of the schedules that it is for, which are alike */
    double send_s;             /* the least that each byte of a send takes of its rank's time */
    double bar_s;
} sc_sieve_terms;

double sc_sieve_send_s(const sc_sim *sim, const sc_layout *layout, bool has_chunks);

/* Quicker than sc_sieve_test: whether the passes take too long, even if no rank had to wait. */
bool sc_sieve_is_too_busy(const sc_sieve *sieve, const sc_sim *sim, const sc_sieve_terms *terms,
                          const sc_layout *layout, const sc_outline *outlines);

typedef enum {
    SC_SIEVE_PASSED,
    SC_SIEVE_TOO_FULL,     /* It might pass with more memory. */
    SC_SIEVE_FAR_TOO_FULL, /* But it recomputes nothing, and no recomputation would do. */
    SC_SIEVE_TOO_SLOW,
} sc_sifted;

/* Whether any schedule and count of chunks could fit and stay under the bar. */
sc_sifted sc_sieve_test(const sc_sieve *sieve, const sc_sim *sim, const sc_sieve_terms *terms,
                        const sc_layout *layout, const sc_outline *outlines);

#endif
