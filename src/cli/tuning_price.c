/* From a study to priced candidates. */
#include "cli/tuning.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "cli/job_flags.h"
#include "cost/estimate.h"
#include "framework/rules.h"
#include "io/hardware_file.h"
#include "io/model_file.h"
#include "io/tune/tree.h"

/* The trials would run the plans' job, whatever these flags say. */
static sc_status refuse_other_job(const sc_args *args, const sc_stored_plan *plan, sc_error *err)
{
    sc_job job = plan->job;
    int global_batch = plan->global_batch;
    SC_TRY(sc_job_from_flags(args, NULL, &job, err));
    SC_TRY(sc_args_int(args, "global-batch", 1, SC_MAX_GLOBAL_BATCH, &global_batch, err));
    const char *other = job.seq_len != plan->job.seq_len       ? "seq-len"
                        : job.precision != plan->job.precision ? "precision"
                        : job.attention != plan->job.attention ? "attention"
                        : global_batch != plan->global_batch   ? "global-batch"
                                                               : NULL;
    return other ? sc_fail(err, SC_ERR_INPUT, "the plans are for another --%s; plan again with it",
                           other)
                 : SC_OK;
}

static sc_status open_plans(const sc_args *args, sc_tuning *t, sc_error *err)
{
    static const char *const settled[] = {"hardware", "profile", "model", "gpus-per-node"};
    sc_study *study = &t->study;
    for (int i = 0; i < SC_COUNT(settled); i++)
        if (sc_args_has(args, settled[i]))
            sc_notes_add(&study->notes,
                         "--%s is ignored, since plans carry their own; plan again to change it",
                         settled[i]);
    SC_TRY(sc_args_int(args, "gpus", 1, SC_MAX_GPUS, &study->shape.gpus, err));
    SC_TRY(sc_plan_read(study->path, 1, &t->plan, err));
    SC_TRY(refuse_other_job(args, &t->plan, err));
    SC_TRY(sc_planner_reopen(&t->plan, &t->planner, err));
    t->planner.calibrated = false; /* Every plan carries factors, fitted or not. */
    return sc_args_memory(args, "memory", SC_DEVICE_MEMORY,
                          &t->planner.problem.cluster.memory_bytes, err);
}

static sc_status settle_shape(const sc_args *args, sc_study *study, int usual_per_node,
                              sc_error *err)
{
    sc_shape flags = {0}, *shape = &study->shape;
    SC_TRY(sc_args_int(args, "gpus", 1, SC_MAX_GPUS, &flags.gpus, err));
    SC_TRY(sc_args_int(args, "gpus-per-node", 1, SC_MAX_GPUS, &flags.gpus_per_node, err));
    SC_TRY(sc_args_memory(args, "memory", SC_DEVICE_MEMORY, &flags.memory_bytes, err));
    SC_TRY(sc_platform_shape(flags, *shape, usual_per_node, shape, err));
    if (shape->gpus)
        return SC_OK;
    if (!sc_args_has(args, "dry-run"))
        return sc_fail(err, SC_ERR_INPUT,
                       "neither %s nor Slurm says how many GPUs there are; give --gpus",
                       study->path);
    *shape = (sc_shape){usual_per_node, 1, usual_per_node, shape->memory_bytes};
    sc_notes_add(&study->notes, "assuming one node of %d GPUs; give --gpus", shape->gpus);
    return SC_OK;
}

static sc_status build_model(const sc_args *args, sc_study *study, sc_request *request,
                             sc_error *err)
{
    if (sc_args_has(args, "model")) {
        SC_TRY(sc_model_load(sc_args_text(args, "model"), &request->model, err));
    } else {
        request->model = sc_model_create("the file's model", "custom");
        SC_TRY(sc_transformer_build(study->model, request->model, err));
    }
    request->model_name = request->model->name;
    request->job = study->job;
    request->job.no_sequence_parallel = false; /* That is a choice of each option. */
    if (request->job.precision == SC_BF16 && request->hardware->bf16_tflops == 0)
        request->job.precision = sc_usual_precision(request->hardware, request->job.framework);
    SC_TRY(sc_job_from_flags(args, request->model, &request->job, err));
    if (!study->job.seq_len && !sc_args_has(args, "seq-len"))
        sc_notes_add(&study->notes,
                     "the file gives no seq_length, so predictions assume %d; give --seq-len",
                     request->job.seq_len);
    return sc_estimate_check(request->hardware, &request->job, err);
}

static sc_status open_datasheet(const sc_args *args, sc_study *study, sc_request *request,
                                sc_error *err)
{
    const char *name = sc_args_text(args, "hardware");
    request->hardware = sc_alloc(1, sizeof *request->hardware);
    SC_TRY(sc_hardware_load(name ? name : "a100-80gb", request->hardware, err));
    if (!name)
        sc_notes_add(&study->notes, "assuming %s GPUs; give --hardware or --profile",
                     request->hardware->name);
    SC_TRY(settle_shape(args, study, request->hardware->gpus_per_node, err));
    return build_model(args, study, request, err);
}

static sc_status open_profile(const sc_args *args, sc_study *study, sc_planner *planner,
                              sc_error *err)
{
    const sc_request *request = &planner->request;
    const char *path = sc_args_text(args, "profile");
    if (!sc_source_is_profile(path))
        return sc_fail(err, SC_ERR_INPUT,
                       "--profile: %.200s is no profile; give what 'stagecut profile' wrote", path);
    SC_TRY(sc_source_open(args, path, 0, planner, err));
    if (study->job.seq_len && request->job.seq_len && request->job.seq_len != study->job.seq_len &&
        !sc_args_has(args, "seq-len"))
        return sc_fail(
            err, SC_ERR_INPUT,
            "%s trains on %d tokens a sequence, and %s would price %d; give --seq-len %d",
            study->path, study->job.seq_len, path, request->job.seq_len, study->job.seq_len);
    return settle_shape(args, study, request->hardware ? request->hardware->gpus_per_node : 8, err);
}

static sc_status open_tuner_file(const sc_args *args, sc_tuning *t, sc_error *err)
{
    sc_study *study = &t->study;
    sc_planner *p = &t->planner;
    SC_TRY(sc_args_int(args, "global-batch", 1, SC_MAX_GLOBAL_BATCH, &study->global_batch, err));
    if (!study->global_batch)
        return sc_fail(err, SC_ERR_INPUT,
                       "%s leaves global_batch_size to the tuner, but it changes what is learned; "
                       "give --global-batch",
                       study->path);
    SC_TRY(sc_args_has(args, "profile") ? open_profile(args, study, p, err)
                                        : open_datasheet(args, study, &p->request, err));
    study->job.seq_len = p->request.job.seq_len;
    sc_plan_options *options = &p->request.options;
    *options = SC_NO_OPTIONS;
    options->global_batch = study->global_batch;
    options->gpus_per_node = study->shape.gpus_per_node;
    options->memory_bytes = study->shape.memory_bytes;
    SC_TRY(sc_planner_open(p, err));
    const sc_transformer *found = p->request.model ? p->request.model->transformer : NULL;
    if (p->problem.costs->n_cutpoints != study->model->layers + 2 ||
        (found && found->hidden != study->model->hidden))
        return sc_fail(
            err, SC_ERR_INPUT, "%s has %d layers of width %d, and %s has not; give the same model",
            study->path, study->model->layers, study->model->hidden, p->request.model_name);
    return SC_OK;
}

static sc_status create_pricers(const sc_args *args, sc_tuning *t, sc_error *err)
{
    sc_planner *p = &t->planner, *other = &t->without_sp;
    if (sc_args_has(args, "calibration")) /* A plan's reserve gives way to it. */
        p->request.options.reserve_bytes = -1;
    SC_TRY(sc_planner_read_calibration(args, p, err));
    sc_factors factors = p->problem.costs->factors;
    if (t->study.frozen) {
        factors.of[SC_FACTOR_GRADIENTS] = sc_factor_table[SC_FACTOR_GRADIENTS].min;
        factors.of[SC_FACTOR_OPTIMIZER] = sc_factor_table[SC_FACTOR_OPTIMIZER].min;
    }
    sc_costs_set_factors(p->problem.costs, &factors);
    t->pricers[0] = sc_pricer_create(p, 0);
    if (p->request.profile) /* It has timed one of the two ways, which then stands for both. */
        return SC_OK;
    other->request = p->request;
    other->request.job.no_sequence_parallel = true;
    SC_TRY(sc_planner_open(other, err));
    other->problem.cluster = p->problem.cluster;
    sc_costs_set_factors(other->problem.costs, &factors);
    t->pricers[1] = sc_pricer_create(other, 0);
    return SC_OK;
}

/* Why the option cannot be run or priced, or NULL. */
static const char *obstacle(const sc_rule_facts *facts, const sc_tune_option *option,
                            sc_pricer *pricer)
{
    const sc_rule *broken = sc_rule_broken(facts, &option->layout);
    if (broken || !option->cut)
        return broken ? broken->reason : "a stage would have no layer";
    if (option->layout.microbatch > SC_MAX_MICROBATCH || option->layout.mesh.tp > SC_MAX_SHARDS ||
        option->layout.mesh.cp > SC_MAX_SHARDS || option->layout.mesh.ep > SC_MAX_SHARDS)
        return "a dimension is too large to price";
    const sc_shard_cost *cost = sc_layout_cost(pricer->problem.costs, &option->layout);
    return cost->coverage == SC_COVERED ? NULL
           : cost->coverage == SC_NOT_MEASURED
               ? "the profile lacks their layers; add --hardware to estimate them"
               : cost->why;
}

static void create_candidates(sc_tuning *t)
{
    sc_study *study = &t->study;
    const sc_costs *costs = t->planner.problem.costs;
    const sc_rule_facts facts =
        sc_rule_facts_of(costs->sources.model, &costs->sources.job, costs->n_cutpoints,
                         t->planner.request.options.global_batch);
    t->tuner = (sc_tuner){sc_alloc(study->n_options, sizeof(sc_candidate)), study->n_options,
                          .rules = study->rules};
    for (int i = 0; i < study->n_options; i++) {
        const sc_tune_option *option = &study->options[i];
        sc_pricer *pricer = t->pricers[option->no_sequence_parallel && t->pricers[1]];
        const char *why = obstacle(&facts, option, pricer);
        if (why)
            sc_notes_add(&study->notes, "some layouts are left out: %s", why);
        t->tuner.candidates[i] = (sc_candidate){{why ? NULL : pricer, option->layout, option->cut,
                                                 .memory_metric = study->dialect->memory_metric},
                                                .held = option->held};
    }
    sc_tuner_start(&t->tuner);
}

/* Paddle keeps fp32 gradients only if the script asks for master_grad, and its file does not say.
 */
static double lean_gradients(const sc_tuning *t)
{
    const sc_costs *costs = t->planner.problem.costs;
    const sc_state_bytes state = sc_job_state_bytes(&costs->sources.job);
    const double lean = state.weights / state.gradients;
    const bool unknown = t->study.model && !t->study.job.framework;
    return unknown && lean < costs->factors.of[SC_FACTOR_GRADIENTS] ? lean : 0;
}

/* A tuner's file gives only sizes. */
static json_t *sizes_json(const sc_transformer *m, bool frozen)
{
    return json_pack("{si si si si si si si si si si si sb sb sb}", "layers", m->layers, "hidden",
                     m->hidden, "vocab", m->vocab, "heads", m->attention.heads, "kv_heads",
                     m->attention.kv_heads, "head_dim", m->attention.head_dim, "kv_rank",
                     m->attention.kv_rank, "mlp", m->mlp.width, "experts", m->experts.experts,
                     "expert_mlp", m->experts.width, "top_k", m->experts.top_k, "gated",
                     m->mlp.gated, "tied", m->tied, "frozen", frozen);
}

/* Nothing that only shapes the search is in it: limits, the memory, calibration factors. */
static json_t *subject_of(const sc_tuning *t)
{
    const sc_study *study = &t->study;
    const sc_request *request = &t->planner.request;
    const sc_job *job = &request->job;
    json_t *subject =
        json_pack("{so so ss si ss ss ss si}", "metric", sc_json_text(study->metric), "model",
                  study->model ? sizes_json(study->model, study->frozen)
                               : json_incref(json_object_get(t->plan.json, "model")),
                  "precision", sc_precision_names[job->precision], "seq_len", job->seq_len,
                  "attention", sc_attention_names[job->attention], "optimizer",
                  sc_optimizer_names[job->optimizer], "framework", sc_job_traits(job)->name,
                  "gpus_per_node", t->planner.problem.cluster.gpus_per_node);
    if (study->model)
        sc_tree_set(subject, "gpus", json_integer(study->shape.gpus));
    else
        json_object_set(subject, "bandwidth", sc_tree_get(t->plan.json, "cluster.bandwidth"));
    if (request->class_row)
        sc_tree_set(subject, "device", sc_json_text(request->class_row->name));
    else
        sc_tree_set(subject, "hardware", sc_json_text(request->hardware->name));
    return subject;
}

sc_status sc_tuning_price(const sc_args *args, sc_tuning *t, sc_error *err)
{
    SC_TRY((t->study.dialect == &sc_dialect_plans ? open_plans : open_tuner_file)(args, t, err));
    SC_TRY(create_pricers(args, t, err));
    sc_notes_add_all(&t->study.notes, &t->planner.notes);
    SC_TRY(sc_study_list(&t->study, err));
    t->study.rules.capped = sc_args_has(args, "memory") || t->study.shape.memory_bytes > 0;
    t->study.rules.lean_gradients = lean_gradients(t);
    t->study.subject = subject_of(t);
    create_candidates(t);
    return SC_OK;
}
