#include "profile/coverage.h"

#include "base/alloc.h"
#include "base/map.h"

static sc_id key_of(const sc_covered_layer *layer)
{
    const sc_layer_row *row = layer->row;
    const sc_job *job = &layer->job->settings;
    const int numbers[] = {row->first,    row->last,          row->shard.microbatch,
                           row->shard.tp, row->shard.cp,      row->shard.ep,
                           job->seq_len,  (int)job->precision};
    /* A table's rows replace each other. A model's differ only where their work does. */
    const sc_id ids[] = {layer->model->id, layer->class_row->id,
                         layer->model->definition[0] ? row->work : 0};
    return sc_hash_bytes(sc_hash_bytes(SC_HASH_START, numbers, sizeof numbers), ids, sizeof ids);
}

sc_covered_layer *sc_covered_layers(const sc_profile *profile, int *count)
{
    sc_covered_layer *layers = sc_alloc_growing(0, sizeof *layers);
    sc_timings *timings = sc_timings_create(profile);
    sc_map layer_at = {0};
    *count = 0;
    for (int64_t c = 0; c < profile->n_classes; c++)
        for (int64_t i = 0; i < profile->n_layers; i++) {
            const sc_layer_row *row = &profile->layers[i];
            const sc_job_row *job = sc_profile_job(profile, row->run);
            const sc_covered_layer layer = {
                row, job, sc_profile_model(profile, job->model), &profile->classes[c],
                sc_timings_find(timings, profile->classes[c].id, row->work)};
            const int64_t at = sc_map_get(&layer_at, key_of(&layer));
            if (layer.timing.found && at < 0) {
                sc_map_put(&layer_at, key_of(&layer), *count);
                SC_APPEND(layers, *count, layer);
            } else if (layer.timing.found &&
                       sc_profile_run_time(profile, row->run) >=
                           sc_profile_run_time(profile, layers[at].row->run)) {
                layers[at] = layer;
            }
        }
    sc_map_free(&layer_at);
    sc_timings_free(timings);
    return layers;
}
