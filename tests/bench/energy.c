/* The frontier of Perseus tables: the saving, the distance from the bound, and the CPU time.
 * usage: bench_energy IDLE-WATTS TABLE.csv... */
#include "base/alloc.h"
#include "energy/frontier.h"
#include "io/energy/table_file.h"
#include "io/text_file.h"
#include "tests/cpu_time.h"

#include <math.h>
#include <stdio.h>

static sc_status measure(const sc_energy_table *table, int microbatches, sc_error *err)
{
    static const double slowdowns[] = {0, 0.005, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.2, 0.5};
    const sc_pipeline shape = {SC_1F1B, table->n_stages, 1, microbatches};
    double worst_gap = 0, worst_at = 0, longest_s = 0;
    printf("%12d", microbatches);
    for (int i = 0; i < SC_COUNT(slowdowns); i++) {
        sc_frontier frontier;
        const double start_s = cpu_time_s();
        SC_TRY(sc_frontier_find(table, shape, slowdowns[i], &frontier, err));
        longest_s = fmax(longest_s, cpu_time_s() - start_s);
        const double chosen_j = frontier.points[frontier.chosen].outcome.energy_j;
        if (i == 0)
            printf(" %6.2f%% %6.2f%%", 100 - 100 * chosen_j / frontier.baseline.energy_j,
                   100 - 100 * frontier.bound_j / frontier.baseline.energy_j);
        if (chosen_j / frontier.bound_j - 1 > worst_gap) {
            worst_gap = chosen_j / frontier.bound_j - 1;
            worst_at = slowdowns[i];
        }
        sc_frontier_free(&frontier);
    }
    printf(" %9.2f%% %10.1f%% %9.3f\n", 100 * worst_gap, 100 * worst_at, longest_s);
    return SC_OK;
}

static sc_status measure_file(const char *path, double idle_w, sc_error *err)
{
    char *text;
    sc_energy_table *table;
    SC_TRY(sc_text_file_read(path, &text, err));
    sc_status status = sc_energy_table_parse(text, &table, err);
    printf("%s\nmicrobatches   saved   bound  worst gap at slowdown  most CPU s\n", path);
    for (int microbatches = 12; status == SC_OK && microbatches <= 96; microbatches *= 8) {
        table->idle_w = idle_w;
        status = measure(table, microbatches, err);
    }
    sc_energy_table_free(table);
    free(text);
    return status;
}

int main(int argc, char **argv)
{
    sc_error err = {"usage: bench_energy IDLE-WATTS TABLE.csv..."};
    sc_status status = argc > 2 ? SC_OK : SC_ERR_INPUT;
    for (int i = 2; status == SC_OK && i < argc; i++)
        status = measure_file(argv[i], strtod(argv[1], NULL), &err);
    if (status != SC_OK)
        fprintf(stderr, "%s\n", err.message);
    return (int)status;
}
