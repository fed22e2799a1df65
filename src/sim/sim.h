/* A layout's step: its timeline and its memory. Tensor, context, expert and data-parallel peers run
 * in lockstep, so a cluster reduces to one timeline for each pipeline rank.
 *
 * A cut is an array of stages + 1 bounds: stage s has the cutpoints from cut[s] up to cut[s + 1].
 */
#ifndef SC_SIM_H
#define SC_SIM_H
#include "framework/holding.h"
#include "schedule/tape.h"
#include "sim/problem.h"

typedef struct sc_sim sc_sim;

sc_sim *sc_sim_create(const sc_problem *problem);
sc_sim *sc_sim_create_like(const sc_sim *sim); /* for the same problem */
void sc_sim_free(sc_sim *sim);                 /* Accepts NULL. */

/* It then keeps only its share of the tapes and paths that one simulator may. */
void sc_sim_share_room(sc_sim *sim, int others);

/* Everything below is about this layout, whose shard is covered, until the next call. */
void sc_sim_set_layout(sc_sim *sim, const sc_layout *layout);

/* The largest shard size holds the least, and any may send the quickest. So one bound can stand for
 * the layout's size and all smaller ones down to `down_to`, with the memory of the first and the
 * least traffic of any. */
typedef struct {
    const sc_shard_cost *costs[SC_MAX_KINDS]; /* for each span of the placement */
    int down_to; /* 0 for its own size alone, as it must be beyond ZeRO 1 */
} sc_relaxed;

/* For bounds: the layout with those costs, and with the time of a whole loss. */
void sc_sim_relax_layout(sc_sim *sim, const sc_layout *layout, const sc_relaxed *relaxed);

/* The same layout with block:K for another K, which changes no layer's figures. */
void sc_sim_set_recomputed_blocks(sc_sim *sim, int blocks);

const sc_layout *sc_sim_layout(const sc_sim *sim);
int sc_sim_cutpoints(const sc_sim *sim);

/* Whether the model is more than a few kinds of layer repeated, as a layer table may be. */
bool sc_sim_is_irregular(const sc_sim *sim);

/* Those before a run of equal blocks that is most of the model, as DeepSeek's dense ones. */
int sc_sim_leading_blocks(const sc_sim *sim);

int sc_sim_most_blocks(const sc_sim *sim, const int *cut); /* of one stage */

/* The last cutpoint before that one which is another layer, or -1. */
int sc_sim_unlike_before(const sc_sim *sim, int cutpoint);

/* One microbatch's passes in a stage that has the cutpoints from first up to end. */
double sc_sim_work_s(const sc_sim *sim, int stage, int first, int end);

/* Two figures that no link's speed changes: the time of the blocks' kernels on that rank, and how
 * many mean blocks the last cutpoint is worth. */
double sc_sim_kernels_s(const sc_sim *sim, int rank);
double sc_sim_head_blocks(const sc_sim *sim);

/* With one chunk: no step is shorter, and the rank's peak is exactly this, if that stage has those
 * cutpoints. Neither falls when the stage grows at either end. */
double sc_sim_stage_lower_bound_s(const sc_sim *sim, int stage, int first, int end);
double sc_sim_stage_bytes(const sc_sim *sim, int stage, int first, int end);
bool sc_sim_stage_fits(const sc_sim *sim, int stage, int first, int end);

/* With several: no step with this cut is shorter. The first goes by one rank's work, and is quick.
 * The second is close, but stops as soon as it is above `enough_s`. */
double sc_sim_rank_lower_bound_s(const sc_sim *sim, const int *cut, int rank);
double sc_sim_cut_lower_bound_s(sc_sim *sim, const int *cut, double enough_s);

/* If every rank had a share of the work that suits its speed, and never waited. */
double sc_sim_even_step_s(const sc_sim *sim);

double sc_sim_step_s(sc_sim *sim, const int *cut);

/* The step if the links between stages and replicas took no time. */
double sc_sim_passes_s(sc_sim *sim, const int *cut);
double sc_sim_rank_passes_s(const sc_sim *sim, const int *cut,
                            int rank); /* a quick bound on that */

/* Of the fullest rank, with the reserve. On a mixed cluster, this and sc_sim_stage_bytes add what a
 * rank's device lacks of the largest memory, so the fullest is that with the least room. */
double sc_sim_peak_bytes(sc_sim *sim, const int *cut);

/* The same, but it stops at any figure from `enough_bytes` up. It starts at *rank, and leaves the
 * fullest there. */
double sc_sim_peak_below(sc_sim *sim, const int *cut, double enough_bytes, int *rank);

bool sc_sim_rank_fits(sc_sim *sim, const int *cut, int rank);
bool sc_sim_fits(sc_sim *sim, const int *cut);

typedef struct {
    sc_duration durations[SC_N_ACTIONS]; /* with their traffic and sends */
    double slow;                         /* the factor by which its devices straggle */
    double recompute_share;              /* the share of its forward pass that is recomputed */
    double update_s;
} sc_stage_times;

/* What sc_sim_step_s replays: each stage's times, and for each pipeline rank how long the step goes
 * on at least after its last instruction. */
void sc_sim_stage_times(sc_sim *sim, const int *cut, sc_stage_times *stages, double *tails_s);

/* The instructions replayed so far: a measure of effort that does not depend on the machine. */
int64_t sc_sim_effort(const sc_sim *sim);
int64_t sc_sim_step_effort(const sc_sim *sim); /* about what one step of the layout adds */

/* What --offload keeps on the fullest node's host, if all its GPUs are like its fullest. */
double sc_sim_host_bytes(sc_sim *sim, const int *cut);

/* How often a test of memory has failed so far: on any rank, on that of the last stage, and on one
 * with blocks that a higher K of block:K would recompute. */
typedef struct sc_overflows {
    int64_t any, head, curable;
} sc_overflows;

sc_overflows sc_sim_overflows(const sc_sim *sim);

/* One rank's peak, and its SC_N_MEMORY_PARTS parts. */
double sc_sim_rank_bytes(sc_sim *sim, const int *cut, int rank, double *parts);

typedef enum {
    SC_TIME_COMPUTE,
    SC_TIME_RECOMPUTE,
    SC_TIME_LAYER_TRAFFIC, /* of tp, cp and ep */
    SC_TIME_SHARD_TRAFFIC, /* of ZeRO-2 and ZeRO-3 */
    SC_TIME_SENDS,
    SC_TIME_OFFLOAD, /* copies beside the passes */
    SC_TIME_IDLE,
    SC_TIME_GRADIENTS, /* their reduction, with that of tied weights */
    SC_TIME_UPDATE,    /* with the gather of the new weights, and the step's overhead */
    SC_N_TIME_PARTS
} sc_time_part;

extern const char *const sc_memory_part_names[], *const sc_time_part_names[];

/* A rank's times add up to the step, and its bytes to its peak. */
typedef struct {
    double times_s[SC_N_TIME_PARTS], bytes[SC_N_MEMORY_PARTS];
    double peak_bytes;
    int in_flight;
} sc_rank_report;

/* Fills one report for each pipeline rank, and adds all priced time to `sources`. `step_s` is what
 * sc_sim_step_s gives. */
void sc_sim_report(sc_sim *sim, const int *cut, double step_s, sc_rank_report *ranks,
                   sc_tally *sources);

#endif
