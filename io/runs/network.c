/* A network as people describe it: "25G", "8x NDR per node", "RoCE 1600 Gbit/s per node". Text that
 * may mean several rates is refused. */
#include "io/runs/row.h"

#include "base/alloc.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#define GBIT 125e6
#define FASTEST_CARD (800 * GBIT) /* ConnectX-8 */

/* Each has one usual rate for a card, in Gb/s. InfiniBand's are for its four lanes. */
static const struct {
    const char *names;
    double gbits;
} generations[] = {{"gige gbe gigabit", 1}, {"qdr", 40},          {"fdr", 56},
                   {"edr hdr100", 100},     {"slingshot10", 100}, {"hdr ndr200 slingshot11", 200},
                   {"ndr ndr400", 400},     {"xdr", 800}};

/* Fabrics that GPU nodes are sold with, and NVIDIA's cluster of DGX A100s. A name of these with no
 * rate stands for the network of the built-in node. */
static const char fabrics[] =
    "infiniband ib roce rocev2 rdma efa omnipath opa slingshot nvlink nvswitch selene";

typedef struct {
    double stated, by_generation; /* one card's bytes a second, or 0 */
    double cards;
    bool per_node, per_gpu, names_fabric, names_product;
} reading;

static const char *read_word(const char *at, char *word, size_t room)
{
    size_t length = 0;
    while (isalpha((unsigned char)at[length]))
        length++;
    length += strncasecmp(at + length, "/sec", 4) == 0 ? 4
              : strncasecmp(at + length, "/s", 2) == 0 && !isalpha((unsigned char)at[length + 2])
                  ? 2
                  : 0;
    snprintf(word, room, "%.*s", (int)length, at);
    return at + length;
}

/* Bytes a second for a unit, 0 for a word that is none, and -1 where bits and bytes are in doubt.
 */
static double value_of_unit(const char *word)
{
    static const char *const in_bytes[] = {"B/s", "B/sec", "Bps", "iB/s", NULL};
    const char *prefix = word[0] ? strchr("mgt", tolower((unsigned char)word[0])) : NULL;
    if (!prefix)
        return 0;
    const double scale = *prefix == 'm' ? 1e6 : *prefix == 'g' ? 1e9 : 1e12;
    if (sc_name_index(in_bytes, word + 1) >= 0)
        return word[1] == 'i' && *prefix == 'g' ? 0x1p30 : scale;
    if (word[1] == 'B' && sc_names_have("b bs bps", word + 1))
        return -1;
    const bool in_bits =
        !word[1] || sc_names_have("b bs bsec bps bit bits bitps bitsec be e base baset "
                                  "ig ige igabit igabits",
                                  word + 1);
    return in_bits ? scale / 8 : 0;
}

static sc_status take_rate(double rate, double *known, sc_error *err)
{
    if (*known > 0 && rate != *known)
        return sc_fail(err, SC_ERR_INPUT, "it has two rates; keep the one between nodes");
    *known = rate;
    return SC_OK;
}

static sc_status take_name(const char *name, reading *r, bool *known, sc_error *err)
{
    *known = sc_names_have(fabrics, name);
    r->names_fabric |= *known;
    for (int i = 0; i < SC_COUNT(generations); i++)
        if (sc_names_have(generations[i].names, name)) {
            *known = true;
            return take_rate(generations[i].gbits * GBIT, &r->by_generation, err);
        }
    return SC_OK;
}

/* "100 Gb/s", or "8x". Moves *at past it. */
static sc_status read_number(const char **at, reading *r, sc_error *err)
{
    char digits[32], word[32];
    const size_t length = strspn(*at, "0123456789.");
    snprintf(digits, sizeof digits, "%.*s", (int)length, *at);
    const char *after = *at + length + strspn(*at + length, " -");
    if ((*at)[length] == ',' && isdigit((unsigned char)(*at)[length + 1]))
        return sc_fail(err, SC_ERR_INPUT, "it has a comma in a number; write 1600 or 12.5");
    double number;
    SC_TRY(sc_parse_number(digits, &number, err));
    if (tolower((unsigned char)*after) == 'x' || *after == '*') {
        r->cards *= number;
        *at = after + 1;
        return SC_OK;
    }
    *at = read_word(after, word, sizeof word);
    const double unit = value_of_unit(word);
    if (unit <= 0 || number == 0)
        return sc_fail(err, SC_ERR_INPUT,
                       "the unit of %s is not clear; write %s Gb/s for bits, %s GB/s for bytes, or "
                       "%sx for cards",
                       digits, digits, digits, digits);
    return take_rate(number * unit, &r->stated, err);
}

/* A word, with a number that is part of it, as in HDR100 or ConnectX-7. Moves *at past it. */
static sc_status read_name(const char **at, bool follows_per, reading *r, sc_error *err)
{
    char word[32], whole[64], next[32];
    const char *end = read_word(*at, word, sizeof word);
    const char *digits = end + (*end == '-' || *end == ' ');
    const char *after = digits + strspn(digits, "0123456789.");
    const char *rest = after + strspn(after, " ");
    read_word(rest, next, sizeof next);
    const bool has_number = after > digits && value_of_unit(next) == 0 &&
                            tolower((unsigned char)*rest) != 'x' && *rest != '*';
    snprintf(whole, sizeof whole, "%.*s", (int)(after - *at), *at);
    *at = end;
    if (has_number && strcasecmp(word, "x") == 0) { /* 400G x8 */
        r->cards *= strtod(digits, NULL);
        *at = after;
        return SC_OK;
    }
    bool known = false;
    if (has_number)
        SC_TRY(take_name(whole, r, &known, err));
    if (known || (has_number && *end != ' '))
        *at = after;
    if (known)
        return SC_OK;
    r->names_product |= *at == after && has_number && strcasecmp(word, "v") != 0;
    r->cards *= sc_names_have("dual two", word) ? 2 : sc_names_have("quad four", word) ? 4 : 1;
    r->per_node |= follows_per && sc_names_have("node host server machine instance", word);
    r->per_gpu |= follows_per && sc_names_have("gpu rank device", word);
    r->names_fabric |= strcasecmp(word, "omni") == 0;
    return *at == end ? take_name(word, r, &known, err) : SC_OK;
}

static sc_status read_text(const char *text, reading *r, sc_error *err)
{
    bool follows_per = false;
    for (const char *at = text; *at;) {
        char word[32];
        read_word(at, word, sizeof word);
        if (isdigit((unsigned char)*at)) {
            SC_TRY(read_number(&at, r, err));
        } else if (isalpha((unsigned char)*at)) {
            SC_TRY(read_name(&at, follows_per, r, err));
            follows_per = sc_names_have("per a each", word);
        } else {
            follows_per |= *at++ == '/';
        }
    }
    return SC_OK;
}

static sc_status settle(const reading *r, sc_hardware *hardware, sc_error *err)
{
    const double rate = r->cards * (r->stated > 0 ? r->stated : r->by_generation);
    if (rate == 0 && r->names_fabric && !r->names_product && r->cards == 1)
        return SC_OK;
    if (rate == 0)
        return sc_fail(err, SC_ERR_INPUT,
                       "it gives no rate; write one, as in 100 Gb/s per GPU, or leave it blank");
    if (r->per_node == r->per_gpu && (r->per_node || r->cards > 2 || rate > FASTEST_CARD))
        return sc_fail(err, SC_ERR_INPUT,
                       "it may be one GPU's rate or a node's; end it with 'per GPU' or 'per node'");
    const double each = rate / (r->per_node ? hardware->gpus_per_node : 1);
    if (each < 1e4 || each > 1e18) /* as for a hardware file */
        return sc_fail(err, SC_ERR_INPUT, "no network has that rate; correct it");
    hardware->network_bytes_per_s = each;
    return SC_OK;
}

sc_status sc_row_network(sc_row row, sc_hardware *hardware, sc_error *err)
{
    char *text = sc_strdup(sc_row_cell(row, "network"));
    for (char *times; (times = strstr(text, "\u00d7"));)
        times[0] = ' ', times[1] = 'x';
    reading r = {.cards = 1};
    sc_status status = read_text(text, &r, err);
    if (status == SC_OK && text[0])
        status = settle(&r, hardware, err);
    if (status != SC_OK)
        sc_error_prefix(err, "'%.60s'", sc_row_cell(row, "network"));
    free(text);
    return sc_csv_place(row.csv, row.index, "network", status, err);
}
