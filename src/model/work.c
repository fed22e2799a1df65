#include "model/work.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "base/limits.h"
#include "base/units.h"

/* A search lowers thousands of layers, so each list starts with room for a usual one. */
enum { USUAL_ITEMS = 128 };

static void *with_room(void *items, int count, size_t size)
{
    if (!items)
        return sc_or_abort(malloc(USUAL_ITEMS * size));
    return count < USUAL_ITEMS ? items : sc_grow(items, count, size);
}

sc_work *sc_work_create(int batch, int seq_len, sc_dtype gradient_dtype)
{
    sc_work *work = sc_alloc(1, sizeof *work);
    *work = (sc_work){.batch = batch, .seq_len = seq_len, .gradient_dtype = gradient_dtype};
    sc_work_add_tensor(work, (sc_tensor){.role = SC_DATA});
    return work;
}

void sc_work_free(sc_work *work)
{
    if (!work)
        return;
    sc_work_free(work->longest);
    free(work->tensors);
    free(work->ops);
    free(work->exchanges);
    free(work);
}

int sc_work_add_tensor(sc_work *work, sc_tensor tensor)
{
    work->tensors = with_room(work->tensors, work->n_tensors, sizeof tensor);
    work->tensors[work->n_tensors] = tensor;
    return work->n_tensors++;
}

int sc_work_add_op(sc_work *work, sc_op op)
{
    work->ops = with_room(work->ops, work->n_ops, sizeof op);
    sc_op *own = &work->ops[work->n_ops];
    *own = op;
    own->batch = SC_MAX(op.batch, 1);
    own->heads = SC_MAX(op.heads, 1);
    own->kv_heads = op.kv_heads ? op.kv_heads : own->heads;
    own->groups = SC_MAX(op.groups, 1);
    own->repeats = SC_MAX(op.repeats, 1);
    return work->n_ops++;
}

void sc_work_add_exchange(sc_work *work, sc_exchange exchange)
{
    exchange.count = SC_MAX(exchange.count, 1);
    work->exchanges = with_room(work->exchanges, work->n_exchanges, sizeof exchange);
    work->exchanges[work->n_exchanges++] = exchange;
}

sc_view sc_work_whole(const sc_work *work, int tensor)
{
    return (sc_view){.tensor = tensor, .cols = work->tensors[tensor].cols};
}

sc_status sc_work_check(const sc_work *work, sc_error *err)
{
    int64_t bytes = 0;
    for (int t = 1; t < work->n_tensors; t++)
        bytes = sc_add(bytes, sc_tensor_bytes(&work->tensors[t]));
    if (bytes > SC_MAX_WORK_BYTES)
        return sc_fail(err, SC_ERR_INPUT,
                       "its tensors exceed %s; use a smaller --seq-len, --microbatch or model",
                       sc_label_bytes(SC_MAX_WORK_BYTES).text);
    return SC_OK;
}

static sc_view add_vector(sc_work *work, int64_t length, sc_dtype dtype, sc_role role)
{
    const sc_tensor vector = {.rows = 1, .cols = length, .dtype = dtype, .role = role};
    return sc_work_whole(work, sc_work_add_tensor(work, vector));
}

sc_work *sc_work_create_update(const sc_job *job, int64_t parameters)
{
    const sc_dtype dtype = sc_job_dtype(job);
    const sc_dtype state = sc_job_has_master(job) ? SC_FP32 : dtype;
    sc_work *work = sc_work_create(0, 0, sc_job_gradient_dtype(job));
    parameters = SC_MIN(parameters, 1 << 26);
    sc_op op = {
        .kind = SC_OP_UPDATE, .optimizer = job->optimizer, .a = dtype == SC_FP16 ? 1024 : 1};
    op.in[0] = add_vector(work, parameters, dtype, SC_PARAMETER);
    if (state != dtype)
        op.in[1] = add_vector(work, parameters, state, SC_STATE);
    for (int i = 0; i < sc_optimizer_moments(job->optimizer); i++)
        op.in[2 + i] = add_vector(work, parameters, state, SC_STATE);
    sc_work_add_op(work, op);
    return work;
}
