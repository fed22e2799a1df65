#include "io/tune/grid.h"

#include "base/alloc.h"
#include "io/tune/tree.h"

#include <string.h>

enum { MAX_VISITS = 100 * SC_MAX_OPTIONS };

static sc_status add_value(const sc_grid_axis *axis, const json_t *given, sc_ints *out,
                           sc_error *err)
{
    const sc_field field = {axis->key, axis->type, 0, axis->words};
    int value = 0;
    bool on = false;
    if (json_is_null(given) && axis->type == SC_FIELD_CHOICE) /* Elsewhere it means "off". */
        return sc_fail(err, SC_ERR_INPUT, "%s lists a null; remove it", axis->key);
    SC_TRY(sc_json_store(&field, given, axis->type == SC_FIELD_BOOL ? (void *)&on : &value, err));
    if (!sc_ints_has(out, value + on))
        SC_APPEND(out->values, out->count, value + on);
    return SC_OK;
}

static sc_status read_values(const sc_grid_axis *axis, json_t *given, const sc_ints *all,
                             sc_ints *out, sc_error *err)
{
    const char *word = json_string_value(given);
    if (!given || json_is_object(given) || (word && strcasecmp(word, "auto") == 0)) {
        int min = 0, max = SC_MAX_DIMENSION;
        if (json_object_size(given) >
            (size_t) !!json_object_get(given, "min") + !!json_object_get(given, "max"))
            return sc_fail(err, SC_ERR_INPUT, "%s should have only min and max; correct it",
                           axis->key);
        if (sc_tree_read(given, "min", SC_FIELD_INT, &min, err) != SC_OK ||
            sc_tree_read(given, "max", SC_FIELD_INT, &max, err) != SC_OK) {
            sc_error_prefix(err, "%s", axis->key);
            return SC_ERR_INPUT;
        }
        for (int i = 0; i < all->count; i++)
            if (all->values[i] >= min && all->values[i] <= max)
                SC_APPEND(out->values, out->count, all->values[i]);
        return SC_OK;
    }
    if (!json_is_array(given))
        return add_value(axis, given, out, err);
    if (json_array_size(given) == 0 || json_array_size(given) > SC_MAX_CUTPOINTS)
        return sc_fail(err, SC_ERR_INPUT,
                       "%s should list 1 to %d values; correct it, or write auto", axis->key,
                       SC_MAX_CUTPOINTS);
    for (size_t i = 0; i < json_array_size(given); i++)
        SC_TRY(add_value(axis, json_array_get(given, i), out, err));
    return SC_OK;
}

sc_status sc_grid_read_axis(const sc_grid_axis *axis, json_t *given, sc_ints all, sc_ints *out,
                            sc_error *err)
{
    const sc_status status = read_values(axis, given, &all, out, err);
    free(all.values);
    return status;
}

json_t *sc_grid_value_json(const sc_grid_axis *axis, int value)
{
    return axis->type == SC_FIELD_BOOL ? json_boolean(value)
           : axis->words               ? json_string(axis->words[value])
                                       : json_integer(value);
}

sc_ints sc_ints_between(int first, int last)
{
    sc_ints list = {0};
    for (int value = first; value <= last; value++)
        SC_APPEND(list.values, list.count, value);
    return list;
}

sc_ints sc_ints_dividing(int number, int at_most)
{
    sc_ints list = {0};
    for (int value = 1; value <= number && value <= at_most; value++)
        if (number % value == 0)
            SC_APPEND(list.values, list.count, value);
    return list;
}

void sc_ints_reverse(sc_ints *list)
{
    for (int i = 0, j = list->count - 1; i < j; i++, j--) {
        const int kept = list->values[i];
        list->values[i] = list->values[j];
        list->values[j] = kept;
    }
}

/* False once there are too many. */
static bool walk(const sc_grid *grid, sc_tune_option *at, int axis, int *visits)
{
    sc_study *study = grid->study;
    if (axis == grid->n_axes) {
        SC_APPEND(study->options, study->n_options, *at);
        grid->complete(study, &study->options[study->n_options - 1]);
        return study->n_options <= SC_MAX_OPTIONS;
    }
    for (int i = 0; i < grid->axes[axis].count; i++) {
        at->values[axis] = grid->axes[axis].values[i];
        if (++*visits > MAX_VISITS ||
            (grid->allows(grid, at->values, axis) && !walk(grid, at, axis + 1, visits)))
            return false;
    }
    return true;
}

sc_status sc_grid_walk(const sc_grid *grid, sc_error *err)
{
    int visits = 0;
    if (!walk(grid, &(sc_tune_option){0}, 0, &visits))
        return sc_fail(err, SC_ERR_INPUT,
                       "its space is over the limit of %d layouts; list fewer microbatch sizes or "
                       "recomputed layers",
                       SC_MAX_OPTIONS);
    return SC_OK;
}

void sc_grid_free(sc_grid *grid)
{
    for (int axis = 0; axis < grid->n_axes; axis++)
        free(grid->axes[axis].values);
}

int *sc_cut_by_blocks(int blocks, int n_stages, int first, int middle)
{
    if (n_stages > 1 && (first < 1 || middle < 1 || first + middle * (n_stages - 2) >= blocks))
        return NULL;
    int *cut = sc_alloc(n_stages + 1, sizeof *cut);
    for (int s = 1; s < n_stages; s++)
        cut[s] = 1 + first + middle * (s - 1);
    cut[n_stages] = blocks + 2;
    return cut;
}
