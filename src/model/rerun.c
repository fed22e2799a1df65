#include "model/rerun.h"

#include "base/alloc.h"
#include "model/traits.h"

sc_mark sc_build_mark(const sc_builder *b)
{
    return (sc_mark){b->work->n_ops, b->work->n_exchanges};
}

void sc_build_rerun(sc_builder *b, int module, sc_mark since)
{
    sc_work *work = b->work;
    if (!(b->job->recompute_modules & module))
        return;
    for (const sc_op *op = work->ops + since.op; op < work->ops + work->n_ops; op++)
        for (int i = 0; i < SC_MAX_OUTPUTS && op->out[i]; i++)
            work->tensors[op->out[i]].rerun = work->tensors[op->out[i]].dropped = true;
    for (int i = since.exchange; i < work->n_exchanges; i++)
        work->exchanges[i].rerun = !work->exchanges[i].backward;
}

void sc_rerun_cores(sc_work *work, int modules)
{
    if (modules && !(modules & SC_MODULE_CORE_ATTN))
        return;
    bool *is_needed = sc_alloc(work->n_tensors, sizeof *is_needed); /* by an op that runs once */
    for (const sc_op *op = work->ops; op < work->ops + work->n_ops; op++) {
        if (op->selective) {
            work->tensors[op->out[0]].rerun |= modules != 0;
            continue;
        }
#pragma GCC unroll 9
        for (int i = 0; i < SC_N_OPERANDS; i++)
            is_needed[sc_op_operand(op, i)] = true;
    }
    for (int t = 1; t < work->n_tensors; t++)
        if (!is_needed[t] && work->tensors[t].role == SC_ACTIVATION)
            work->tensors[t].dropped = true;
    free(is_needed);
}
