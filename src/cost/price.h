/* Seconds that remember where they came from. */
#ifndef SC_PRICE_H
#define SC_PRICE_H

typedef enum { SC_MEASURED, SC_INTERPOLATED, SC_DATASHEET, SC_N_SOURCES } sc_source;

typedef struct {
    double s;
    sc_source source;
} sc_price;

/* What can make a price from a profile wrong, by an amount that we can bound. */
typedef enum {
    SC_DOUBT_NOISE, /* points that stayed noisy */
    SC_DOUBT_NODES, /* links on more nodes than were measured */
    SC_N_DOUBTS
} sc_doubt;

/* A sum of prices. Starts as {0}. */
typedef struct {
    double by_source_s[SC_N_SOURCES];
} sc_tally;

/* Gives the seconds. `tally` may be NULL. */
static inline double sc_tally_add(sc_tally *tally, sc_price price)
{
    if (tally)
        tally->by_source_s[price.source] += price.s;
    return price.s;
}

static inline void sc_tally_add_all(sc_tally *tally, const sc_tally *other, double times)
{
    for (int i = 0; i < SC_N_SOURCES; i++)
        tally->by_source_s[i] += times * other->by_source_s[i];
}

/* Of a tally of nothing, all counts as measured. */
static inline double sc_tally_share(const sc_tally *tally, sc_source source)
{
    const double *s = tally->by_source_s,
                 all = s[SC_MEASURED] + s[SC_INTERPOLATED] + s[SC_DATASHEET];
    return all > 0 ? s[source] / all : source == SC_MEASURED;
}

#endif
