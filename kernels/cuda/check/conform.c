/* The conformance suite on a GPU. After a kernel has faulted, CUDA fails every later call of that
 * process, and a library may also crash or hang. So the cases run in a child, which keeps the count
 * in memory that it shares with its parent, and a new child goes on where one has ended. */
#include "kernels/cuda/check/check.h"

#include "kernels/cases.h"
#include "kernels/conformance.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CASE_TIMEOUT_S = 45 }; /* The first attention also loads cuDNN's engines from the disk. */

/* A trial is one form of one case: trial = case x SC_N_FORMS + form. */
typedef struct {
    const char *device;
    sc_dtype precision;
    char *const *chosen;

    int next;     /* trial */
    bool running; /* the trial before that */
    bool skipped;
    int count, wrong, first_wrong, fallbacks;
    double worst;
    sc_error err; /* from opening or closing the device */
} suite;

static bool starts_with(const char *name, const char *start)
{
    return strncmp(name, start, strlen(start)) == 0;
}

static bool is_chosen(const suite *s, int index)
{
    bool chosen = !s->chosen[0];
    for (char *const *start = s->chosen; *start; start++)
        chosen |= starts_with(sc_case_name(index), *start);
    return chosen;
}

static sc_status check_names(char *const *chosen, sc_error *err)
{
    for (; *chosen; chosen++) {
        bool known = false;
        for (int i = 0; i < sc_case_count(); i++)
            known |= starts_with(sc_case_name(i), *chosen);
        if (known)
            continue;
        for (int i = 0; i < sc_case_count(); i++)
            fprintf(stderr, "  %s\n", sc_case_name(i));
        return sc_fail(err, SC_ERR_INPUT, "no case's name starts with '%.80s'; the log lists them",
                       *chosen);
    }
    return SC_OK;
}

static void blame(suite *s, const char *why)
{
    const int trial = s->next - 1;
    fprintf(stderr, "  %s (%s): %s\n", sc_case_name(trial / SC_N_FORMS),
            sc_form_names[trial % SC_N_FORMS], why);
    if (s->wrong++ == 0)
        s->first_wrong = trial / SC_N_FORMS;
}

/* cuDNN fuses causal attention with heads of a usual size. If that falls back, cuDNN is missing,
 * cannot compile or is a release with known bugs, and the suite would pass without having met it.
 */
static bool must_be_fused(const sc_check *check, const sc_work *work, sc_form form)
{
    const sc_op *op = work->ops;
    return op->kind == SC_OP_ATTENTION && op->causal && !op->window && form == SC_FORM_WIDE &&
           work->tensors[work->output].dtype != SC_FP32 && check->engine.device->capability >= 80;
}

/* False if this process can no longer use the GPU. */
static bool run_trial(suite *s, sc_check *check, const sc_work *work, sc_form form)
{
    sc_agreement agreement = {0};
    sc_error err;
    s->count++;
    s->running = true;
    alarm(CASE_TIMEOUT_S);
    const sc_status status = sc_conformance_compare(&check->engine, work, &agreement, &err);
    const bool usable =
        status == SC_OK || cudaStreamSynchronize(check->stream.handle) == cudaSuccess;
    alarm(0);
    s->running = false;
    if (status != SC_OK)
        blame(s, err.message);
    else if (agreement.fallback && must_be_fused(check, work, form))
        blame(s, "cuDNN did not fuse it; CUDNN_LOGLEVEL_DBG=2 CUDNN_LOGDEST_DBG=stderr says why");
    s->fallbacks += agreement.fallback != NULL;
    s->worst = fmax(s->worst, agreement.error);
    return usable;
}

static void run_in_child(suite *s)
{
    sc_check check = {0};
    sc_status status = sc_check_open(&check, s->device, &s->err);
    s->skipped = status == SC_OK && sc_check_skips(&check.engine, s->precision);
    while (status == SC_OK && !s->skipped && s->next < sc_case_count() * SC_N_FORMS) {
        const int index = s->next / SC_N_FORMS;
        const sc_form form = (sc_form)(s->next++ % SC_N_FORMS);
        sc_work *work = is_chosen(s, index) ? sc_conformance_case(index, s->precision, form) : NULL;
        const bool runs = work && (s->precision != SC_FP8 || work->ops[0].fp8); /* or it is bf16 */
        if (runs && !run_trial(s, &check, work, form))
            _exit(0);
        sc_work_free(work);
    }
    exit(sc_check_close(&check, status, &s->err) != SC_OK);
}

static sc_status run_children(suite *s, sc_error *err)
{
    while (!s->skipped && s->next < sc_case_count() * SC_N_FORMS) {
        int ending = 0;
        const pid_t child = fork();
        if (child == 0)
            run_in_child(s);
        if (child < 0 || waitpid(child, &ending, 0) < 0)
            return sc_fail(err, SC_ERR_RUN, "cannot start a process: %s", strerror(errno));
        const char *how = !WIFSIGNALED(ending)          ? "its process failed"
                          : WTERMSIG(ending) == SIGALRM ? "it hangs"
                                                        : strsignal(WTERMSIG(ending));
        if (s->running)
            blame(s, how);
        else if (ending != 0)
            return sc_fail(err, SC_ERR_RUN, "%s", s->err.message[0] ? s->err.message : how);
        s->running = false;
    }
    return SC_OK;
}

static void print_row(const suite *s)
{
    if (s->wrong)
        printf("FAIL\t%d of %d cases fail, the first being '%s'\n", s->wrong, s->count,
               sc_case_name(s->first_wrong));
    else if (s->count == 0)
        printf("skip\tnone of the chosen cases runs in this precision\n");
    else
        printf("pass\t%d cases, %d by a fallback; errors up to %.0f%% of the limit\n", s->count,
               s->fallbacks, 100 * s->worst);
}

sc_status sc_check_conformance(const char *device, sc_dtype precision, char *const *chosen,
                               sc_error *err)
{
    SC_TRY(check_names(chosen, err));
    suite *s = mmap(NULL, sizeof *s, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (s == MAP_FAILED)
        return sc_fail(err, SC_ERR_RUN, "cannot share memory: %s", strerror(errno));
    *s = (suite){.device = device, .precision = precision, .chosen = chosen};
    const sc_status status = run_children(s, err);
    if (status == SC_OK && !s->skipped)
        print_row(s);
    munmap(s, sizeof *s);
    return status;
}
