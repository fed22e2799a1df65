#include "mpi/rehearse/writer.h"

#include "base/alloc.h"

int sc_write_work(sc_writer *w, sc_work *work)
{
    sc_script *s = w->script;
    s->works = sc_grow(s->works, s->n_works, sizeof(sc_work *));
    s->works[s->n_works] = work;
    SC_APPEND(s->bindings, s->n_works,
              sc_binding_create(work, w->schedule.defers_weights, w->fp32_only));
    return s->n_works - 1;
}

void sc_write_instruction(sc_writer *w, sc_script_instruction added)
{
    SC_APPEND(w->script->instructions, w->script->n_instructions, added);
}

void sc_write_launch(sc_writer *w, const sc_placed_op *op, sc_pass pass)
{
    sc_script *s = w->script;
    const sc_id key = sc_hash_bytes(SC_HASH_START, op, sizeof *op);
    if (sc_map_get(&s->op_at, key) < 0) {
        sc_map_put(&s->op_at, key, s->n_ops);
        SC_APPEND(s->ops, s->n_ops, *op);
    }
    sc_write_instruction(w, (sc_script_instruction){SC_SCRIPT_LAUNCH, pass,
                                                    (int)sc_map_get(&s->op_at, key),
                                                    s->pool.held_bytes});
}

int sc_write_post(sc_writer *w, sc_stream stream, sc_collective operation, int64_t bytes)
{
    SC_APPEND(w->script->messages[stream], w->script->n_messages[stream],
              (sc_script_message){operation, bytes});
    sc_write_instruction(w, (sc_script_instruction){.kind = SC_SCRIPT_POST, .index = (int)stream});
    return w->script->n_messages[stream];
}

void sc_write_wait(sc_writer *w, sc_stream stream, int ticket)
{
    if (ticket > 0)
        sc_write_instruction(w, (sc_script_instruction){.kind = SC_SCRIPT_WAIT,
                                                        .index = (int)stream,
                                                        .amount = ticket});
}

void sc_write_meeting(sc_writer *w)
{
    for (sc_stream stream = 0; stream < SC_N_STREAMS; stream++)
        sc_write_wait(w, stream, w->script->n_messages[stream]);
    sc_write_instruction(w, (sc_script_instruction){.kind = SC_SCRIPT_MEET});
}
