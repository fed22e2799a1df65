/* Of p senders, number i sends its forward pass k to receiver (k + i) mod q. Receiver j reads the
 * senders in a fixed cycle, group by group, where group g is the senders g, g + q, g + 2q and so
 * on. It starts at group min(j, groups - 1) and goes down. Replicas synchronise in every backward
 * pass, so the slowest sets the pace of them all. */
#include "plan/warmup.h"

#include "base/arith.h"

/* Which of its sender's forward passes is message f of receiver j. */
static int64_t pass_of(int p, int q, int j, int64_t f)
{
    const int groups = SC_MIN(p, q), start = SC_MIN(j, groups - 1);
    const int size = p / q, larger = p % q; /* the first `larger` groups have one sender more */
    /* The groups' senders lie in a row, in ascending order; the cycle walks it backwards. */
    const int end = (start + 1) * size + SC_MIN(start + 1, larger);
    const int at = (end - 1 - (int)(f % p) + p) % p;
    const int group = at < larger * (size + 1) ? at / (size + 1) : (at - larger) / size;
    return q * (f / p) + (j - group + q) % q;
}

/* The latest pass that some receiver needs for its messages up to f. */
static int64_t latest_pass(int p, int q, int64_t f)
{
    int64_t latest = 0;
    for (int j = 0; j < q; j++) /* Along a receiver's messages, the passes never fall. */
        latest = SC_MAX(latest, pass_of(p, q, j, f));
    return latest;
}

int sc_warmup_needed(int senders, int receivers, int receivers_warmup)
{
    const int p = senders, q = receivers;
    int64_t needed = 0;
    /* The gradient of pass a is back once the receivers are through `last`, the latest message that
     * carries it or an earlier pass. They first want their own warm-up's worth of messages more. */
    for (int a = 0, last = 0; a < q; a++) {
        for (int j = 0; j < q; j++)
            while (pass_of(p, q, j, last + 1) <= a)
                last++;
        needed = SC_MAX(needed, latest_pass(p, q, (int64_t)last + receivers_warmup) - a);
    }
    return (int)SC_MIN(needed, INT32_MAX);
}

void sc_warmup_repair(const int *replicas, int n_stages, int *warmups)
{
    for (int s = n_stages - 2; s >= 0; s--) {
        const int needed = sc_warmup_needed(replicas[s], replicas[s + 1], warmups[s + 1]);
        warmups[s] = SC_MAX(warmups[s], needed);
    }
}

static int64_t gcd(int64_t a, int64_t b)
{
    return b ? gcd(b, a % b) : a;
}

/* Each pair of ranks across a boundary has an equal quota of messages. */
int64_t sc_minibatch_multiple(const int *replicas, int n_stages)
{
    int64_t multiple = replicas[0];
    for (int s = 1; s < n_stages; s++) {
        const int64_t pairs = (int64_t)replicas[s - 1] * replicas[s];
        multiple = sc_mul(multiple, pairs / gcd(multiple, pairs));
    }
    return multiple;
}

int64_t sc_minibatch_minimum(const int *replicas, const int *warmups, int n_stages)
{
    int64_t fewest = 1;
    for (int s = 0; s < n_stages; s++)
        fewest = SC_MAX(fewest, (int64_t)warmups[s] * replicas[s]);
    return sc_round_up(fewest, sc_minibatch_multiple(replicas, n_stages));
}
