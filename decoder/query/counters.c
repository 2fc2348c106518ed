#include "decoder/query/counters.h"

/* Faster than any port, for links whose speed is unknown. */
#define SPEED_MAX_BPS 1e13

/* Switches refresh their counters only now and then, so an honest step may seem too fast. */
#define SPEED_SLACK 2
#define REFRESH_NS (2 * NS_PER_SECOND)

static const struct link_config *find_config(const struct catalog *catalog, name_id link)
{
    return link ? config_find_link(catalog->config, names_text(catalog->names, link)) : NULL;
}

uint64_t link_speed_bps(const struct catalog *catalog, name_id link)
{
    const struct link_config *config = find_config(catalog, link);

    if (config && config->speed_bps)
        return config->speed_bps;
    for (size_t i = counters_seek(catalog, link + 1, INT64_MIN);
         i > 0 && catalog->counters[i - 1].link == link; i--)
        if (catalog->counters[i - 1].speed_bps)
            return catalog->counters[i - 1].speed_bps;
    return 0;
}

unsigned link_counted_fcs_bytes(const struct catalog *catalog, name_id link)
{
    const struct link_config *config = find_config(catalog, link);

    return !config || config->switch_counts_fcs ? FCS_BYTES : 0;
}

unsigned link_line_overhead_bytes(const struct catalog *catalog, name_id link)
{
    const struct link_config *config = find_config(catalog, link);

    return config ? config->line_overhead_bytes : LINE_OVERHEAD_BYTES_DEFAULT;
}

const char *link_label(const struct names *names, name_id link)
{
    return link ? names_text(names, link) : "(unnamed)";
}

/*
 * False if the counter did not get there by counting. Counters wrap at 2^64, at 2^53 behind
 * Prometheus's snmp_exporter, and at 2^32 on old switches. A wrap is believed only where the link
 * is too slow for a restart to be mistaken for one.
 */
static bool count_between(uint64_t before, uint64_t after, double most, uint64_t *count)
{
    static const unsigned widths[] = {32, 53, 64};

    *count = after - before;
    if (after >= before)
        return (double)*count <= most;
    for (size_t i = 0; i < COUNT_OF(widths); i++) {
        const uint64_t mask = UINT64_MAX >> (64 - widths[i]);

        *count = (after - before) & mask;
        if (before <= mask && most < (double)mask / 4 && (double)*count <= most)
            return true;
    }
    return false;
}

static bool fell_to_zero(const struct counter_record *before, const struct counter_record *reading)
{
    return (before->in_octets && !reading->in_octets) ||
           (before->out_octets && !reading->out_octets);
}

/* A poller that writes zero when it times out; a restart would not come back to the old totals. */
static bool is_failed_poll(const struct counter_record *before,
                           const struct counter_record *reading, const struct counter_record *last)
{
    const struct counter_record *after = reading;

    while (after < last && fell_to_zero(before, after))
        after++;
    return after > reading && after->in_octets >= before->in_octets &&
           after->out_octets >= before->out_octets;
}

static bool make_step(const struct counter_record *before, const struct counter_record *after,
                      uint64_t speed_bps, struct counter_step *step)
{
    const double seconds = (double)(span_length(step->span) + REFRESH_NS) / NS_PER_SECOND;
    const uint64_t known_bps = MAX_OF(speed_bps, after->speed_bps);
    const double most = (known_bps ? (double)known_bps * SPEED_SLACK : SPEED_MAX_BPS) / 8 * seconds;

    /* Discards are 32 bits wide, and their wraps are rare enough to go uncounted. */
    step->has_discards = before->flags & after->flags & COUNTER_HAS_DISCARDS;
    if (step->has_discards && after->in_discards > before->in_discards)
        step->discards[DIRECTION_IN] = after->in_discards - before->in_discards;
    if (step->has_discards && after->out_discards > before->out_discards)
        step->discards[DIRECTION_OUT] = after->out_discards - before->out_discards;

    return !(after->flags & COUNTER_RESET) &&
           count_between(before->in_octets, after->in_octets, most, &step->octets[DIRECTION_IN]) &&
           count_between(before->out_octets, after->out_octets, most, &step->octets[DIRECTION_OUT]);
}

static struct counter_steps find_steps(const struct catalog *catalog, name_id link,
                                       struct span range, bool warns)
{
    const uint64_t speed_bps = link_speed_bps(catalog, link);
    const struct counter_record *readings = catalog->counters;
    const size_t first = counters_seek(catalog, link, INT64_MIN),
                 after = counters_seek(catalog, link + 1, INT64_MIN);
    size_t left_out = 0;
    char time[TIME_TEXT_SIZE];

    struct counter_steps steps = {memory_alloc(after - first, sizeof *steps.items), 0,
                                  after > first};
    for (size_t before = first, i = first + 1; i < after; i++) {
        struct counter_step step = {.span = {readings[before].time_ns, readings[i].time_ns}};

        if (is_failed_poll(&readings[before], &readings[i], &readings[after - 1]))
            continue;
        if (span_overlap(step.span, range)) {
            if (make_step(&readings[before], &readings[i], speed_bps, &step))
                steps.items[steps.count++] = step;
            else if (!left_out++)
                time_format(step.span.end_ns, time);
        }
        before = i;
    }
    if (left_out && warns)
        warnings_add(
            catalog->warnings, WARNING_COUNTER_RESET,
            "link %s: the switch's counters restarted, or rose faster than the link's speed "
            "allows, at %zu of the readings, first at %s; that time is left out",
            link_label(catalog->names, link), left_out, time);
    return steps;
}

struct counter_steps counter_steps_find(const struct catalog *catalog, name_id link,
                                        struct span range)
{
    return find_steps(catalog, link, range, true);
}

struct counter_steps counter_steps_find_quietly(const struct catalog *catalog, name_id link,
                                                struct span range)
{
    return find_steps(catalog, link, range, false);
}
