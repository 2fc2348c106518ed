#include "agent/health.h"

#include "common/memory.h"
#include "common/timestamp.h"

/* TCP tries again every two minutes at the latest. A connection that does not has timed out. */
#define SILENCE_MAX_NS (135 * NS_PER_SECOND)

/* Further digits are noise, and noise is what makes a batch large. They err by 6% and 3% at most.
 */
enum { SIGNIFICANT_BITS = 4, MEAN_RTT_BITS = 5 };

void health_merge(struct health *sum, const struct health *part)
{
    for (enum wait wait = 0; wait < WAITS; wait++)
        sum->wait_us[wait] += part->wait_us[wait];
    sum->retransmitted += part->retransmitted;
    sum->rtt_us_by_wait_us += part->rtt_us_by_wait_us;
    sum->last_rtt_us = part->last_rtt_us ?: sum->last_rtt_us;
    sum->min_rtt_us = LEAST_KNOWN(sum->min_rtt_us, part->min_rtt_us);
    if (part->looked_ns > sum->looked_ns) {
        sum->looked_ns = part->looked_ns;
        sum->stall = part->stall;
    }
}

bool health_extend_stall(struct activity *activity, uint64_t start_ns, uint64_t end_ns)
{
    struct health *health = &activity->health;
    const uint64_t since_ns = MAX_OF(health->looked_ns, start_ns);

    if (health->stall == STALL_NONE)
        return false;
    if (health->stall < WAITS && since_ns < end_ns) {
        const uint64_t wait_us = (end_ns - since_ns) / 1000;

        health->wait_us[health->stall] += wait_us;
        health->rtt_us_by_wait_us += wait_us * health->last_rtt_us;
    }
    activity->last_ns = MAX_OF(activity->last_ns, end_ns - 1);
    return end_ns < health->looked_ns + SILENCE_MAX_NS;
}

struct activity health_stall_from(const struct activity *stalled, uint64_t start_ns)
{
    return (struct activity){
        .first_ns = start_ns,
        .last_ns = start_ns,
        .side = stalled->side,
        .evidence = stalled->evidence,
        .quota = stalled->quota,
        .health.last_rtt_us = stalled->health.last_rtt_us,
        .health.min_rtt_us = stalled->health.min_rtt_us,
        .health.looked_ns = stalled->health.looked_ns,
        .health.stall = stalled->health.stall,
    };
}

static uint32_t rounded(uint64_t value, int bits)
{
    const int spare_bits = 64 - __builtin_clzll(value | 1) - bits;

    if (spare_bits > 0)
        value = (value + (UINT64_C(1) << (spare_bits - 1))) >> spare_bits << spare_bits;
    return (uint32_t)MIN_OF(value, (uint64_t)UINT32_MAX);
}

static uint32_t rounded_ms(uint64_t time_us)
{
    return rounded((time_us + 500) / 1000, SIGNIFICANT_BITS);
}

void health_describe(const struct health *health, struct socket_record *record)
{
    const __u64 *wait_us = health->wait_us;
    uint64_t total_us = 0;

    for (enum wait wait = 0; wait < WAITS; wait++)
        total_us += wait_us[wait];
    record->flags |= SOCKET_HAS_HEALTH;
    if (!total_us && !record->sent)
        return;
    record->retransmitted = health->retransmitted;
    record->tcp = (struct tcp_times){
        .rtt_us = rounded(total_us ? health->rtt_us_by_wait_us / total_us : health->last_rtt_us,
                          MEAN_RTT_BITS),
        .min_rtt_us = rounded(health->min_rtt_us, SIGNIFICANT_BITS),
        .network_ms = rounded_ms(wait_us[WAIT_NETWORK]),
        .window_ms = rounded_ms(wait_us[WAIT_WINDOW]),
        .reader_ms = rounded_ms(wait_us[WAIT_READER]),
        .send_buffer_ms = rounded_ms(wait_us[WAIT_SEND_BUFFER]),

        /* What lived between two ticks of the kernel's clock waited for nothing else. */
        .application_ms = total_us < 1000 ? 1 : rounded_ms(wait_us[WAIT_APPLICATION]),
    };
    record->tcp.min_rtt_us = LEAST_KNOWN(record->tcp.min_rtt_us, record->tcp.rtt_us);
}
