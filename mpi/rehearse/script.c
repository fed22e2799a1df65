#include "mpi/rehearse/script.h"

#include <stdlib.h>

bool sc_script_shares_embedding(const sc_rehearsal *plan, int pipeline_rank)
{
    for (int i = 0; i < plan->model->n_cutpoints; i++) {
        const sc_layer *layer = &plan->model->layers[plan->model->layer_of[i]];
        for (int part = 0; part < layer->n_parts; part++)
            if (layer->parts[part].tied && sc_rehearsal_rank_of(plan, i) > 0 &&
                (pipeline_rank == 0 || pipeline_rank == sc_rehearsal_rank_of(plan, i)))
                return true;
    }
    return false;
}

void sc_script_free(sc_script *script)
{
    for (int i = 0; i < script->n_works; i++) {
        sc_binding_free(&script->bindings[i]);
        sc_work_free(script->works[i]);
    }
    for (sc_stream stream = 0; stream < SC_N_STREAMS; stream++)
        free(script->messages[stream]);
    free(script->works);
    free(script->bindings);
    free(script->ops);
    free(script->instructions);
    sc_map_free(&script->op_at);
    sc_pool_free(&script->pool);
    *script = (sc_script){0};
}
