/* Gives a script its memory and kernels, and plays it. */
#include "mpi/rehearse/rehearse.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "base/clock.h"
#include "base/stats.h"
#include "mpi/rehearse/step.h"
#include "mpi/rehearse/streams.h"
#include "mpi/subgroup.h"

#define PULSE_S 0.05

typedef struct {
    sc_call call;
    sc_kernel *kernel;
    int64_t workspace_bytes;
} prepared_op;

typedef struct {
    sc_world *world;
    sc_engine *engine;
    const sc_device_api *api;
    const sc_rehearsal_hooks *hooks;
    sc_script script;
    int64_t *offsets; /* for each block; [0] stands in for those that a pass does not touch */
    void *memory, *workspace;
    prepared_op *ops;
    sc_streams *streams; /* NULL while it plays alone */
    sc_subgroup everyone;
    bool launched; /* since the last wait for the device */
    double pulse_s;
} player;

static char *address_of(const player *p, int block)
{
    return (char *)p->memory + p->offsets[block];
}

/* `lasting`: only what steps change for good, so that every step meets the same values. */
static sc_status fill_blocks(player *p, bool lasting, sc_error *err)
{
    uint64_t seed = 1;
    for (int block = 1; block <= p->script.pool.n_blocks; block++) {
        const sc_block_use *use = sc_pool_block(&p->script.pool, block);
        if (lasting ? use->holders > 0 : !use->inside)
            SC_TRY(sc_filling_apply(&use->filling, p->engine, address_of(p, block),
                                    sc_random_next(&seed), err));
        sc_world_pulse(p->world, true);
    }
    return SC_OK;
}

static sc_status prepare(player *p, const sc_placed_op *placed, prepared_op *out, sc_error *err)
{
    const sc_binding *binding = &p->script.bindings[placed->binding];
    const sc_op *op = &binding->work->ops[placed->op];
    /* Two operands may be one buffer, so the blocks that the pass touches are set last. */
    for (int touched = 0; touched < 2; touched++)
        for (int i = 0; i < 2 * SC_N_OPERANDS; i++) {
            const int index = sc_binding_index(binding, sc_op_operand(op, i / 2), i % 2);
            const int block = placed->blocks[i / 2][i % 2];
            if ((block > 0) == touched)
                binding->buffers[index].data = address_of(p, block);
        }
    sc_kernel_needs needs = {0};
    out->call = sc_binding_call(binding, placed->op);
    SC_TRY(p->api->prepare(p->engine->device, &out->call, &out->kernel, &needs, err));
    out->workspace_bytes = needs.workspace_bytes;
    return SC_OK;
}

static sc_status set_up(player *p, sc_rehearsed *out, sc_error *err)
{
    const sc_script *script = &p->script;
    p->offsets = sc_alloc(script->pool.n_blocks + 1, sizeof *p->offsets);
    for (int block = 1; block <= script->pool.n_blocks; block++) {
        const sc_block_use *use = sc_pool_block(&script->pool, block);
        const int64_t bytes = sc_filling_bytes(&use->filling);
        p->offsets[block] =
            use->inside ? p->offsets[use->inside] + use->offset : out->allocated_bytes;
        out->allocated_bytes =
            sc_add(out->allocated_bytes, sc_round_up(bytes, SC_BUFFER_ALIGNMENT));
    }
    SC_TRY(p->api->allocate(p->engine->device, out->allocated_bytes, &p->memory, err));
    SC_TRY(fill_blocks(p, false, err));

    int64_t workspace_bytes = 0;
    p->ops = sc_alloc(script->n_ops, sizeof *p->ops);
    for (int i = 0; i < script->n_ops; i++) {
        SC_TRY(prepare(p, &script->ops[i], &p->ops[i], err));
        workspace_bytes = SC_MAX(workspace_bytes, p->ops[i].workspace_bytes);
        sc_world_pulse(p->world, true);
    }
    out->allocated_bytes += workspace_bytes;
    return workspace_bytes
               ? p->api->allocate(p->engine->device, workspace_bytes, &p->workspace, err)
               : SC_OK;
}

static sc_status launch(player *p, const sc_script_instruction *instruction, sc_error *err)
{
    const prepared_op *op = &p->ops[instruction->index];
    sc_status status = SC_OK;
    if (p->streams)
        sc_streams_step_away(p->streams);
    for (int r = 0; r < op->call.op.repeats && status == SC_OK; r++)
        status =
            p->api->launch(p->engine->device, op->kernel, instruction->pass, p->workspace, err);
    if (p->streams)
        sc_streams_return(p->streams);
    p->launched = true;
    if (sc_clock_now_s() > p->pulse_s + PULSE_S) {
        sc_world_pulse(p->world, false);
        p->pulse_s = sc_clock_now_s();
    }
    return status;
}

/* A download waits for the launches, and unlike the timer it leaves the caches alone. */
static sc_status wait_for_device(player *p, sc_error *err)
{
    char byte;
    const bool launched = p->launched;
    p->launched = false;
    return launched ? p->api->download(p->engine->device, &byte, p->memory, 1, err) : SC_OK;
}

/* Adds its waits for other stages to *idle_s. */
static sc_status follow(player *p, const sc_script_instruction *instruction, double *idle_s,
                        sc_error *err)
{
    if (instruction->kind == SC_SCRIPT_LAUNCH)
        return launch(p, instruction, err);
    SC_TRY(wait_for_device(p, err));
    if (instruction->kind == SC_SCRIPT_HOOK)
        return p->hooks->before_instruction(p->hooks->context, instruction->index, err);
    const sc_stream stream = (sc_stream)instruction->index;
    const double since_s = sc_clock_now_s();
    if (instruction->kind == SC_SCRIPT_POST)
        sc_streams_post(p->streams, stream);
    else if (instruction->kind == SC_SCRIPT_WAIT)
        sc_streams_wait(p->streams, stream, (int)instruction->amount);
    else
        sc_subgroup_max(&p->everyone, &(double){0}, 1);
    if (instruction->kind == SC_SCRIPT_MEET || stream == SC_STREAM_FORWARD_IN ||
        stream == SC_STREAM_BACKWARD_IN)
        *idle_s += sc_clock_now_s() - since_s;
    return SC_OK;
}

/* A GPU loads each kernel at its first launch, which can deadlock with a waiting receive. */
static sc_status launch_alone(player *p, sc_error *err)
{
    for (int i = 0; i < p->script.n_instructions; i++)
        if (p->script.instructions[i].kind == SC_SCRIPT_LAUNCH)
            SC_TRY(launch(p, &p->script.instructions[i], err));
    return wait_for_device(p, err);
}

static sc_status mark_step(const player *p, int step, bool ended, sc_error *err)
{
    return p->hooks && step >= 0 ? p->hooks->at_step(p->hooks->context, step, ended, err) : SC_OK;
}

static sc_status play_step(player *p, int step, double *step_s, double *busy_s, int64_t *peak_bytes,
                           sc_error *err)
{
    p->launched = true;
    SC_TRY(wait_for_device(p, err));
    sc_subgroup_max(&p->everyone, &(double){0}, 1);
    SC_TRY(mark_step(p, step, false, err));
    const double start_s = sc_clock_now_s();
    double idle_s = 0;
    for (const sc_script_instruction *instruction = p->script.instructions;
         instruction < p->script.instructions + p->script.n_instructions; instruction++) {
        SC_TRY(follow(p, instruction, &idle_s, err));
        if (instruction->kind == SC_SCRIPT_LAUNCH)
            *peak_bytes = SC_MAX(*peak_bytes,
                                 instruction->amount + p->ops[instruction->index].workspace_bytes);
    }
    *step_s = sc_clock_now_s() - start_s;
    *busy_s = *step_s - idle_s;
    sc_subgroup_max(&p->everyone, step_s, 1);
    return mark_step(p, step, true, err);
}

static void play(player *p, const sc_rehearsal_steps *steps, sc_rehearsed *out)
{
    double *busy_s = sc_alloc(steps->count, sizeof *busy_s);
    for (int step = -1; step < steps->count; step++) {
        sc_error err;
        const int at = SC_MAX(step, 0);
        const double start_s = sc_clock_now_s();
        if ((step >= 0 && fill_blocks(p, true, &err) != SC_OK) ||
            play_step(p, step, &steps->times_s[at], &busy_s[at], &out->peak_bytes, &err) != SC_OK)
            sc_world_abort(p->world, err.message);
        if (steps->progress)
            steps->progress(steps->context, step + 1, steps->count,
                            (sc_clock_now_s() - start_s) * (steps->count - step - 1));
    }
    out->busy_s = sc_median(busy_s, steps->count);
    free(busy_s);
}

static sc_status get_ready(player *p, const sc_rehearsal *plan, sc_rehearsed *out, sc_error *err)
{
    SC_TRY(sc_script_write(plan, out->pipeline_rank, p->engine->info.fp32_only, &p->script, err));
    SC_TRY(sc_streams_check(p->engine->backend, &p->script, err));
    sc_status status = set_up(p, out, err);
    if (status == SC_OK && p->engine->backend->n_transports > 0)
        status = launch_alone(p, err);
    if (status != SC_ERR_MEMORY)
        return status;
    const sc_error cause = *err;
    return sc_fail(err, SC_ERR_RUN,
                   "pipeline rank %d ran out of memory (%s); plan again with a smaller --memory",
                   out->pipeline_rank, cause.message);
}

static void tear_down(player *p)
{
    for (int i = 0; p->ops && i < p->script.n_ops; i++)
        if (p->ops[i].kernel)
            p->api->discard(p->engine->device, p->ops[i].kernel);
    if (p->workspace)
        p->api->release(p->engine->device, p->workspace);
    if (p->memory)
        p->api->release(p->engine->device, p->memory);
    free(p->ops);
    free(p->offsets);
    sc_script_free(&p->script);
}

sc_status sc_rehearse(sc_world *world, sc_engine *engine, const sc_rehearsal *plan,
                      const sc_rehearsal_steps *steps, sc_rehearsed *out, sc_error *err)
{
    const int rank = sc_world_rank(world), size = sc_world_size(world);
    int *ranks = sc_alloc(size, sizeof *ranks);
    for (int i = 0; i < size; i++)
        ranks[i] = i;
    player p = {.world = world,
                .engine = engine,
                .api = &engine->backend->device,
                .hooks = plan->hooks,
                .everyone = {world, ranks, size, rank}};
    *out = (sc_rehearsed){.pipeline_rank = sc_rehearsal_coordinates(plan, rank).pipeline};

    sc_world_set_phase(world, "rehearsal");
    sc_status status = sc_world_meet(world, get_ready(&p, plan, out, err), err);
    if (status == SC_OK) {
        p.streams = sc_streams_join(world, engine, plan, &p.script);
        play(&p, steps, out);
        sc_streams_leave(p.streams);
        status = sc_world_meet(world, SC_OK, err);
    }
    tear_down(&p);
    free(ranks);
    return status;
}
