/* Built without sanitizers, which cannot follow a change of stack. The compiler's own setjmp makes
 * no system call, and so switches a hundred times faster than swapcontext. */
#include "tests/cuda/emulator/emulator.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

/* Other fibres run during such a call, so its caller may assume nothing about the registers. */
#define OPAQUE __attribute__((noipa)) /* NOLINT(clang-diagnostic-unknown-attributes) */

enum { MAX_THREADS = 1024, STACK_BYTES = 128 << 10 };

typedef enum { READY, AT_SHUFFLE, AT_BARRIER, FINISHED } state;

typedef struct {
    void *resume[5];
    bool exists;
    state state;
    int line;
    float offered, settled; /* in a shuffle */
} fibre;

uint3 threadIdx, blockIdx;
dim3 blockDim, gridDim;
long emulator_atomics;

static fibre fibres[MAX_THREADS], *current;
static char stacks[MAX_THREADS][STACK_BYTES];
static void *scheduler[5];
static sc_cuda_function *running;
static const sc_cuda_task *argument;

static void fail(const char *why)
{
    fprintf(stderr, "emulator: %s, in block %u\n", why, blockIdx.x);
    abort();
}

OPAQUE static void jump(void **to)
{
    __builtin_longjmp(to, 1);
}

OPAQUE static void pause_as(state reason)
{
    current->state = reason;
    if (!__builtin_setjmp(current->resume))
        jump(scheduler);
}

static void live(void)
{
    for (;;) {
        running(*argument);
        pause_as(FINISHED);
    }
}

OPAQUE static void enter(void)
{
    static ucontext_t context;
    if (current->exists)
        jump(current->resume);
    current->exists = true;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = stacks[current - fibres], .ss_size = STACK_BYTES};
    makecontext(&context, live, 0);
    setcontext(&context);
}

OPAQUE static void resume(unsigned thread)
{
    current = &fibres[thread];
    threadIdx = (uint3){thread % blockDim.x, thread / blockDim.x % blockDim.y,
                        thread / blockDim.x / blockDim.y};
    if (!__builtin_setjmp(scheduler))
        enter();
}

void emulator_barrier(int line)
{
    current->line = line;
    pause_as(AT_BARRIER);
}

float emulator_shuffle(unsigned mask, float value, int distance)
{
    if (mask != ~0U || distance < 1 || distance >= SC_CUDA_WARP)
        fail("only shuffles of whole warps are emulated");
    current->offered = value;
    pause_as(AT_SHUFFLE);
    return fibres[(current - fibres) ^ distance].settled;
}

static unsigned nth(unsigned i, unsigned count, bool reverse)
{
    return reverse ? count - 1 - i : i;
}

/* Until all its lanes have finished or wait at a barrier. */
static void run_warp(unsigned first, unsigned lanes, bool reverse)
{
    for (;;) {
        unsigned shuffling = 0;
        for (unsigned i = 0; i < lanes; i++) {
            const unsigned thread = first + nth(i, lanes, reverse);
            if (fibres[thread].state == READY)
                resume(thread);
            shuffling += fibres[thread].state == AT_SHUFFLE;
        }
        if (shuffling == 0)
            return;
        if (shuffling < SC_CUDA_WARP)
            fail("a lane is missing from a shuffle");
        for (fibre *f = fibres + first; f < fibres + first + lanes; f++) {
            f->settled = f->offered;
            f->state = READY;
        }
    }
}

/* False once all have finished. */
static bool open_barrier(unsigned threads)
{
    for (const fibre *f = fibres; f < fibres + threads; f++)
        if (f->state != fibres->state || (f->state == AT_BARRIER && f->line != fibres->line))
            fail("a thread is missing from a barrier");
    const bool waiting = fibres->state == AT_BARRIER;
    for (fibre *f = fibres; f < fibres + threads; f++)
        f->state = READY;
    return waiting;
}

void emulator_launch(sc_cuda_function *kernel, const sc_cuda_task *task, dim3 grid, dim3 block)
{
    const char *order = getenv("EMULATOR_ORDER");
    const bool reverse = order && strcmp(order, "reverse") == 0;
    const unsigned threads = block.x * block.y * block.z, blocks = grid.x * grid.y * grid.z;
    const unsigned warps = (threads + SC_CUDA_WARP - 1) / SC_CUDA_WARP;
    running = kernel;
    argument = task;
    gridDim = grid;
    blockDim = block;
    for (unsigned i = order && strcmp(order, "last") == 0 ? blocks - 1 : 0; i < blocks; i++) {
        const unsigned b = nth(i, blocks, reverse);
        blockIdx = (uint3){b % grid.x, b / grid.x % grid.y, b / grid.x / grid.y};
        do
            for (unsigned w = 0; w < warps; w++) {
                const unsigned first = nth(w, warps, reverse) * SC_CUDA_WARP,
                               left = threads - first;
                run_warp(first, left < SC_CUDA_WARP ? left : SC_CUDA_WARP, reverse);
            }
        while (open_barrier(threads));
    }
}
