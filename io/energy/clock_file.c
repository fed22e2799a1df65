#include "io/energy/clock_file.h"

#include "base/alloc.h"
#include "base/plausible.h"
#include "base/text.h"
#include "io/energy/table_file.h"
#include "io/save.h"

#include <ctype.h>
#include <dirent.h>
#include <string.h>

#define PREFIX "freqs_pipeline_"
#define INDEX_NAME "frontier.csv"
#define TABLE_NAME "stage_profile.csv"

typedef struct {
    const char *at;
    int line;
} cursor;

/* The next character that is neither blank nor in a comment. */
static char peek(cursor *c)
{
    for (;; c->at++) {
        if (*c->at == '#')
            c->at += strcspn(c->at, "\n");
        if (!isspace((unsigned char)*c->at))
            return *c->at;
        c->line += *c->at == '\n';
    }
}

static bool take(cursor *c, char wanted)
{
    const bool found = peek(c) == wanted;
    c->at += found;
    return found;
}

static sc_status expected(const cursor *c, const char *what, sc_error *err)
{
    const size_t length = strcspn(c->at, "\n");
    if (!*c->at)
        return sc_fail(err, SC_ERR_INPUT, "it ends where %s should follow; was it cut short?",
                       what);
    return sc_fail(err, SC_ERR_INPUT,
                   "line %d has '%.*s' in place of %s; write only lists of ('forward', MHz) pairs",
                   c->line, length < 20 ? (int)length : 20, c->at, what);
}

/* Lists and tuples serve alike. Gives the closing bracket, or 0. */
static char open_sequence(cursor *c)
{
    return (char)(take(c, '[') ? ']' : take(c, '(') ? ')' : 0);
}

static sc_status read_sequence(cursor *c, sc_status (*read_item)(cursor *, void *, sc_error *),
                               void *into, sc_error *err)
{
    const char end = open_sequence(c);
    if (!end)
        return expected(c, "a list", err);
    do
        SC_TRY(read_item(c, into, err));
    while (take(c, ',') && peek(c) != end);
    return take(c, end) ? SC_OK : expected(c, "a comma or the list's end", err);
}

static bool take_action(cursor *c, sc_action *out)
{
    const char quote = peek(c);
    for (*out = SC_DO_FORWARD; (quote == '\'' || quote == '"') && *out < SC_N_ACTIONS; ++*out) {
        const size_t length = strlen(sc_action_names[*out]);
        if (strncmp(c->at + 1, sc_action_names[*out], length) == 0 && c->at[length + 1] == quote) {
            c->at += length + 2;
            return true;
        }
    }
    return false;
}

static sc_status read_pair(cursor *c, void *into, sc_error *err)
{
    sc_clock_list *list = into;
    sc_action action;
    const char end = open_sequence(c);
    if (!end)
        return expected(c, "a pair", err);
    if (!take_action(c, &action))
        return expected(c, "'forward', 'backward', 'weights' or 'recompute'", err);
    if (!take(c, ','))
        return expected(c, "a comma", err);
    const bool is_number = isdigit((unsigned char)peek(c));
    char *rest;
    const double mhz = strtod(c->at, &rest);
    if (is_number && sc_quantity_check(SC_CLOCK_MHZ, mhz, err) != SC_OK) {
        sc_error_prefix(err, "line %d", c->line);
        return SC_ERR_INPUT;
    }
    if (!is_number || mhz > SC_MAX_MHZ || mhz != (int)mhz)
        return expected(c, "a clock in MHz", err);
    c->at = rest;
    take(c, ',');
    SC_APPEND(list->items, list->count, (sc_clocked){action, (int)mhz});
    return take(c, end) ? SC_OK : expected(c, "the pair's end", err);
}

static sc_status read_list(cursor *c, void *into, sc_error *err)
{
    sc_clock_lists *clocks = into;
    SC_APPEND(clocks->lists, clocks->count, (sc_clock_list){0});
    return read_sequence(c, read_pair, &clocks->lists[clocks->count - 1], err);
}

bool sc_is_clock_file(const char *text)
{
    return open_sequence(&(cursor){text, 1}) != 0;
}

sc_status sc_clock_file_parse(const char *text, sc_clock_lists *out, sc_error *err)
{
    cursor c = {text, 1};
    *out = (sc_clock_lists){0};
    sc_status status = read_sequence(&c, read_list, out, err);
    if (status == SC_OK && peek(&c))
        status = expected(&c, "the file's end", err);
    if (status != SC_OK)
        sc_clock_lists_free(out);
    return status;
}

static int number_of(const sc_frontier *frontier, int point)
{
    return frontier->n_points - 1 - point;
}

char *sc_clock_file_path(const char *folder, const sc_frontier *frontier, int point)
{
    return sc_format("%s/" PREFIX "%05d.py", folder, number_of(frontier, point));
}

sc_status sc_frontier_check_folder(const char *folder, sc_error *err)
{
    if (!folder[0])
        return sc_fail(err, SC_ERR_INPUT, "-o is empty; name a folder");
    DIR *listing = opendir(folder);
    if (!listing)
        return SC_OK; /* Saving makes it, or says why it cannot. */
    sc_status status = SC_OK;
    for (const struct dirent *entry; status == SC_OK && (entry = readdir(listing));)
        if (strncmp(entry->d_name, PREFIX, strlen(PREFIX)) == 0 ||
            strcmp(entry->d_name, INDEX_NAME) == 0 || strcmp(entry->d_name, TABLE_NAME) == 0)
            status = sc_fail(err, SC_ERR_INPUT, "%s has %s already; choose another folder with -o",
                             folder, entry->d_name);
    closedir(listing);
    return status;
}

/* Zeus's "cost" leaves out what all ranks would draw if they only waited. */
static double cost_j(const sc_frontier *frontier, const sc_energy_table *table, int point)
{
    const sc_step_cost outcome = frontier->points[point].outcome;
    return outcome.energy_j - table->pipelines * frontier->graph.waiting_w * outcome.time_s;
}

static char *point_text(const sc_frontier *frontier, const sc_energy_table *table, int point)
{
    sc_clock_lists clocks = sc_frontier_clocks(frontier, point);
    sc_text text = {0};
    sc_text_add(&text, "[\n");
    for (const sc_clock_list *list = clocks.lists; list < clocks.lists + clocks.count; list++) {
        for (int i = 0; i < list->count; i++)
            sc_text_add(&text, "%s('%s', %d)", i ? ", " : "[",
                        sc_action_names[list->items[i].action], list->items[i].mhz);
        sc_text_add(&text, "],\n");
    }
    sc_clock_lists_free(&clocks);
    const int number = number_of(frontier, point);
    const double own_j = cost_j(frontier, table, point);
    sc_text_add(&text, "]\n# Iteration %d cost change: %.12g\n", number,
                number ? own_j - cost_j(frontier, table, point + 1) : 0);
    sc_text_add(&text, "# Iteration %d total cost: %.12g\n", number, own_j);
    sc_text_add(&text, "# Iteration %d total cost with P2P: %.12g\n", number,
                frontier->points[point].outcome.energy_j);
    return sc_text_take(&text);
}

static char *index_text(const sc_frontier *frontier)
{
    sc_text text = {0};
    sc_text_add(&text, "file,time_s,energy_j,chosen\n");
    for (int i = 0; i < frontier->n_points; i++)
        sc_text_add(&text, PREFIX "%05d.py,%.12g,%.12g,%d\n", number_of(frontier, i),
                    frontier->points[i].outcome.time_s, frontier->points[i].outcome.energy_j,
                    i == frontier->chosen);
    return sc_text_take(&text);
}

sc_status sc_frontier_save(const sc_frontier *frontier, const sc_energy_table *table,
                           const char *folder, const char *source, sc_error *err)
{
    SC_TRY(sc_frontier_check_folder(folder, err));
    const int n = frontier->n_points;
    sc_file *files = sc_alloc(n + 2, sizeof *files);
    for (int i = 0; i < n; i++)
        files[i] = (sc_file){sc_clock_file_path(folder, frontier, i),
                             point_text(frontier, table, i), .source = source};
    files[n] = (sc_file){sc_format("%s/" TABLE_NAME, folder), sc_energy_table_text(table),
                         .source = source};
    files[n + 1] =
        (sc_file){sc_format("%s/" INDEX_NAME, folder), index_text(frontier), .source = source};
    const sc_status status = sc_save(files, n + 2, NULL, err);
    for (int i = 0; i < n + 2; i++) {
        free((char *)files[i].path);
        free((char *)files[i].text);
    }
    free(files);
    return status;
}
