#include "cli/plan/planner.h"

#include "base/alloc.h"
#include "base/arith.h"
#include "base/hostlist.h"
#include "base/limits.h"
#include "cli/job_flags.h"
#include "cli/output.h"
#include "framework/abilities.h"
#include "io/report/words.h"

#include <math.h>
#include <string.h>

#define PROCESS_BYTES (INT64_C(256) << 20)     /* a CPU rank's code and libraries */
#define FRAGMENTATION_BYTES (INT64_C(3) << 30) /* beside a GPU's measured context and NCCL */

/* Gives the class of the machines. A layer table has none, so it takes the newest run's. */
static sc_id find_machines(sc_planner *p)
{
    const sc_profile *profile = p->source.profile;
    sc_id class_id = p->source.model && p->source.class_row ? p->source.class_row->id : 0, run = 0;
    for (int64_t i = 0; i < profile->n_devices; i++) {
        const sc_device_row *device = &profile->devices[i];
        if (device->run != run && (!class_id || device->class_id == class_id) &&
            sc_profile_run_time(profile, device->run) >= sc_profile_run_time(profile, run))
            run = device->run;
    }
    p->roster = sc_roster_of(profile, run);
    if (!class_id && p->roster.n_ranks > 0)
        class_id = p->roster.devices[0]->class_id;
    p->fleet = sc_fleet_of(profile, run);
    p->machines = sc_machines_of(&p->fleet, class_id, p->exclude);
    return class_id;
}

static sc_status check_exclusions(const sc_planner *p, sc_error *err)
{
    for (const char *rest = p->exclude; *rest; rest += *rest == ',') {
        char *item = sc_format("%.*s", sc_hostlist_item_length(rest), rest);
        bool known = false;
        for (int i = 0; i < p->fleet.n_devices; i++)
            known |= sc_hostlist_has(item, p->fleet.devices[i]->host);
        if (!known)
            sc_error_set(err,
                         "--exclude: '%.80s' is no host of the profile; 'stagecut show' lists them",
                         item);
        rest += strlen(item);
        free(item);
        if (!known)
            return SC_ERR_INPUT;
    }
    if (p->exclude[0] && p->machines.gpus == 0)
        return sc_fail(err, SC_ERR_INPUT, "--exclude leaves no host; exclude fewer");
    return SC_OK;
}

static sc_cluster cluster_of(const sc_planner *p)
{
    const sc_hardware *hardware = p->source.hardware;
    const sc_class_row *device = p->source.class_row;
    sc_cluster cluster = {.gpus_per_node = p->flags.gpus_per_node ? p->flags.gpus_per_node
                                           : p->roster.n_ranks    ? p->roster.ranks_per_node
                                           : hardware             ? hardware->gpus_per_node
                                                                  : 8,
                          .memory_bytes = SC_NO_LIMIT,
                          .stragglers = p->machines.stragglers,
                          .n_stragglers = p->machines.n_stragglers};
    if (hardware) {
        cluster.memory_bytes = hardware->memory_bytes;
        cluster.reserve_bytes = sc_whole(hardware->factors.of[SC_FACTOR_RESERVE]);
    } else if (device && device->shares_memory) {
        cluster.memory_bytes = device->memory_bytes / cluster.gpus_per_node;
        cluster.reserve_bytes = PROCESS_BYTES;
    } else if (device && device->memory_bytes > 0) {
        cluster.memory_bytes = device->memory_bytes;
        for (int rank = 0; rank < p->roster.n_ranks; rank++) {
            const sc_device_row *row = p->roster.devices[rank];
            cluster.reserve_bytes =
                SC_MAX(cluster.reserve_bytes,
                       FRAGMENTATION_BYTES + row->context_bytes + row->transport_bytes);
        }
    }
    if (p->calibrated)
        cluster.reserve_bytes = sc_whole(p->calibration.factors.of[SC_FACTOR_RESERVE]);
    if (p->flags.memory_bytes)
        cluster.memory_bytes = p->flags.memory_bytes;
    if (p->flags.reserve_bytes >= 0)
        cluster.reserve_bytes = p->flags.reserve_bytes;
    if (cluster.memory_bytes == SC_NO_LIMIT)
        sc_print_warning("a layer table does not say how much memory a device has, so everything "
                         "fits; give --memory");
    if (p->flags.memory_bytes && cluster.memory_bytes <= cluster.reserve_bytes)
        sc_print_warning("--memory is %s, and the reserve alone takes %s; lower --reserve",
                         sc_label_bytes(cluster.memory_bytes).text,
                         sc_label_bytes(cluster.reserve_bytes).text);
    return cluster;
}

sc_status sc_planner_check_split(const sc_ints *split, int n_cutpoints, sc_framework_id framework,
                                 sc_error *err)
{
    int64_t sum = 0;
    for (int i = 0; i < split->count; i++)
        sum += split->values[i];
    if (split->count && sum != n_cutpoints)
        return sc_fail(err, SC_ERR_INPUT,
                       "--split adds up to %lld, but the model has %d cutpoints, its embedding and "
                       "head among them; make them agree",
                       (long long)sum, n_cutpoints);
    if (split->count && sc_framework_abilities_of(framework)->own_cut)
        return sc_fail(err, SC_ERR_INPUT, "%s picks its own split; leave out --split",
                       sc_framework_names[framework]);
    return SC_OK;
}

sc_status sc_planner_assemble(sc_planner *out, sc_error *err)
{
    const sc_plan_source *source = &out->source;
    const sc_plan_flags *flags = &out->flags;
    const sc_id machine_class = source->profile ? find_machines(out) : 0;
    out->link_sources = (sc_link_sources){source->profile,
                                          machine_class,
                                          source->hardware,
                                          {flags->bytes_per_s[0], flags->bytes_per_s[1]},
                                          {flags->latency_s[0], flags->latency_s[1]}};
    out->links = sc_links_create(&out->link_sources);
    for (int i = 0; flags->bytes_per_s[0] > 0 && i < out->machines.n_stragglers; i++)
        out->machines.stragglers[i].links[0] = out->machines.stragglers[i].links[1] = 1;
    out->problem =
        (sc_problem){.cluster = cluster_of(out),
                     .runtime = sc_framework_abilities_of(source->job.framework)->runtime,
                     .bytes_per_parameter = flags->bytes_per_parameter};
    out->problem.costs = sc_costs_create(
        &(sc_cost_sources){.model = source->model,
                           .table = source->model_id,
                           .job = source->job,
                           .profile = source->profile,
                           .class_id = source->class_row ? source->class_row->id : 0,
                           .hardware = source->hardware,
                           .links = out->links,
                           .gpus_per_node = out->problem.cluster.gpus_per_node});
    if (out->calibrated)
        sc_costs_set_factors(out->problem.costs, &out->calibration.factors);
    out->context = (sc_plan_context){&out->problem,
                                     source->model_name,
                                     source->path,
                                     &out->link_sources,
                                     flags->global_batch,
                                     flags->tokens,
                                     out->exclude[0] ? out->exclude : NULL};
    if (out->problem.costs->n_cutpoints == 0)
        return sc_fail(err, SC_ERR_INPUT, "%s has no layers of %s; import its table again",
                       source->path, source->model_name);
    return sc_planner_check_split(&flags->choices.split, out->problem.costs->n_cutpoints,
                                  source->job.framework, err);
}

sc_status sc_planner_open(const sc_args *args, const char *name, sc_id run, sc_planner *out,
                          sc_error *err)
{
    *out =
        (sc_planner){.exclude = sc_args_has(args, "exclude") ? sc_args_text(args, "exclude") : "",
                     .calibrated = sc_args_has(args, "calibration")};
    SC_TRY(sc_plan_flags_read(args, &out->flags, err));
    SC_TRY(sc_source_open(args, name, run, &out->source, err));
    if (out->flags.global_batch == 0)
        return sc_fail(err, SC_ERR_INPUT,
                       "--global-batch is missing; give the sequences in one step");
    if (out->calibrated) {
        SC_TRY(sc_calibration_read(sc_args_text(args, "calibration"), &out->calibration, err));
        SC_TRY(sc_calibration_check(&out->calibration, out->source.hardware, out->source.class_row,
                                    err));
    }
    SC_TRY(sc_planner_assemble(out, err));
    return check_exclusions(out, err);
}

void sc_planner_close(sc_planner *planner)
{
    sc_costs_free(planner->problem.costs);
    sc_links_free(planner->links);
    sc_machines_free(&planner->machines);
    sc_fleet_free(&planner->fleet);
    sc_roster_free(&planner->roster);
    sc_source_free(&planner->source);
    sc_plan_flags_free(&planner->flags);
}

static void add_shard_flags(sc_text *command, const sc_shard *shards, int n_shards)
{
    static const char *const names[] = {"microbatch", "tp", "cp", "ep"};
    for (int d = 0; d < SC_COUNT(names); d++) {
        sc_ints values = {0};
        for (int i = 0; i < n_shards; i++)
            SC_APPEND(values.values, values.count,
                      (int[]){shards[i].microbatch, shards[i].tp, shards[i].cp, shards[i].ep}[d]);
        sc_ints_sort_unique(&values);
        const bool is_default = d >= 2 && values.values[values.count - 1] == 1;
        if (!is_default)
            sc_text_add(command, " --%s", names[d]);
        for (int i = 0; !is_default && i < values.count; i++)
            sc_text_add(command, "%c%d", i ? ',' : ' ', values.values[i]);
        free(values.values);
    }
}

char *sc_planner_remedy(const sc_planner *planner, const sc_shard *shards, int n_shards)
{
    const sc_plan_source *source = &planner->source;
    sc_text text = {0};
    sc_text_add(&text,
                source->model
                    ? "run: stagecut profile "
                    : "add the missing rows to the table, and run: stagecut import TABLE --model ");
    sc_words_add_argument(&text, source->model_name);
    if (source->model) {
        char *job = sc_job_as_flags(&source->job);
        sc_text_add(&text, " %s", job);
        free(job);
        add_shard_flags(&text, shards, n_shards);
    }
    sc_text_add(&text, " -o ");
    sc_words_add_argument(&text, source->path);
    sc_text_add(&text, "%s", source->model ? " --add-to-existing" : "");
    return sc_text_take(&text);
}

char *sc_planner_describe(const sc_planner *planner, const char *gpus, char gap)
{
    const sc_plan_source *source = &planner->source;
    const sc_cluster *cluster = &planner->problem.cluster;
    sc_text text = {0};
    char *job = sc_job_describe(&source->job);
    sc_text_add(&text, "global batch %d: %s;%c%s x %s, %d to a node", planner->flags.global_batch,
                job, gap, gpus,
                source->hardware ? source->hardware->name
                : source->model  ? source->class_row->name
                                 : "the layer table's device",
                cluster->gpus_per_node);
    if (cluster->memory_bytes < SC_NO_LIMIT)
        sc_text_add(&text, ", %s each (%s reserved)", sc_label_bytes(cluster->memory_bytes).text,
                    sc_label_bytes(cluster->reserve_bytes).text);
    sc_text_add(&text, "%s", planner->calibrated ? ", calibrated" : "");
    free(job);
    return sc_text_take(&text);
}

void sc_planner_print_heading(const sc_planner *planner, const char *gpus)
{
    char *rest = sc_planner_describe(planner, gpus, '\n');
    sc_print("%s, %s\n\n", planner->source.model_name, rest);
    free(rest);
}
