#include "energy/table.h"

#include "base/alloc.h"

sc_energy_table *sc_energy_table_create(int n_stages)
{
    sc_energy_table *table = sc_alloc(1, sizeof *table);
    *table = (sc_energy_table){.n_stages = n_stages,
                               .costs = sc_alloc(n_stages * SC_N_ACTIONS, sizeof *table->costs),
                               .tail_s = sc_alloc(n_stages, sizeof *table->tail_s),
                               .pipelines = 1};
    return table;
}

void sc_energy_table_free(sc_energy_table *table)
{
    if (!table)
        return;
    for (int i = 0; i < table->n_stages * SC_N_ACTIONS; i++)
        free(table->costs[i].points);
    free(table->tail_s);
    free(table->costs);
    free(table);
}

sc_instruction_costs *sc_energy_table_at(const sc_energy_table *table, int stage, sc_action action)
{
    return &table->costs[stage * SC_N_ACTIONS + (int)action];
}

void sc_energy_table_add(sc_energy_table *table, int stage, sc_action action,
                         sc_operating_point point)
{
    sc_instruction_costs *costs = sc_energy_table_at(table, stage, action);
    SC_APPEND(costs->points, costs->count, point);
}

double sc_energy_table_most_w(const sc_energy_table *table)
{
    double most_w = 0;
    for (int i = 0; i < table->n_stages * SC_N_ACTIONS; i++)
        for (int k = 0; k < table->costs[i].count; k++) {
            const sc_operating_point *point = &table->costs[i].points[k];
            if (point->energy_j > most_w * point->time_s)
                most_w = point->energy_j / point->time_s;
        }
    return most_w;
}
