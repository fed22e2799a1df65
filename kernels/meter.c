#include "kernels/meter.h"

#include "base/alloc.h"
#include "kernels/watchdog.h"

#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

/* Those that end a process, or that ask it to stop before a SIGKILL. */
static const int signals[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGPIPE,
                              SIGALRM, SIGXCPU, SIGABRT, SIGSEGV, SIGBUS,  SIGFPE,  SIGILL};

/* Signal handlers can reach nothing but globals. */
static struct {
    sc_meter meter;
    atomic_int mhz, watchdog; /* 0 if not locked; its socket, or -1 */
    atomic_bool locking, interrupted;
    bool guarding;
    struct sigaction earlier[SC_COUNT(signals)];
} held = {.watchdog = -1};

/* If the reset fails, the watchdog tries again at the end, and reports it. */
void sc_meter_unlock(void)
{
    sc_error err;
    if (atomic_exchange(&held.mhz, 0) && held.meter.api->lock(held.meter.counter, 0, &err) == SC_OK)
        sc_watchdog_tell(held.watchdog, false);
}

/* Slurm and containers kill all that a rank leaves behind, so it waits for the reset where it can.
 * A lock that is under way is undone by its own thread, or by the watchdog at the end. */
static void unlock_and_pass_on(int number)
{
    held.interrupted = true;
    if (!held.locking && sc_watchdog_trigger(held.watchdog))
        held.mhz = 0;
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

static sc_status lock_watched(const sc_meter *meter, int mhz, sc_error *err)
{
    int socket = held.watchdog;
    if (socket < 0)
        SC_TRY(sc_watchdog_start(meter->uuid, &socket, err));
    held.watchdog = socket;
    held.meter = *meter;
    guard_exits();
    if (!sc_watchdog_tell(socket, true))
        return sc_fail(err, SC_ERR_RUN,
                       "the process that resets the clock after a kill has ended; run this again");
    const sc_status status = meter->api->lock(meter->counter, mhz, err);
    if (status == SC_OK)
        held.mhz = mhz;
    else if (!held.mhz)
        sc_watchdog_tell(socket, false);
    return status;
}

sc_status sc_meter_lock(const sc_meter *meter, int mhz, sc_error *err)
{
    sc_status status = SC_OK;
    held.locking = true;
    if (!held.interrupted && held.mhz != mhz)
        status = lock_watched(meter, mhz, err);
    held.locking = false;
    if (!held.interrupted)
        return status;
    sc_meter_unlock();
    return sc_fail(err, SC_STOPPED, "a signal came");
}

sc_status sc_meter_read(const sc_meter *meter, double *energy_j, sc_error *err)
{
    return meter->api->read(meter->counter, energy_j, err);
}

sc_status sc_meter_open(sc_engine *engine, sc_meter *out, sc_error *err)
{
    double energy_j;
    *out = (sc_meter){.api = engine->backend->meter, .uuid = engine->info.uuid};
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
    if (held.watchdog >= 0)
        close(atomic_exchange(&held.watchdog, -1));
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
