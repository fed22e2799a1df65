#include "io/graph_file.h"

#include "base/alloc.h"
#include "base/limits.h"
#include "base/map.h"
#include "base/plausible.h"
#include "base/text.h"
#include "framework/framework.h"
#include "io/json.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#define SEPARATOR " -- "
#define FIGURES SEPARATOR "forward_compute_time="
#define STAGE SEPARATOR "stage_id="
#define STORED_KEY "pipedream_graph"

typedef struct {
    const char *ids[2];
    int line, from, to;
} edge;

typedef struct {
    sc_graph graph; /* in the file's order */
    sc_map node_at;
    bool *selects; /* for each node: it takes an element of a tuple */
    edge *edges;
    int n_edges;
} reader;

bool sc_graph_recognise(const char *text)
{
    return text[strspn(text, " \t\n")] != '{' && strstr(text, FIGURES) != NULL;
}

static char *trim(char *text)
{
    text += strspn(text, " \t");
    for (char *end = text + strlen(text); end > text && isspace((unsigned char)end[-1]);)
        *--end = 0;
    return text;
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* Takes "name=1.5" off the front of *rest; a list, "name=[1; 2]", is summed. */
static sc_status read_figure(char **rest, const char *name, double *out, sc_error *err)
{
    char *item = *rest ? trim(strsep(rest, ",")) : "", *value = strchr(item, '=');
    if (!value || !starts_with(item, name) ||
        item + strlen(name) + strspn(item + strlen(name), " ") != value)
        return sc_fail(err, SC_ERR_INPUT,
                       "found '%.40s' in place of %s=; a node has four figures, in the order and "
                       "with the decimal points that PipeDream's profiler writes",
                       item, name);
    value = trim(value + 1);
    if (value[0] == '[' && value[strlen(value) - 1] == ']') {
        value[strlen(value) - 1] = 0;
        value++;
    }
    for (*out = 0; value;) {
        double part;
        if (sc_parse_number(trim(strsep(&value, ";")), &part, err) != SC_OK) {
            sc_error_prefix(err, "%s", name);
            return SC_ERR_INPUT;
        }
        *out += part;
    }
    if (*out > (double)SC_MAX_WORK_BYTES)
        return sc_fail(err, SC_ERR_INPUT, "%s: %g is impossible; correct it", name, *out);
    return SC_OK;
}

static sc_status read_load(char *figures, sc_graph_load *out, sc_error *err)
{
    double forward_ms, backward_ms;
    SC_TRY(read_figure(&figures, "forward_compute_time", &forward_ms, err));
    SC_TRY(read_figure(&figures, "backward_compute_time", &backward_ms, err));
    SC_TRY(read_figure(&figures, "activation_size", &out->activation_bytes, err));
    SC_TRY(read_figure(&figures, "parameter_size", &out->parameter_bytes, err));
    out->compute_s = (forward_ms + backward_ms) / 1000;
    if (sc_quantity_check(SC_LAYER_TIME, out->compute_s, err) != SC_OK)
        return sc_fail(err, SC_ERR_INPUT,
                       "%g ms is implausible for one layer; if the unit is us or ns, write the "
                       "times in ms",
                       forward_ms + backward_ms);
    if (figures)
        return sc_fail(err, SC_ERR_INPUT, "'%.40s' follows the four figures; remove it", figures);
    return SC_OK;
}

static sc_status read_node(reader *r, char *line, sc_error *err)
{
    char *figures = strstr(line, FIGURES), *stage = strstr(figures, STAGE);
    int64_t stage_id = -1;
    if (stage) {
        SC_TRY(sc_parse_int(stage + strlen(STAGE), 0, SC_MAX_GRAPH_NODES, &stage_id, err));
        *stage = 0;
    }
    const char *id_end = strstr(line, SEPARATOR), *kind = id_end + strlen(SEPARATOR);
    const sc_graph_node node = {.id = sc_format("%.*s", (int)(id_end - line), line),
                                .text = sc_strdup(line),
                                .is_input = starts_with(kind, "Input"),
                                .output = starts_with(kind, "hidden") ? SC_OUTPUT_NONE
                                          : starts_with(kind, "Size") ? SC_OUTPUT_LOCAL
                                                                      : SC_OUTPUT_TENSOR,
                                .stage = (int)stage_id};
    const int at = r->graph.n_nodes;
    SC_APPEND(r->graph.nodes, r->graph.n_nodes, node);
    if (at == SC_MAX_GRAPH_NODES)
        return sc_fail(err, SC_ERR_INPUT, "a graph has at most %d nodes; merge some",
                       SC_MAX_GRAPH_NODES);
    if (sc_map_get(&r->node_at, sc_hash_text(node.id)) >= 0)
        return sc_fail(err, SC_ERR_INPUT, "%.80s is defined a second time; keep one", node.id);
    sc_map_put(&r->node_at, sc_hash_text(node.id), at);
    r->selects[at] = starts_with(kind, "__getitem__");
    return read_load(figures + strlen(SEPARATOR), &r->graph.nodes[at].load, err);
}

/* An edge starts with a tab, but editors change that, so lines are told apart by their parts. */
static sc_status read_line(reader *r, char *line, int number, sc_error *err)
{
    char *separator = strstr(line, SEPARATOR);
    if (!line[0] || line[0] == '#')
        return SC_OK;
    if (strstr(line, FIGURES))
        return read_node(r, line, err);
    if (!separator || strstr(separator + 1, SEPARATOR))
        return sc_fail(err, SC_ERR_INPUT,
                       "'%.60s' is neither a node (ID -- DESCRIPTION" FIGURES
                       "...) nor an edge (ID -- ID); correct or remove it",
                       line);
    *separator = 0;
    SC_APPEND(r->edges, r->n_edges,
              (edge){.ids = {trim(line), trim(separator + strlen(SEPARATOR))}, .line = number});
    return SC_OK;
}

static sc_status link_nodes(reader *r, sc_error *err)
{
    for (edge *e = r->edges; e < r->edges + r->n_edges; e++) {
        e->from = (int)sc_map_get(&r->node_at, sc_hash_text(e->ids[0]));
        e->to = (int)sc_map_get(&r->node_at, sc_hash_text(e->ids[1]));
        if (e->from < 0 || e->to < 0)
            return sc_fail(err, SC_ERR_INPUT,
                           "line %d: the edge names an unknown node, '%.80s'; add that node or "
                           "remove the edge",
                           e->line, e->ids[e->from >= 0]);
        sc_graph_node *to = &r->graph.nodes[e->to];
        SC_APPEND(to->from.values, to->from.count, e->from);
        to->is_input = false;
    }
    return SC_OK;
}

/* `path` holds the nodes of a cycle. The edge that was written last closes it. */
static sc_status refuse_cycle(const reader *r, const int *path, int length, sc_error *err)
{
    int *takes_from = sc_alloc(r->graph.n_nodes, sizeof *takes_from);
    for (int i = 0; i < length; i++)
        takes_from[path[i]] = 1 + path[(i + 1) % length];
    const edge *e = r->edges + r->n_edges - 1;
    while (takes_from[e->to] != 1 + e->from)
        e--;
    free(takes_from);
    return sc_fail(err, SC_ERR_INPUT,
                   "line %d: the edge %.80s -- %.80s closes a cycle of %d node%s; remove an edge",
                   e->line, e->ids[0], e->ids[1], length, length > 1 ? "s" : "");
}

enum { UNPLACED = -1, ON_PATH = -2 };

/* Gives `root` the next place, after all that it takes from. */
static sc_status place(const reader *r, int root, int *place_of, int *n_placed, int *path,
                       sc_error *err)
{
    int length = 0;
    if (place_of[root] == UNPLACED)
        place_of[path[length++] = root] = ON_PATH;
    while (length > 0) {
        const sc_ints *from = &r->graph.nodes[path[length - 1]].from;
        int e = 0, start = 0;
        while (e < from->count && place_of[from->values[e]] >= 0)
            e++;
        if (e == from->count) {
            place_of[path[--length]] = (*n_placed)++;
        } else if (place_of[from->values[e]] == UNPLACED) {
            place_of[path[length++] = from->values[e]] = ON_PATH;
        } else {
            while (path[start] != from->values[e])
                start++;
            return refuse_cycle(r, path + start, length - start, err);
        }
    }
    return SC_OK;
}

static int by_id(const void *left, const void *right)
{
    return strverscmp((*(sc_graph_node *const *)left)->id, (*(sc_graph_node *const *)right)->id);
}

/* An output whose elements are used is a tuple. Afterwards, `selects` marks only unused elements.
 */
static void find_tuples(reader *r)
{
    for (const edge *e = r->edges; e < r->edges + r->n_edges; e++) {
        const sc_ints *from = &r->graph.nodes[e->from].from;
        if (r->selects[e->from] && from->count &&
            r->graph.nodes[from->values[0]].output == SC_OUTPUT_TENSOR)
            r->graph.nodes[from->values[0]].output = SC_OUTPUT_LOCAL;
        r->selects[e->from] = false;
    }
}

/* Moves the nodes to *out. The profiler numbers them as they run, and that order is kept where the
 * edges allow. */
static sc_status sort_nodes(reader *r, sc_graph *out, sc_error *err)
{
    const int n = r->graph.n_nodes;
    sc_graph_node **order = sc_alloc(n, sizeof(sc_graph_node *));
    int *place_of = sc_alloc(n, sizeof *place_of), *path = sc_alloc(n, sizeof *path), n_placed = 0;
    for (int i = 0; i < n; i++) {
        order[i] = &r->graph.nodes[i];
        place_of[i] = UNPLACED;
    }
    qsort(order, (size_t)n, sizeof(sc_graph_node *), by_id);
    find_tuples(r);
    sc_status status = SC_OK;
    for (int i = 0; i < n && status == SC_OK; i++)
        if (!r->selects[order[i] - r->graph.nodes])
            status = place(r, (int)(order[i] - r->graph.nodes), place_of, &n_placed, path, err);
    if (status == SC_OK)
        *out = (sc_graph){sc_alloc(n_placed, sizeof(sc_graph_node)), n_placed};
    for (int i = 0; i < n && status == SC_OK; i++) {
        sc_graph_node *node = &r->graph.nodes[i];
        if (place_of[i] < 0)
            continue;
        for (int e = 0; e < node->from.count; e++)
            node->from.values[e] = place_of[node->from.values[e]];
        if (node->is_input)
            node->load = (sc_graph_load){0};
        out->nodes[place_of[i]] = *node;
        *node = (sc_graph_node){0};
    }
    free(path);
    free(place_of);
    free(order);
    return status;
}

/* A profiler counts whole bytes, so small sizes with a fraction are in another unit. */
static sc_status check_sizes(const sc_graph *graph, sc_error *err)
{
    enum { LARGEST_IN_MB = 100000 }; /* No layer fills a GPU. */
    double largest[2] = {0};
    bool fractional[2] = {0};
    for (const sc_graph_node *node = graph->nodes; node < graph->nodes + graph->n_nodes; node++)
        for (int i = 0; i < 2; i++) {
            const double size = i ? node->load.parameter_bytes : node->load.activation_bytes;
            largest[i] = fmax(largest[i], size);
            fractional[i] |= size != floor(size);
        }
    for (int i = 0; i < 2; i++)
        if (fractional[i] && largest[i] < LARGEST_IN_MB)
            return sc_fail(err, SC_ERR_INPUT,
                           "%s has fractions of a byte, and is at most %g; if the unit is MB or "
                           "GB, write the sizes in bytes",
                           i ? "parameter_size" : "activation_size", largest[i]);
    return SC_OK;
}

static sc_status read_graph(reader *r, char *text, sc_graph *out, sc_error *err)
{
    for (int number = 1; text; number++)
        if (read_line(r, trim(strsep(&text, "\n")), number, err) != SC_OK) {
            sc_error_prefix(err, "line %d", number);
            return SC_ERR_INPUT;
        }
    SC_TRY(link_nodes(r, err));
    SC_TRY(sort_nodes(r, out, err));
    if (sc_graph_total(out).compute_s < 1e-12)
        return sc_fail(err, SC_ERR_INPUT,
                       "no node but the inputs takes any time; profile the model again");
    if (r->n_edges == 0 && out->n_nodes > 1)
        return sc_fail(err, SC_ERR_INPUT,
                       "it has nodes but no edges, so it was cut short; copy it again");
    return check_sizes(out, err);
}

sc_status sc_graph_parse(const char *text, sc_graph *out, sc_error *err)
{
    reader r = {.graph.nodes = sc_alloc_growing(0, sizeof(sc_graph_node)),
                .selects = sc_alloc(SC_MAX_GRAPH_NODES, sizeof(bool))};
    char *copy = sc_strdup(text);
    *out = (sc_graph){0};
    const sc_status status = read_graph(&r, copy, out, err);
    if (status != SC_OK)
        sc_graph_free(out);
    free(copy);
    free(r.edges);
    free(r.selects);
    sc_map_free(&r.node_at);
    sc_graph_free(&r.graph);
    return status;
}

char *sc_graph_format(const sc_graph *graph, bool with_stages)
{
    sc_text text = {0};
    for (const sc_graph_node *node = graph->nodes; node < graph->nodes + graph->n_nodes; node++) {
        sc_text_add(&text, "%s%s", text.length ? "\n" : "", node->text ? node->text : node->id);
        if (!node->text) /* The converter makes a torch.nn.Identity of it. */
            sc_text_add(&text,
                        SEPARATOR "Identity()" FIGURES "0.000, backward_compute_time=0.000, "
                                  "activation_size=%.1f, parameter_size=0.000",
                        node->load.activation_bytes);
        if (with_stages)
            sc_text_add(&text, STAGE "%d", node->stage);
    }
    for (const sc_graph_node *node = graph->nodes; node < graph->nodes + graph->n_nodes; node++)
        for (int e = 0; e < node->from.count; e++)
            sc_text_add(&text, "\n\t%s" SEPARATOR "%s", graph->nodes[node->from.values[e]].id,
                        node->id);
    return sc_text_take(&text);
}

sc_status sc_graph_store(sc_profile *profile, sc_id run, const char *name, const char *text,
                         sc_error *err)
{
    sc_graph graph;
    SC_TRY(sc_graph_parse(text, &graph, err));
    sc_graph_free(&graph);
    json_t *object = json_pack("{so}", STORED_KEY, sc_json_text(text));
    char *definition = json_dumps(object, JSON_COMPACT);
    const sc_job job = {.precision = SC_FP32, .framework = &sc_pipedream.traits};
    sc_profile_add_job(profile,
                       (sc_job_row){run, sc_profile_add_model(profile, name, definition), job});
    free(definition);
    json_decref(object);
    return SC_OK;
}

bool sc_graph_is_stored_in(const sc_model_row *row)
{
    return starts_with(row->definition, "{\"" STORED_KEY "\"");
}

sc_status sc_graph_restore(const sc_model_row *row, sc_graph *out, sc_error *err)
{
    json_t *object = json_loads(row->definition, 0, NULL);
    const char *text = json_string_value(json_object_get(object, STORED_KEY));
    const sc_status status = sc_graph_parse(text ? text : "", out, err);
    if (status != SC_OK)
        sc_error_prefix(err, "the stored graph %s", row->name);
    json_decref(object);
    return status;
}
