#include "base/alloc.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/pictures.h"
#include "io/json.h"
#include "io/profile_file.h"
#include "io/report/report.h"
#include "io/report/words.h"
#include "profile/fleet.h"

#include <math.h>
#include <string.h>

static const sc_flag_group flags = {
    "Runs", (const sc_flag[]){
                {"run", "ID", "the run to judge, as 'show' lists them (the newest)", 0},
                {"compare", "ID|previous", "also name what has become slower since that run", 0},
                {"report", "FILE.html", "write a page with the link heat map", 0},
                {0}}};

static json_t *clock_json(double clock_hz)
{
    return clock_hz > 0 ? json_real(clock_hz) : json_null();
}

static json_t *slow_device_json(const sc_slow_device *d)
{
    return json_pack("{si so sf sb so so ss?}", "rank", d->rank, "host", sc_json_text(d->host),
                     "slowdown", d->slowdown, "confirmed", d->confirmed, "clock_hz",
                     clock_json(d->clock_hz), "typical_clock_hz", clock_json(d->typical_clock_hz),
                     "cause", sc_throttle_cause_of(d->throttle_reasons).name);
}

static json_t *throttled_device_json(const sc_throttled_device *d)
{
    return json_pack("{si so so ss}", "rank", d->rank, "host", sc_json_text(d->host), "clock_hz",
                     clock_json(d->throttle.clock_hz), "cause",
                     sc_throttle_cause_of(d->throttle.reasons).name);
}

static json_t *slow_link_json(const sc_slow_link *l)
{
    return json_pack("{si si so so so sf sb so so}", "from", l->from, "to", l->to, "from_host",
                     sc_json_text(l->from_host), "to_host", sc_json_text(l->to_host), "transport",
                     sc_json_text(l->transport), "slowdown", l->slowdown, "confirmed", l->confirmed,
                     "bad_host", l->bad_host ? sc_json_text(l->bad_host) : json_null(), "bad_rank",
                     sc_slow_link_has_bad_device(l) ? json_integer(sc_slow_link_culprit(l))
                                                    : json_null());
}

static json_t *findings_json(const sc_health *health, sc_id run)
{
    json_t *devices = json_array(), *links = json_array();
    for (int i = 0; i < health->n_devices; i++)
        json_array_append_new(devices, slow_device_json(&health->devices[i]));
    for (int i = 0; i < health->n_links; i++)
        json_array_append_new(links, slow_link_json(&health->links[i]));
    return json_pack("{ss si si so so}", "run", sc_label_id(run).text, "devices_judged",
                     health->devices_judged, "links_judged", health->links_judged, "slow_devices",
                     devices, "slow_links", links);
}

static void print_findings(const sc_health *health, const char *than)
{
    sc_notes lines = sc_words_findings(health, than);
    for (int i = 0; i < lines.count; i++)
        sc_print("%s%s\n", i ? "  " : "", lines.lines[i]);
    sc_notes_free(&lines);
}

/* `name` is the start of an id, or NULL or "previous" for the newest run before `before_s`. */
static sc_status find_run(const sc_profile *profile, const char *name, double before_s, sc_id *out,
                          sc_error *err)
{
    const bool newest = !name || strcmp(name, "previous") == 0;
    *out = newest ? sc_roster_newest_run(profile, before_s) : 0;
    for (const sc_run_row *run = profile->runs; !newest && run < profile->runs + profile->n_runs;
         run++)
        if (strncmp(sc_label_id(run->id).text, name, strlen(name)) == 0 &&
            sc_profile_device(profile, run->id, 0))
            *out = run->id;
    if (*out)
        return SC_OK;
    return name ? sc_fail(err, SC_ERR_INPUT,
                          "the profile has no measured run '%.40s'; 'stagecut show' lists its runs",
                          name)
                : sc_fail(
                      err, SC_ERR_INPUT,
                      "the profile has no measured run to judge; add one with 'stagecut profile'");
}

static void report(const sc_args *args, const sc_health *health, sc_id run,
                   const sc_health *changes, sc_id earlier)
{
    if (sc_args_has(args, "json")) {
        json_t *document = findings_json(health, run), *throttled = json_array(),
               *exclude = json_array();
        for (int i = 0; i < health->n_throttled; i++)
            json_array_append_new(throttled, throttled_device_json(&health->throttled[i]));
        json_object_set_new(document, "throttled_devices", throttled);
        for (int i = 0; i < health->n_exclude; i++)
            json_array_append_new(exclude, sc_json_text(health->exclude[i]));
        json_object_set_new(document, "exclude", exclude);
        if (earlier)
            json_object_set_new(document, "since", findings_json(changes, earlier));
        sc_print_json(document);
        return;
    }
    printf("Run %s: ", sc_label_id(run).text);
    print_findings(health, "their peers");
    if (earlier) {
        printf("Since run %s: ", sc_label_id(earlier).text);
        print_findings(changes, "they were");
    }
    char *exclusions = sc_words_exclusions(health);
    if (exclusions[0])
        sc_print("\n%s\n", exclusions);
    free(exclusions);
}

static void recall_earlier_findings(const sc_profile *profile, sc_id newest)
{
    sc_fleet fleet = sc_fleet_of(profile, newest);
    for (int i = 0; i < fleet.n_faulty_hosts; i++)
        if (fleet.faulty_hosts[i].run != newest)
            sc_print_warning("an earlier run found a fault on %s, which no run has cleared since; "
                             "see --run %s",
                             fleet.faulty_hosts[i].host,
                             sc_label_id(fleet.faulty_hosts[i].run).text);
    sc_fleet_free(&fleet);
}

static sc_status judge(const sc_args *args, const sc_profile *profile, sc_error *err)
{
    sc_id run, earlier = 0;
    SC_TRY(find_run(profile, sc_args_text(args, "run"), INFINITY, &run, err));
    if (sc_args_has(args, "compare"))
        SC_TRY(find_run(profile, sc_args_text(args, "compare"), sc_profile_run_time(profile, run),
                        &earlier, err));
    sc_roster roster = sc_roster_of(profile, run), then = sc_roster_of(profile, earlier);
    sc_health health = sc_health_of(profile, &roster);
    sc_health changes = earlier ? sc_health_since(profile, &roster, &then) : (sc_health){0};
    sc_status status = SC_OK;
    if (sc_args_has(args, "report"))
        status =
            sc_pictures_save_page(args,
                                  sc_report_health(basename(sc_args_operand(args, 0)), profile,
                                                   &roster, &health, earlier ? &changes : NULL),
                                  err);
    if (status == SC_OK)
        report(args, &health, run, &changes, earlier);
    if (!sc_args_has(args, "run"))
        recall_earlier_findings(profile, run);
    if (sc_profile_class(profile, roster.devices[0]->class_id)->synthetic)
        sc_print_warning("this run used a mock, so none of its figures is a measurement");
    const int n_faults = health.n_devices + health.n_throttled + health.n_links +
                         changes.n_devices + changes.n_links;
    sc_health_free(&changes);
    sc_health_free(&health);
    sc_roster_free(&then);
    sc_roster_free(&roster);
    if (status != SC_OK)
        return status;
    err->message[0] = '\0';
    return n_faults ? SC_ERR_FAULT : SC_OK;
}

static sc_status run(const sc_args *args, sc_error *err)
{
    sc_profile *profile;
    SC_TRY(sc_profile_read(sc_args_operand(args, 0), &profile, err));
    const sc_status status = judge(args, profile, err);
    sc_profile_free(profile);
    return status;
}

const sc_command sc_command_health = {.name = "health",
                                      .summary = "Names slow devices and links.",
                                      .operand = "PROFILE",
                                      .example = "stagecut health profiles/gpt2.h5",
                                      .groups = {&flags},
                                      .run = run};
