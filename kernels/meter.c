#include "kernels/meter.h"

#include "base/alloc.h"

#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

/* Those that end a process, or that ask it to stop before a SIGKILL. */
static const int signals[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGPIPE,
                              SIGALRM, SIGXCPU, SIGABRT, SIGSEGV, SIGBUS,  SIGFPE,  SIGILL};

/* Signal handlers can reach nothing but globals. */
static struct {
    sc_meter meter;
    atomic_int mhz; /* 0: not locked */
    atomic_bool interrupted;
    bool guarding;
    struct sigaction earlier[SC_COUNT(signals)];
} held;

/* A handler calls the driver, so it must not interrupt this thread inside it. */
static sigset_t put_off_signals(void)
{
    sigset_t ours, before;
    sigemptyset(&ours);
    for (int i = 0; i < SC_COUNT(signals); i++)
        sigaddset(&ours, signals[i]);
    pthread_sigmask(SIG_BLOCK, &ours, &before);
    return before;
}

void sc_meter_unlock(void)
{
    static const char warning[] = "stagecut: warning: a GPU's clock is still locked; as root, run "
                                  "nvidia-smi --reset-gpu-clocks\n";
    sc_error err;
    const sigset_t before = put_off_signals();
    if (atomic_exchange(&held.mhz, 0) && held.meter.api->lock(held.meter.counter, 0, &err) != SC_OK)
        (void)!write(STDERR_FILENO, warning, sizeof warning - 1);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void unlock_and_pass_on(int number)
{
    held.interrupted = true;
    sc_meter_unlock();
    for (int i = 0; i < SC_COUNT(signals); i++)
        if (signals[i] == number)
            sigaction(number, &held.earlier[i], NULL);
    raise(number);
}

static void guard_exits(void)
{
    if (held.guarding)
        return;
    held.guarding = true;
    atexit(sc_meter_unlock);
    const struct sigaction ours = {.sa_handler = unlock_and_pass_on,
                                   .sa_flags = SA_RESTART | SA_ONSTACK};
    for (int i = 0; i < SC_COUNT(signals); i++)
        if (sigaction(signals[i], NULL, &held.earlier[i]) == 0 &&
            held.earlier[i].sa_handler != SIG_IGN)
            sigaction(signals[i], &ours, NULL);
}

sc_status sc_meter_lock(const sc_meter *meter, int mhz, sc_error *err)
{
    sc_status status = SC_OK;
    if (!held.interrupted && held.mhz != mhz) {
        const sigset_t before = put_off_signals();
        guard_exits();
        held.meter = *meter;
        status = meter->api->lock(meter->counter, mhz, err);
        if (status == SC_OK)
            held.mhz = mhz;
        pthread_sigmask(SIG_SETMASK, &before, NULL);
    }
    if (!held.interrupted)
        return status;
    sc_meter_unlock(); /* The handler may have run on another thread, before the lock took hold. */
    return sc_fail(err, SC_STOPPED, "a signal came");
}

sc_status sc_meter_read(const sc_meter *meter, double *energy_j, sc_error *err)
{
    const sigset_t before = put_off_signals();
    const sc_status status = meter->api->read(meter->counter, energy_j, err);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return status;
}

sc_status sc_meter_open(sc_engine *engine, sc_meter *out, sc_error *err)
{
    double energy_j;
    *out = (sc_meter){.api = engine->backend->meter};
    if (!out->api)
        return sc_fail(err, SC_ERR_INPUT, "the %s backend has no energy counter",
                       engine->backend->name);
    if (out->api->open(engine->device, &engine->info, &out->counter, err) == SC_OK &&
        sc_meter_read(out, &energy_j, err) == SC_OK)
        return SC_OK;
    sc_meter_close(out);
    return SC_ERR_INPUT;
}

void sc_meter_close(sc_meter *meter)
{
    if (!meter->counter)
        return;
    sc_meter_unlock();
    meter->api->close(meter->counter);
    meter->counter = NULL;
}

static int highest_first(const void *a, const void *b)
{
    return *(const int *)b - *(const int *)a;
}

sc_status sc_meter_try_clocks(const sc_meter *meter, sc_device_clocks *out, sc_error *err)
{
    *out = (sc_device_clocks){0};
    if (!meter->api->lock)
        return sc_fail(err, SC_ERR_INPUT, "only a GPU's clock can be locked");
    SC_TRY(meter->api->list_clocks(meter->counter, out->mhz, &out->count, err));
    qsort(out->mhz, (size_t)out->count, sizeof *out->mhz, highest_first);
    const sc_status status = sc_meter_lock(meter, out->mhz[0], err);
    sc_meter_unlock();
    return status == SC_ERR_RUN ? SC_ERR_INPUT : status;
}
