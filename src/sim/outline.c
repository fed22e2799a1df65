#include "sim/outline.h"

#include "base/arith.h"
#include "base/map.h"

#include <math.h>

/* Shares of the mean block's time and parameters, below which a block is left out of the count. So
 * DeepSeek's three dense blocks do not make its others look small. */
#define LIGHT_TIME 0.7
#define LIGHT_PARAMETERS 0.5

static double work_s(const sc_layer_cost *layer)
{
    return layer->pass_s[SC_FORWARD] + layer->pass_s[SC_INPUT_GRAD] + layer->pass_s[SC_WEIGHT_GRAD];
}

static void lower(double *least, double value, bool is_first)
{
    *least = is_first || value < *least ? value : *least;
}

static void add_block(sc_outline *o, const sc_layer_cost *layer, const sc_footprint *f, int uses)
{
    const bool first = o->count == 0;
    const double saved = (double)(f->saved_bytes - f->table_bytes - f->logit_bytes);
    lower(&o->forward_s, layer->pass_s[SC_FORWARD], first);
    lower(&o->backward_s, layer->pass_s[SC_INPUT_GRAD], first);
    lower(&o->weights_s, layer->pass_s[SC_WEIGHT_GRAD], first);
    lower(&o->selective_s, layer->selective_s, first);
    lower(&o->update_s, f->parameters ? layer->pass_s[SC_UPDATE] / (double)f->parameters : 0,
          first);
    lower(&o->saved_bytes, saved, first);
    lower(&o->unselected_bytes, sc_larger(saved - (double)f->selective_bytes, 0), first);
    lower(&o->deferred_bytes, f->logits ? 0 : (double)f->deferred_bytes, first);
    lower(&o->input_bytes, (double)f->input_bytes, first);
    lower(&o->working_bytes, f->logits ? 0 : (double)SC_MIN(f->working_bytes, f->deferring_bytes),
          first);
    for (sc_parameter_class c = 0; c < SC_N_PARAMETER_CLASSES; c++)
        lower(&o->parameters[c], sc_parameters_in(f, c, false), first);
    o->has_experts = (first || o->has_experts) && f->expert_parameters > 0;
    o->ep_traffic_s = sc_larger(o->ep_traffic_s, layer->axes[SC_AXIS_EP].s);
    o->count += uses;
}

sc_outline sc_outline_of(const sc_costs *costs, const sc_shard_cost *quick,
                         const sc_shard_cost *lean)
{
    sc_outline o = {.all_s = quick->total_s, .output_bytes = (double)quick->least_output_bytes};
    const int first = costs->layer_of[0], last = costs->layer_of[costs->n_cutpoints - 1];
    double light_in_s = INFINITY, light_back_s = INFINITY;
    double blocks = 0, blocks_s = 0, parameters[SC_N_PARAMETER_CLASSES] = {0};
    for (int i = 0; i < costs->n_layers; i++) {
        const sc_layer_cost *layer = quick->layers[i];
        const double uses = layer->is_block ? costs->uses[i] : 0;
        blocks += uses;
        blocks_s += uses * work_s(layer);
        for (sc_parameter_class c = 0; c < SC_N_PARAMETER_CLASSES; c++)
            parameters[c] += uses * sc_parameters_in(&layer->footprint, c, false);
        o.all_rerun_s += uses * layer->pass_s[SC_FORWARD];
        o.all_weights_s += costs->uses[i] * layer->pass_s[SC_WEIGHT_GRAD];
    }
    for (int i = 0; i < costs->n_layers; i++) {
        const sc_layer_cost *layer = quick->layers[i];
        bool counts = layer->is_block && work_s(layer) * blocks >= LIGHT_TIME * blocks_s;
        for (sc_parameter_class c = 0; c < SC_N_PARAMETER_CLASSES; c++)
            counts &= sc_parameters_in(&layer->footprint, c, false) * blocks >=
                      LIGHT_PARAMETERS * parameters[c];
        if (counts) {
            add_block(&o, layer, &lean->layers[i]->footprint, costs->uses[i]);
            o.counted = sc_key_add(o.counted, &i, sizeof i);
            continue;
        }
        const int between = costs->uses[i] - (layer->is_block ? 0 : (i == first) + (i == last));
        if (between > 0) {
            o.n_light += between;
            o.light_end = SC_MAX(o.light_end, costs->ends[i]);
            light_in_s = sc_smaller(light_in_s, layer->pass_s[SC_FORWARD]);
            light_back_s = sc_smaller(light_back_s, work_s(layer) - layer->pass_s[SC_FORWARD]);
        }
        if (layer->is_block) {
            o.light_s += costs->uses[i] * work_s(layer);
            o.light_forward_s += costs->uses[i] * layer->pass_s[SC_FORWARD];
            o.light_selective_s += costs->uses[i] * layer->selective_s;
        }
    }
    if (o.forward_s > 0 && o.backward_s > 0)
        o.light_share = sc_smaller(
            sc_smaller(light_in_s / o.forward_s, light_back_s / (o.backward_s + o.weights_s)), 1);
    const sc_layer_cost *embedding = quick->layers[first];
    if (!embedding->is_block && costs->n_cutpoints > 1)
        o.embedding_parameters = sc_parameters_in(&embedding->footprint, SC_DENSE, false);
    const sc_layer_cost *head = quick->layers[last];
    if (!head->is_block) {
        o.head_s = work_s(head);
        o.head_weights_s = head->pass_s[SC_WEIGHT_GRAD];
        o.head_parameters = sc_parameters_in(&head->footprint, SC_DENSE, false);
        o.tied_parameters = (double)head->footprint.tied_parameters;
    }
    for (sc_parameter_class c = 0; c < SC_N_PARAMETER_CLASSES; c++)
        o.all_parameters[c] = quick->parameters[c];
    return o;
}

void sc_outline_slim(sc_outline *o, sc_outline other)
{
    lower(&o->saved_bytes, other.saved_bytes, false);
    lower(&o->unselected_bytes, other.unselected_bytes, false);
    lower(&o->deferred_bytes, other.deferred_bytes, false);
    lower(&o->working_bytes, other.working_bytes, false);
}

void sc_outline_hasten(sc_outline *o, sc_outline other)
{
    const double gain_s = sc_larger(o->forward_s - other.forward_s, 0);
    o->forward_s -= gain_s;
    o->backward_s += gain_s;
    lower(&o->selective_s, other.selective_s, false);
    lower(&o->light_forward_s, other.light_forward_s, false);
    lower(&o->light_selective_s, other.light_selective_s, false);
    lower(&o->all_rerun_s, other.all_rerun_s, false);
}

void sc_outline_retime(sc_outline *o, const sc_outline *other)
{
    if (o->counted != other->counted) /* They are not of the same blocks. */
        return;
    const sc_outline own = *o;
    *o = *other;
    o->selective_s = own.selective_s;
    o->light_selective_s = own.light_selective_s;
    o->unselected_bytes = own.unselected_bytes;
    sc_outline_slim(o, own);
}

void sc_outline_slow_experts(sc_outline *o, sc_op_times more, bool may_overlap)
{
    const double all_s = more.of[SC_FORWARD] + more.of[SC_INPUT_GRAD] + more.of[SC_WEIGHT_GRAD],
                 hidden_s =
                     may_overlap ? sc_smaller(SC_EP_OVERLAP_SHARE * all_s, o->ep_traffic_s) : 0;
    if (all_s <= 0)
        return;
    o->light_share /= 1 + all_s / sc_smaller(o->forward_s, o->backward_s + o->weights_s);
    o->forward_s += more.of[SC_FORWARD] - hidden_s / 2;
    o->backward_s += more.of[SC_INPUT_GRAD] - hidden_s / 2;
    o->weights_s += more.of[SC_WEIGHT_GRAD];
    o->all_s += o->count * (all_s - hidden_s);
    o->all_weights_s += o->count * more.of[SC_WEIGHT_GRAD];
    o->all_rerun_s += o->count * (more.of[SC_FORWARD] - hidden_s / 2);
}

sc_outline sc_outline_scaled(const sc_outline *outline, double sequences)
{
    sc_outline o = *outline;
    o.forward_s *= sequences;
    o.backward_s *= sequences;
    o.weights_s *= sequences;
    o.selective_s *= sequences;
    o.saved_bytes *= sequences;
    o.unselected_bytes *= sequences;
    o.input_bytes *= sequences;
    o.deferred_bytes *= sequences;
    o.head_weights_s *= sequences;
    o.working_bytes *= sequences;
    o.output_bytes *= sequences;
    o.ep_traffic_s *= sequences;
    o.head_s *= sequences;
    o.light_s *= sequences;
    o.light_forward_s *= sequences;
    o.light_selective_s *= sequences;
    o.all_s *= sequences;
    o.all_weights_s *= sequences;
    o.all_rerun_s *= sequences;
    return o;
}
