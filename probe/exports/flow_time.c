#include "probe/exports/flow_time.h"

#include "common/memory.h"

#define NTP_EPOCH_SECONDS UINT32_C(2208988800)

/* A record that seems to come later than this shows that the router has restarted. */
#define GUESSED_AGE_MAX_NS (30 * NS_PER_MINUTE)

/* Its clock may run slow by one part in so many. */
enum { DRIFT_PART = 10000 };

/*
 * Some routers never say what their uptime counts from. No flow ends after its record arrives, so
 * the record that came soonest gives the best guess.
 */
static int64_t guess_time(struct domain *domain, uint32_t end_ms, int64_t arrived_ns)
{
    const int64_t zero_ns =
        domain->guessed_zero_ns + (arrived_ns - domain->guessed_at_ns) / DRIFT_PART;
    int64_t end_ns =
        time_of_uptime(end_ms, (uint32_t)((arrived_ns - zero_ns) / NS_PER_MS), arrived_ns);

    if (!domain->guessed_at_ns || end_ns > arrived_ns || end_ns < arrived_ns - GUESSED_AGE_MAX_NS) {
        end_ns = arrived_ns;
        domain->guessed_zero_ns = arrived_ns - end_ms * NS_PER_MS;
        domain->guessed_at_ns = arrived_ns;
    }
    return end_ns;
}

static int64_t read_uptime(struct domain *domain, const struct message *message,
                           struct fields fields, uint32_t uptime_ms)
{
    const uint64_t boot_ms = field_number(fields, ELEMENT_BOOT_MS) ?: domain->boot_ms;
    const int64_t exported_ns = message->exported_ns, arrived_ns = message->arrived_ns;

    if (message->format == FORMAT_NETFLOW9)
        return time_of_uptime(uptime_ms, message->uptime_ms, arrived_ns);
    if (!boot_ms)
        return guess_time(domain, uptime_ms, arrived_ns);
    return time_of_uptime(uptime_ms, (uint32_t)((uint64_t)(exported_ns / NS_PER_MS) - boot_ms),
                          exported_ns + router_clock_offset(exported_ns, arrived_ns));
}

/* Of any element but an uptime. */
static int64_t read_time(const struct message *message, struct fields fields, enum element element)
{
    const uint64_t value = field_number(fields, element);
    const int64_t offset_ns = router_clock_offset(message->exported_ns, message->arrived_ns);

    if (element == ELEMENT_START_AGE_US || element == ELEMENT_END_AGE_US)
        return message->exported_ns + offset_ns - (int64_t)(uint32_t)value * 1000;
    if (element == ELEMENT_START_SECONDS || element == ELEMENT_END_SECONDS)
        return (uint32_t)value * NS_PER_SECOND + offset_ns;
    if (element == ELEMENT_START_NTP || element == ELEMENT_END_NTP)
        return ((uint32_t)(value >> 32) - NTP_EPOCH_SECONDS) * NS_PER_SECOND +
               ((uint32_t)value * NS_PER_SECOND >> 32) + offset_ns;
    return (int64_t)MIN_OF(value, (uint64_t)(TIME_MAX / NS_PER_MS)) * NS_PER_MS + offset_ns;
}

void flow_time_read(struct domain *domain, const struct message *message, struct fields fields,
                    struct export_record *record)
{
    int64_t duration_ns = (uint32_t)field_number(fields, ELEMENT_DURATION_MS) * NS_PER_MS;

    record->end_ns = record->arrived_ns = message->arrived_ns;
    for (enum element start = ELEMENT_START_MS; start <= ELEMENT_START_AGE_US; start += 2) {
        const bool has_start = field_exists(fields, start),
                   has_end = field_exists(fields, start + 1);

        if (!has_start && !has_end)
            continue;
        if (start == ELEMENT_START_UPTIME) {
            const uint32_t last_ms = (uint32_t)field_number(fields, start + has_end);

            record->end_ns = read_uptime(domain, message, fields, last_ms);
            if (has_start && has_end)
                duration_ns = -time_of_uptime((uint32_t)field_number(fields, start), last_ms, 0);
        } else {
            record->end_ns = read_time(message, fields, start + has_end);
            if (has_start && has_end)
                duration_ns = record->end_ns - read_time(message, fields, start);
        }
        if (!has_end)
            record->end_ns += duration_ns;
        break;
    }
    record->start_ns = record->end_ns - MIN_OF(MAX_OF(duration_ns, 0), DURATION_MAX);
}
