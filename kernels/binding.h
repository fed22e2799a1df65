/* What a work asks of whoever lays out its memory: a buffer for each tensor's value and gradient,
 * what to fill it with, and each op's call on those buffers. */
#ifndef SC_BINDING_H
#define SC_BINDING_H
#include "kernels/loader.h"
#include "model/lifetime.h"

/* Random contents, of the sizes that training sees: near-zero operands run faster on a GPU. */
typedef struct {
    int64_t count;
    sc_dtype dtype;
    float low, high; /* of floats */
    int64_t limit;   /* of indexes, as in sc_tensor */
} sc_filling;

static inline int64_t sc_filling_bytes(const sc_filling *filling)
{
    return filling->count * sc_dtype_bytes(filling->dtype);
}

/* Leaves a mask as it is. */
sc_status sc_filling_apply(const sc_filling *filling, sc_engine *engine, void *to, uint64_t seed,
                           sc_error *err);

typedef struct {
    char *data; /* the caller's to set */
    sc_filling filling;
    bool given; /* no op of this work overwrites it, so it must be filled */
} sc_buffer;

typedef struct {
    const sc_work *work; /* borrowed */
    sc_lifetime *lives;
    sc_buffer *buffers; /* tensor t's value is at 2t, and its own gradient at 2t + 1 */
} sc_binding;

/* `deferred` is as for sc_lifetimes_of, and `fp32_only` the device's. */
sc_binding sc_binding_create(const sc_work *work, bool deferred, bool fp32_only);
void sc_binding_free(sc_binding *binding);

/* Where in `buffers` it is: a term may have the gradient of its sum. */
int sc_binding_index(const sc_binding *binding, int tensor, bool gradient);

bool sc_binding_launches(const sc_binding *binding, int op, sc_pass pass);
sc_call sc_binding_call(const sc_binding *binding, int op);

#endif
