/* --offload: state and activations that lie on the host, as in ZeRO-Offload (Ren et al., 2021) and
 * ZeRO-Infinity (Rajbhandari et al., 2021). For use inside src/sim.
 *
 * The optimizer's step runs on the CPUs: gradients go there, and new weights come back. Sharded
 * gradients go as soon as they are reduced, and add up there. Offloaded weights come for each pass.
 * A block's saved tensors leave after its forward pass and return for its backward pass. */
#ifndef SC_SIM_OFFLOAD_H
#define SC_SIM_OFFLOAD_H
#include "sim/state.h"

/* Of the bytes that a rank holds for each parameter, those that stay on the device. */
static inline sc_state_bytes sc_offload_on_device(int offload, const sc_sharding *sharding,
                                                  sc_state_bytes held)
{
    const bool steps_on_host = offload & SC_OFFLOAD_OPTIMIZER;
    return (sc_state_bytes){offload & SC_OFFLOAD_WEIGHTS ? 0 : held.weights,
                            steps_on_host && sharding->splits_gradients ? 0 : held.gradients,
                            steps_on_host ? 0 : held.optimizer};
}

/* What the host holds for each parameter, given all that the rank has of it. */
double sc_offload_host_bytes(const sc_sim *sim, sc_parameter_class c, sc_state_bytes held);

/* The optimizer's step on the host, for so many parameters of each class before ZeRO. */
double sc_offload_update_s(const sc_sim *sim, const sc_kind_state *kind, const double *parameters);

/* Adds the copies to a layer's times, and moves its saved tensors. */
void sc_offload_layer(const sc_sim *sim, const sc_kind_state *kind, const sc_layer_cost *cost,
                      sc_layer_figures *figures);

#endif
