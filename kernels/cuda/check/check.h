/* stagecut-gpu-check: the parts of scripts/gpu-check, each run as a process of its own so that a
 * fault ends only that one. Details go to standard error, and a row of the table to the output. */
#ifndef SC_CUDA_CHECK_H
#define SC_CUDA_CHECK_H
#include "kernels/cuda/gpu.h"
#include "kernels/program.h"
#include "model/model.h"

enum { SC_CHECK_ROUNDS = 5, SC_CHECK_REPEATS = 10 }; /* medians over batches of launches */

#define SC_CHECK_TIMEOUT_S 30.0

typedef struct {
    sc_engine engine;
    sc_cuda_stream stream; /* for the yardsticks, which do not go through the plug-in */
} sc_check;

/* `check` starts as {0}, and is closed also after a failure. Closing gives `so_far` if that is one.
 */
sc_status sc_check_open(sc_check *check, const char *device, sc_error *err);
sc_status sc_check_close(sc_check *check, sc_status so_far, sc_error *err);

/* Shares of a yardstick. */
typedef struct {
    double target, lowest;
    char slowest[64];
    int count, missed;
} sc_check_tally;

void sc_check_note(sc_check_tally *tally, const char *name, double share);
void sc_check_print(const sc_check_tally *tally, const char *yardstick);

/* If the GPU lacks the precision, prints a row that says so. */
bool sc_check_skips(const sc_engine *engine, sc_dtype precision);

/* Each gives the time of one launch in a batch. The second ends a batch on the check's stream. */
sc_status sc_check_time(sc_check *check, sc_program *program, sc_pass pass, double *each_s,
                        sc_error *err);
sc_status sc_check_stop(const sc_check *check, double *each_s, sc_error *err);

extern const sc_framework_traits sc_check_unfused; /* op by op, with no master weights */

/* One block of Llama-3-8B, and variants with the other kinds of op. The caller frees *out. */
typedef enum { SC_CHECK_LLAMA, SC_CHECK_GPT, SC_CHECK_EXPERTS } sc_check_family;
typedef enum { SC_CHECK_EMBEDDING, SC_CHECK_BLOCK, SC_CHECK_HEAD } sc_check_layer;
sc_status sc_check_lower(sc_check_family family, sc_check_layer layer, const sc_job *job,
                         int microbatch, sc_work **out, sc_error *err);

/* A work of that op alone. The caller frees it. */
sc_work *sc_check_isolate(const sc_work *work, sc_op op);

/* Call it before anything has used CUDA, since it forks. `chosen` ends with NULL, and holds starts
 * of the cases' names, or none for all. */
sc_status sc_check_conformance(const char *device, sc_dtype precision, char *const *chosen,
                               sc_error *err);

sc_status sc_check_bandwidth(sc_check *check, sc_error *err);
sc_status sc_check_gemms(sc_check *check, sc_error *err);
sc_status sc_check_fp8_gemms(sc_check *check, sc_error *err);

#endif
