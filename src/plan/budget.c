#include "plan/budget.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "model/lower.h"
#include "plan/devices.h"
#include "plan/goodput.h"
#include "sim/parameters.h"

#include <math.h>
#include <string.h>

/* Llama 3's run on 16,384 GPUs was interrupted 419 times in 54 days, and its storage sustained
 * 2 TB/s, which is 1 GB/s for each node (Grattafiori et al., 2024, section 3.3). */
#define USUAL_MTBF_S (50000 * 3600.0)
#define USUAL_NODE_STORAGE_BYTES_PER_S 1e9
/* A working assumption: to notice, replace the node, start again and load the checkpoint. */
#define USUAL_RESTART_S (15 * 60.0)

#define MOST_PRICE 1e9

static sc_status read_price(char *item, bool is_alone, const char *kind, const char *alias,
                            double *out, sc_error *err)
{
    char *equals = strrchr(item, '=');
    double price;
    if ((!equals && !is_alone) ||
        sc_parse_number(equals ? equals + 1 : item, &price, err) != SC_OK || price == 0 ||
        price > MOST_PRICE)
        return sc_fail(err, SC_ERR_INPUT,
                       "--price: '%.80s' is no price of a GPU-hour; give one such as 2.5, or "
                       "h100-sxm=2.5,a100-80gb=1.3",
                       item);
    if (equals)
        *equals = '\0';
    item += strspn(item, " ");
    if (equals && !(kind && strcasecmp(item, kind) == 0) &&
        !(alias && strcasecmp(item, alias) == 0))
        return SC_OK;
    if (*out > 0 && *out != price)
        return sc_fail(err, SC_ERR_INPUT, "--price has two prices for %.80s; give one", item);
    *out = price;
    return SC_OK;
}

sc_status sc_price_of(const char *prices, const char *kind, const char *alias, double *out,
                      sc_error *err)
{
    char *copy = sc_strdup(prices), *rest = copy;
    sc_status status = SC_OK;
    *out = 0;
    while (rest && status == SC_OK)
        status = read_price(strsep(&rest, ","), !strchr(prices, ','), kind, alias, out, err);
    free(copy);
    if (status == SC_OK && kind && *out == 0)
        return sc_fail(err, SC_ERR_INPUT, "--price has none for %.80s; add %.80s=PRICE to it", kind,
                       kind);
    return status;
}

/* Of a GPU-hour on one of the planner's kinds; 0 without --price. */
static sc_status price_on(const sc_planner *planner, int kind, double *out, sc_error *err)
{
    const sc_request *request = &planner->request;
    *out = 0;
    if (!request->options.price)
        return SC_OK;
    return sc_price_of(request->options.price,
                       sc_request_device_name(&sc_planner_kind(planner, kind)->request),
                       request->kinds ? request->kinds[kind].given_as : NULL, out, err);
}

sc_status sc_budget_check(const sc_planner *planner, sc_error *err)
{
    const sc_plan_options *o = &planner->request.options;
    const char *flag = o->price                     ? "price"
                       : o->deadline_s > 0          ? "deadline"
                       : o->objective               ? "objective"
                       : o->mtbf_s > 0              ? "mtbf"
                       : o->restart_s >= 0          ? "restart-time"
                       : o->storage_bytes_per_s > 0 ? "storage-bandwidth"
                                                    : NULL;
    double price;
    if (flag && o->tokens == 0)
        return sc_fail(err, SC_ERR_INPUT,
                       "--%s is about a whole run, and so needs its length; add --tokens, such as "
                       "--tokens 1T",
                       flag);
    if (flag && planner->request.job.seq_len == 0)
        return sc_fail(err, SC_ERR_INPUT,
                       "--%s: the layer table does not say how long a sequence is; give --seq-len",
                       flag);
    if (o->objective == SC_LEAST_COST && !o->price)
        return sc_fail(err, SC_ERR_INPUT,
                       "--objective cost needs the price of a GPU-hour on %.80s; add --price",
                       sc_request_device_name(&planner->request));
    for (int kind = 0; kind < sc_planner_n_kinds(planner); kind++)
        SC_TRY(price_on(planner, kind, &price, err));
    return SC_OK;
}

int64_t sc_trainable_parameters(const sc_plan *plan, const sc_planner *planner)
{
    const sc_request *request = &planner->request;
    sc_model_size size;
    sc_error ignored;
    if (request->model && !request->job.lora &&
        sc_model_size_in(request->model, &request->job, &size, &ignored) == SC_OK)
        return size.parameters;
    /* A profile may lack the unsharded layers. */
    sc_costs *costs = sc_layout_kind_of(&plan->layout, planner, 0).planner->problem.costs;
    const sc_shard_cost *cost = sc_costs_of(costs, (sc_shard){1, 1, 1, 1}, 1);
    if (cost->coverage != SC_COVERED)
        cost = sc_layout_cost(costs, &plan->layout);
    return sc_whole(cost->parameters[request->job.lora ? SC_ADAPTER : SC_DENSE] * cost->shard.tp);
}

/* The weights that are trained, with their master copy and moments. Gradients are not saved, and
 * neither are frozen weights, which the base model's files hold. */
static double checkpoint_bytes(const sc_plan *plan, const sc_planner *planner)
{
    const sc_request *request = &planner->request;
    sc_job job = request->job;
    job.method = SC_METHOD_SFT; /* DPO's reference is frozen too. */
    const sc_state_bytes state = sc_parameter_bytes(job.lora ? SC_ADAPTER : SC_DENSE, &job);
    /* Under fp16 an optimizer may hold the gradients in fp32 too. */
    const double optimizer =
        fmin(state.optimizer, 4 + sc_optimizer_moments(job.optimizer) * sc_job_moment_bytes(&job));
    const double stated = request->options.bytes_per_parameter;
    return (double)sc_trainable_parameters(plan, planner) * (state.weights + optimizer) *
           (stated > 0 ? stated / (state.weights + state.gradients + state.optimizer) : 1);
}

typedef struct {
    double gpus, hourly_price; /* with the spare nodes of the kinds that are used */
    double nodes;              /* that train */
} rental;

static rental rental_of(const sc_plan *plan, const sc_planner *planner)
{
    const sc_used_kinds used = sc_layout_kinds(&plan->layout, planner);
    rental all = {0};
    for (int i = 0; i < used.count; i++) {
        const sc_cluster *own =
            sc_problem_cluster_of(&planner->problem, &plan->layout, used.of[i].first_rank);
        const double gpus =
            used.of[i].gpus + (double)planner->request.options.spare_nodes * own->gpus_per_node;
        double price;
        sc_error checked_already;
        price_on(planner, plan->layout.placement.spans[i].kind, &price, &checked_already);
        all.gpus += gpus;
        all.hourly_price += gpus * price;
        all.nodes += used.of[i].nodes;
    }
    return all;
}

sc_budget sc_budget_of(const sc_plan *plan, const sc_planner *planner)
{
    const sc_plan_options *o = &planner->request.options;
    const double step_tokens = sc_request_step_tokens(&planner->request);
    if (o->tokens == 0 || step_tokens == 0 || plan->step_s <= 0)
        return (sc_budget){0};
    const int gpus = sc_mesh_gpus(plan->layout.mesh);
    const rental rented = rental_of(plan, planner);
    sc_budget b = {.steps = ceil(o->tokens / step_tokens),
                   .checkpoint_bytes = checkpoint_bytes(plan, planner),
                   .mtbf_s = o->mtbf_s > 0 ? o->mtbf_s : USUAL_MTBF_S,
                   .restart_s = o->restart_s >= 0 ? o->restart_s : USUAL_RESTART_S,
                   .storage_bytes_per_s = o->storage_bytes_per_s > 0
                                              ? o->storage_bytes_per_s
                                              : USUAL_NODE_STORAGE_BYTES_PER_S * rented.nodes};
    b.checkpoint_s = b.checkpoint_bytes / b.storage_bytes_per_s;
    const sc_failures failures = {b.mtbf_s / gpus, b.checkpoint_s, b.restart_s};
    b.save_steps = fmin(sc_best_interval_steps(failures, plan->step_s), b.steps);
    b.interval_s = b.save_steps * plan->step_s;
    b.goodput = sc_goodput(failures, b.interval_s);
    b.expected_s = o->tokens / step_tokens * plan->step_s / b.goodput;
    b.gpu_hours = rented.gpus * b.expected_s / 3600;
    b.cost = rented.hourly_price * b.expected_s / 3600;
    return b;
}

typedef struct {
    sc_plan plan;
    const sc_planner *planner;
    double expected_s, key;
    bool is_late;
    int place;
} entry;

static int best_first(const void *left, const void *right)
{
    const entry *a = left, *b = right;
    return a->is_late != b->is_late ? a->is_late - b->is_late
           : a->key != b->key       ? (a->key > b->key) - (a->key < b->key)
                                    : a->place - b->place;
}

sc_status sc_budget_sort(sc_plan *plans, const sc_planner **planners, int count, sc_error *err)
{
    const sc_plan_options *o = &planners[0]->request.options;
    entry *entries = sc_alloc(count, sizeof *entries);
    for (int i = 0; i < count; i++) {
        const sc_budget b = sc_budget_of(&plans[i], planners[i]);
        const bool is_late = o->deadline_s > 0 && b.expected_s > o->deadline_s;
        const double key = o->objective == SC_LEAST_COST && !is_late ? b.cost : b.expected_s;
        entries[i] = (entry){plans[i], planners[i], b.expected_s, key, is_late, i};
    }
    qsort(entries, (size_t)count, sizeof *entries, best_first);
    for (int i = 0; i < count; i++) {
        plans[i] = entries[i].plan;
        planners[i] = entries[i].planner;
    }
    const entry first = entries[0];
    free(entries);
    if (!first.is_late)
        return SC_OK;
    char *devices = sc_layout_devices_text(&first.plan.layout, first.planner);
    sc_error_set(err,
                 "no plan meets the deadline of %s: the earliest finish is after %s, on %s; offer "
                 "more GPUs, or give --deadline %.0fh",
                 sc_label_seconds(o->deadline_s).text, sc_label_seconds(first.expected_s).text,
                 devices, ceil(first.expected_s / 3600));
    free(devices);
    return SC_ERR_NO_FIT;
}
