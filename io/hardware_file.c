#include "io/hardware_file.h"

#include "base/alloc.h"
#include "io/embedded.h"

#include <string.h>
#include <unistd.h>

#define FIELD(key, type, name)                                                                     \
    {                                                                                              \
        key, SC_FIELD_##type, offsetof(sc_hardware, name), NULL                                    \
    }
#define SAME(type, name) FIELD(#name, type, name)

static const sc_field fields[] = {FIELD("name", OTHER, name),
                                  FIELD("base", OTHER, name),
                                  FIELD("source", OTHER, name),
                                  FIELD("memory", BYTES, memory_bytes),
                                  FIELD("reserve", BYTES, reserve_bytes),
                                  FIELD("memory_bandwidth", RATE, memory_bytes_per_s),
                                  SAME(NUMBER, fp32_tflops),
                                  SAME(NUMBER, fp16_tflops),
                                  SAME(NUMBER, bf16_tflops),
                                  SAME(NUMBER, fp8_tflops),
                                  SAME(INT, multiprocessors),
                                  SAME(INT, gpus_per_node),
                                  FIELD("node_bandwidth", RATE, node_bytes_per_s),
                                  FIELD("network_bandwidth", RATE, network_bytes_per_s),
                                  FIELD("node_latency", SECONDS, node_latency_s),
                                  FIELD("network_latency", SECONDS, network_latency_s),
                                  FIELD("launch", SECONDS, launch_s),
                                  SAME(NUMBER, matrix_efficiency),
                                  SAME(NUMBER, attention_efficiency),
                                  SAME(NUMBER, memory_efficiency),
                                  SAME(NUMBER, link_efficiency),
                                  {0}};

static const sc_hardware defaults = {.reserve_bytes = INT64_C(4) << 30,
                                     .multiprocessors = 108,
                                     .gpus_per_node = 8,
                                     .node_latency_s = 15e-6,
                                     .network_latency_s = 15e-6,
                                     .launch_s = 4e-6,
                                     .matrix_efficiency = 0.85,
                                     .attention_efficiency = 0.65,
                                     .memory_efficiency = 0.8,
                                     .link_efficiency = 0.8};

static sc_status read_built_in(const char *name, sc_hardware *out, sc_error *err)
{
    const sc_embedded *file = sc_embedded_find(sc_embedded_hardware, name);
    if (!file) {
        char *hint = sc_embedded_hint(sc_embedded_hardware, name);
        sc_error_set(err, "no such file or built-in hardware: '%.200s'; %s", name, hint);
        free(hint);
        return SC_ERR_INPUT;
    }
    json_t *document;
    SC_TRY(sc_json_parse(file->json, &document, err));
    snprintf(out->name, sizeof out->name, "%s", file->name);
    const sc_status status = sc_json_store_all(fields, document, true, out, err);
    json_decref(document);
    return status;
}

static sc_status check(const sc_hardware *h, sc_error *err)
{
    const struct {
        const char *key;
        double value, min, max;
    } ranges[] = {{"memory", (double)h->memory_bytes, 1e6, 1e15},
                  {"memory_bandwidth", h->memory_bytes_per_s, 1e6, 1e18},
                  {"bf16_tflops\" or \"fp16_tflops",
                   h->fp32_tflops + h->fp16_tflops + h->bf16_tflops, 1e-3, 1e7},
                  {"node_bandwidth", h->node_bytes_per_s, 1e4, 1e18},
                  {"network_bandwidth", h->network_bytes_per_s, 1e4, 1e18},
                  {"node_latency", h->node_latency_s, 0, 1},
                  {"network_latency", h->network_latency_s, 0, 1},
                  {"launch", h->launch_s, 0, 1},
                  {"multiprocessors", h->multiprocessors, 1, 1e5},
                  {"gpus_per_node", h->gpus_per_node, 1, 1e5},
                  {"matrix_efficiency", h->matrix_efficiency, 1e-3, 1},
                  {"attention_efficiency", h->attention_efficiency, 1e-3, 1},
                  {"memory_efficiency", h->memory_efficiency, 1e-3, 1},
                  {"link_efficiency", h->link_efficiency, 1e-3, 1}};
    for (int i = 0; i < SC_COUNT(ranges); i++)
        if (ranges[i].value < ranges[i].min || ranges[i].value > ranges[i].max)
            return sc_fail(err, SC_ERR_INPUT,
                           "\"%s\" is missing or not from %g to %g; give it with its unit, or "
                           "start from a built-in with \"base\"",
                           ranges[i].key, ranges[i].min, ranges[i].max);
    return SC_OK;
}

static sc_status read_document(json_t *document, const char *path, sc_hardware *out, sc_error *err)
{
    const char *base = json_string_value(json_object_get(document, "base"));
    const char *name = json_string_value(json_object_get(document, "name"));
    if (base)
        SC_TRY(read_built_in(base, out, err));
    snprintf(out->name, sizeof out->name, "%s",
             name                 ? name
             : strrchr(path, '/') ? strrchr(path, '/') + 1
                                  : path);
    SC_TRY(sc_json_store_all(fields, document, true, out, err));
    return check(out, err);
}

sc_status sc_hardware_load(const char *source, sc_hardware *out, sc_error *err)
{
    *out = defaults;
    if (sc_embedded_find(sc_embedded_hardware, source) || access(source, F_OK) != 0)
        return read_built_in(source, out, err);
    json_t *document;
    SC_TRY(sc_json_read(source, &document, err));
    const sc_status status = read_document(document, source, out, err);
    json_decref(document);
    if (status != SC_OK)
        sc_error_prefix(err, "%s", source);
    return status;
}

json_t *sc_hardware_json(const sc_hardware *hardware)
{
    json_t *object = json_pack("{so}", "name", sc_json_text(hardware->name));
    sc_json_add_all(fields, hardware, object);
    return object;
}
