#include "decoder/join/lag.h"

#include <stdlib.h>

/* In standard deviations: noise reaches it once in 300,000 comparisons. */
#define SIGMAS_TO_FIND 4.5

/* What a flow sends more in one slot than in another is taken to need at least this long. */
#define BURST_SECONDS 1.0

/* A batch gives a flow's first and last packet to the millisecond. */
#define STAMP_SECONDS 0.002

/* Of its busiest slot, a steady flow has this much in every other. */
#define STEADY_PART 0.85

struct lag_sample {
    double lag, weight;
};

static int compare_lags(const void *left, const void *right)
{
    return COMPARE(((const struct lag_sample *)left)->lag, ((const struct lag_sample *)right)->lag);
}

/* From flows that begin or end well within the window. Without any, it may be the whole reach. */
void lag_measure(struct window *window)
{
    struct lag_sample *samples = memory_alloc(2 * window->count, sizeof *samples);
    double weight = 0;
    size_t count = 0;
    struct map routes = SET_OF(uint32_t[2]), measured = SET_OF(uint32_t[2]);

    for (const struct compared_flow *it = window->flows; it < window->flows + window->count; it++) {
        const struct piece sent = whole_flow(it, AT_SENDER), seen = whole_flow(it, AT_WITNESS);
        const double times[2][2] = {{sent.first, seen.first}, {sent.last, seen.last}};

        if (sent.bytes > 0 && seen.bytes > 0)
            map_obtain(&routes, it->links);
        for (int end = 0; end < 2 && sent.bytes > 0 && seen.bytes > 0; end++) {
            const double lag = times[end][1] - times[end][0];
            const double inside = end ? window->end - fmaxf(sent.last, seen.last)
                                      : fminf(sent.first, seen.first) - window->start;

            /* A flow that merely pauses between packets has not begun or ended. */
            if (fabs(lag) > window->reach ||
                inside < window->reach + 5 * (seen.last - seen.first) / seen.packets)
                continue;
            samples[count++] = (struct lag_sample){lag, seen.packets};
            weight += seen.packets;
            map_obtain(&measured, it->links);
        }
    }
    qsort(samples, count, sizeof *samples, compare_lags);
    for (size_t i = 0; i < count && weight > 0; i++) {
        window->lag = samples[i].lag;
        weight -= 2 * samples[i].weight;
    }

    /* Each link's probe has its own clock, so one pair of links says nothing of another. */
    if (!count || measured.count < routes.count)
        window->lag_doubt = window->reach;
    else if (routes.count > 1)
        window->lag_doubt =
            fmax(window->lag - samples[0].lag, samples[count - 1].lag - window->lag);
    map_release(&routes);
    map_release(&measured);
    free(samples);
}

/* What the lag moves into the window at its start, less what it moves out at its end. */
struct shift {
    double per_second; /* of lag */
    double variance;   /* from the packets' own timing */
    double most;       /* if every flow that runs at an end stopped or began right there */
    double unsteady[2][SLOTS_COMPARED]; /* bytes above what the flows' mean rates give */
    double unexplained;                 /* of flows too short to show whether they are steady */
};

static double piece_rate(const struct piece *piece, double least_seconds)
{
    const double seconds = (piece->last - piece->first) * (1 + 1 / fmax(piece->packets - 1, 1));

    return piece->bytes / fmax(seconds, fmax(least_seconds, 0.001));
}

/* False if the flow does not last long enough in two slots to have rates to compare. */
static bool add_unsteadiness(double unsteady[SLOTS_COMPARED], const struct piece *pieces,
                             double slot_seconds)
{
    double rates[SLOTS_COMPARED] = {0}, sum = 0;
    int count = 0;

    for (int slot = 0; slot < SLOTS_COMPARED; slot++) {
        if (pieces[slot].last - pieces[slot].first < fmin(BURST_SECONDS, slot_seconds / 2))
            continue;
        sum += rates[slot] = piece_rate(&pieces[slot], 0);
        count++;
    }
    for (int slot = 0; count > 1 && slot < SLOTS_COMPARED; slot++)
        unsteady[slot] += rates[slot] > 0 ? (rates[slot] - sum / count) * slot_seconds : 0;
    return count > 1;
}

/* Not if the flow stays far from it, or if both saw it begin, or end, on this side of it. */
static bool may_cross_edge(const double distances[2], double lag)
{
    const double nearest = fmin(distances[0], distances[1]);

    return nearest <= STAMP_SECONDS ||
           (nearest <= lag + STAMP_SECONDS && fabs(distances[0] - distances[1]) > lag);
}

static void add_shift(struct shift *shift, const struct window *window,
                      const struct compared_flow *flow)
{
    const struct piece sent = whole_flow(flow, AT_SENDER), seen = whole_flow(flow, AT_WITNESS);
    const double lag = fabs(window->lag) + window->lag_doubt;
    double moved = 0;

    for (int end = 0; end < 2; end++) {
        const int slot = end ? window->last_slot : window->first_slot;
        double distances[2] = {INFINITY, INFINITY}, rate = 0, packet_bytes = 0;

        for (int at = AT_SENDER; at <= AT_WITNESS; at++) {
            const struct piece *it = &flow->pieces[at][slot];

            if (it->bytes <= 0)
                continue;

            const double pause = 5 * (it->last - it->first) / it->packets;

            distances[at] = (end ? window->end - it->last : it->first - window->start) - pause;
            rate = piece_rate(it, lag);
            packet_bytes = it->bytes / it->packets;
        }
        if (!may_cross_edge(distances, lag))
            continue;
        shift->per_second += end ? -rate : rate;
        shift->variance += (lag * rate + packet_bytes / 4) * packet_bytes;
        moved += lag * rate;
    }
    if (moved <= 0)
        return;
    shift->most += moved;
    add_unsteadiness(shift->unsteady[AT_SENDER], flow->pieces[AT_SENDER], window->slot_seconds);
    if (!add_unsteadiness(shift->unsteady[AT_WITNESS], flow->pieces[AT_WITNESS],
                          window->slot_seconds))
        shift->unexplained +=
            fmin(fmaxf(sent.bytes, seen.bytes), moved * window->slot_seconds / BURST_SECONDS);
}

static double spread(const double values[SLOTS_COMPARED])
{
    return fmax(fmax(values[0], values[1]), values[2]) -
           fmin(fmin(values[0], values[1]), values[2]);
}

bool lag_spares(const struct window *window, const struct compared_flow *flow)
{
    double least = INFINITY, most = 0;

    for (int slot = window->first_slot; slot <= window->last_slot; slot++) {
        least = fmin(least, flow->pieces[AT_WITNESS][slot].bytes);
        most = fmax(most, flow->pieces[AT_WITNESS][slot].bytes);
    }
    return window->first_slot < window->last_slot && least >= STEADY_PART * most;
}

double lag_allowance(const struct window *window, double sampling_variance)
{
    const double burst_part = fmin((fabs(window->lag) + window->lag_doubt) / BURST_SECONDS, 1);
    struct shift shift = {0};

    for (size_t i = 0; i < window->count; i++)
        add_shift(&shift, window, &window->flows[i]);

    /* A mirror that fails makes the sender's rates unsteady, so those excuse only so much. */
    return fmax(window->lag * shift.per_second, 0) + window->lag_doubt * fabs(shift.per_second) +
           burst_part * spread(shift.unsteady[AT_WITNESS]) + shift.unexplained +
           fmin(burst_part * spread(shift.unsteady[AT_SENDER]), shift.most / 2) +
           SIGMAS_TO_FIND * sqrt(shift.variance + sampling_variance);
}
