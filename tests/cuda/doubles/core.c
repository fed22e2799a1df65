#include "tests/cuda/doubles/doubles.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MAX_BUFFERS = 1024, ALIGNMENT = 256, SPARSE_BYTES = 1 << 30 };

double_state doubles = {.backed_bytes = 8 << 20};
static double_buffer buffers[MAX_BUFFERS];
static int n_buffers;

void double_violation(const char *call, const char *rule)
{
    fprintf(stderr, "mock: %s requires %s\n", call, rule);
    abort();
}

bool double_is(const char *variable, const char *value)
{
    const char *text = getenv(variable);
    return text && strcmp(text, value) == 0;
}

int64_t double_setting(const char *variable, int64_t otherwise)
{
    const char *text = getenv(variable);
    return text ? (int64_t)strtod(text, NULL) : otherwise;
}

bool double_fails(const char *call)
{
    if (double_is("DOUBLE_CRASH", call))
        raise(SIGKILL);
    if (++doubles.calls != doubles.fail_at && !double_is("DOUBLE_FAIL", call) && !doubles.faulted)
        return false;
    doubles.failed = call;
    return true;
}

void *double_handle(size_t bytes)
{
    doubles.handles++;
    return calloc(1, bytes);
}

void double_drop(void *handle)
{
    REQUIRE(handle);
    doubles.handles--;
    free(handle);
}

/* A job that is aborted cannot tidy up. */
__attribute__((destructor)) static void check_for_leaks(void)
{
    if (doubles.handles == 0 || doubles.faulted || getenv("DOUBLE_FAIL") || getenv("DOUBLE_HANG"))
        return;
    fprintf(stderr, "mock: %ld handles or buffers were leaked\n", doubles.handles);
    _exit(99);
}

static bool is_on_heap(const double_buffer *buffer)
{
    return buffer->backed && buffer->bytes < SPARSE_BYTES;
}

/* Real buffers come from the heap, where ASan guards them, and start as NaN. */
void *double_allocate(size_t bytes, double_place place)
{
    REQUIRE(n_buffers < MAX_BUFFERS && bytes > 0);
    double_buffer made = {
        .bytes = bytes, .place = place, .backed = (int64_t)bytes <= doubles.backed_bytes};
    void *start = NULL;
    if (is_on_heap(&made)) {
        const int refused = posix_memalign(&start, ALIGNMENT, bytes);
        REQUIRE(!refused);
        memset(start, 0xff, bytes);
    } else {
        start = mmap(NULL, bytes, made.backed ? PROT_READ | PROT_WRITE : PROT_NONE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        REQUIRE(start != MAP_FAILED);
    }
    made.start = start;
    buffers[n_buffers++] = made;
    doubles.handles++;
    doubles.used_bytes += place == ON_DEVICE ? (int64_t)bytes : 0;
    return start;
}

void double_free(void *start, double_place place)
{
    double_buffer *buffer = double_find(start, 1);
    REQUIRE(buffer && buffer->start == start && buffer->place == place);
    if (is_on_heap(buffer))
        free(start);
    else
        munmap(start, buffer->bytes);
    doubles.handles--;
    doubles.used_bytes -= place == ON_DEVICE ? (int64_t)buffer->bytes : 0;
    *buffer = buffers[--n_buffers];
}

double_buffer *double_find(const void *start, size_t bytes)
{
    for (double_buffer *buffer = buffers; buffer < buffers + n_buffers; buffer++) {
        const size_t offset = (uintptr_t)start - (uintptr_t)buffer->start;
        if (offset < buffer->bytes) {
            REQUIRE(bytes <= buffer->bytes - offset);
            return buffer;
        }
    }
    return NULL;
}

/* The first buffer that is only an address is the one that evicts the cache. Beside a second, the
 * small ones hold nothing that could be right, and computing them would slow every warm-up. */
static bool is_only_timing(void)
{
    int unbacked = 0;
    for (const double_buffer *buffer = buffers; buffer < buffers + n_buffers; buffer++)
        unbacked += !buffer->backed;
    return unbacked > 1;
}

bool double_touch(const void *start, size_t bytes)
{
    const double_buffer *buffer = double_find(start, bytes);
    REQUIRE(buffer && buffer->place == ON_DEVICE);
    return buffer->backed && !is_only_timing();
}

/* A name is a number, or a UUID whose last two digits are one. */
int double_visible_gpus(double_gpu *gpus)
{
    const int installed = (int)double_setting("DOUBLE_GPUS", 8);
    const char *names = getenv("CUDA_VISIBLE_DEVICES");
    const int first = (int)double_setting("DOUBLE_FIRST_GPU", 0);
    int count = 0;
    for (; !names && count < installed; count++)
        gpus[count] = (double_gpu){first + count, -1};
    while (names && *names && count < DOUBLE_MAX_GPUS) {
        const size_t length = strcspn(names, ",");
        const int number = (int)strtol(length > 2 ? names + length - 2 : names, NULL, 10);
        gpus[count++] = *names == 'M' ? (double_gpu){0, number} : (double_gpu){first + number, -1};
        names += length + (names[length] == ',');
    }
    return count;
}
