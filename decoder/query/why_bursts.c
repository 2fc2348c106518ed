/*
 * A link that drops packets while its average is under the threshold: bursts shorter than any
 * interval overflow its queue. The switch's discards say where, and retransmissions say who paid.
 */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "decoder/query/answer.h"
#include "decoder/query/counters.h"
#include "decoder/query/tcp_answer.h"
#include "decoder/query/why_movers.h"

/* Fewer discards than this, or than one in so many bytes, slow nobody down. */
enum { DISCARDS_MIN = 10, BYTES_A_DISCARD_MAX = 150000000 };

/* Each takes a scan, so only the worst are kept. */
enum { BURSTS_MAX = 20 };

#define QUIET_GAP_MAX_NS (2 * NS_PER_MINUTE)

static bool touches_episode(const struct why *why, struct load_key key, struct span span)
{
    const struct episode_run *run = map_find(&why->episode_runs, &key);

    for (size_t i = 0; run && i < run->count; i++) {
        const struct episode *episode = &why->episodes[run->first + i];

        if (span_overlap(span_widen(episode->span, episode->series->step_ns), span))
            return true;
    }
    return false;
}

static void find_bursts(struct why *why, const struct why_peak *peak, size_t *capacity)
{
    const struct load_key key = peak->key;
    const struct counter_steps steps =
        counter_steps_find_quietly(why->catalog, key.link, why->range);
    struct microburst *burst = NULL;

    for (const struct counter_step *it = steps.items; it != steps.items + steps.count; it++) {
        const uint64_t discards = it->has_discards ? it->discards[key.direction] : 0;
        const double utilization = 8 * (double)it->octets[key.direction] * NS_PER_SECOND /
                                   (double)span_length(it->span) / (double)peak->speed_bps;

        if (!discards || it->octets[key.direction] / discards > BYTES_A_DISCARD_MAX)
            continue;
        if (utilization >= why->threshold || touches_episode(why, key, it->span)) {
            burst = NULL;
            continue;
        }
        if (!burst || it->span.start_ns - burst->span.end_ns > QUIET_GAP_MAX_NS) {
            why->bursts =
                memory_reserve(why->bursts, capacity, why->burst_count + 1, sizeof *burst);
            burst = &why->bursts[why->burst_count++];
            *burst = (struct microburst){.key = key};
        }
        burst->span = span_hull(burst->span, it->span);
        burst->discards += discards;
        burst->utilization = fmax(burst->utilization, utilization);
    }
    free(steps.items);
}

struct user_loss {
    name_id user;
    uint64_t retransmitted;
};

struct reading {
    struct microburst *burst;
    struct map users;
};

static void on_mover(void *context, enum fact_kind kind, const struct fact *fact)
{
    struct reading *reading = context;
    const struct share *share = &fact->share;

    (void)kind;
    if (fact->role != MOVER_WHOLE || share->direction != reading->burst->key.direction)
        return;
    tcp_sums_add(&reading->burst->tcp, &share->tcp);
    if (share->user && share->tcp.retransmitted)
        ((struct user_loss *)map_obtain(&reading->users, &share->user))->retransmitted +=
            share->tcp.retransmitted;
}

static bool wants_link(void *context, name_id link)
{
    return link == ((const struct reading *)context)->burst->key.link;
}

static int compare_losses(const void *left, const void *right, void *names)
{
    const struct user_loss *a = left, *b = right;

    return COMPARE(b->retransmitted, a->retransmitted) ?: names_compare(names, a->user, b->user);
}

static int read_retransmissions(struct why *why, const struct traffic *traffic,
                                struct microburst *burst, struct error *err)
{
    struct reading reading = {burst, MAP_OF(struct user_loss, user)};
    const struct scan scan = {
        .range = span_round_out(burst->span, MAX_OF(why->catalog->slot_ns, 1)),
        .wanted = WANT(FACT_MOVER),
        .scope = SCOPE_EACH_LINK,
        .takes_hours = true,
        .wants_tcp = true,
        .quiet = true,
        .facts = on_mover,
        .wants_link = wants_link,
        .context = &reading,
    };
    const int result = traffic->scan(traffic, &scan, err);

    map_sort(&reading.users, compare_losses, why->catalog->names);
    if (reading.users.count)
        burst->worst_user = ((const struct user_loss *)map_item(&reading.users, 0))->user;
    map_release(&reading.users);
    return result;
}

static int compare_bursts(const void *left, const void *right, void *names)
{
    const struct microburst *a = left, *b = right;
    int order = COMPARE(b->discards, a->discards);

    order = order ? order : COMPARE(a->span.start_ns, b->span.start_ns);
    order = order ? order : names_compare(names, a->key.link, b->key.link);
    return order ? order : COMPARE(a->key.direction, b->key.direction);
}

int why_find_bursts(struct why *why, const struct traffic *traffic, struct error *err)
{
    size_t capacity = 0, kept = 0;

    for (size_t i = 0; i < why->peaks.count; i++) {
        const struct why_peak *peak = map_item(&why->peaks, i);

        if (peak->key.direction == DIRECTION_IN || peak->key.direction == DIRECTION_OUT)
            find_bursts(why, peak, &capacity);
    }
    if (!why->bursts)
        return 0;
    qsort_r(why->bursts, why->burst_count, sizeof *why->bursts, compare_bursts,
            why->catalog->names);
    for (size_t i = 0; i < MIN_OF(why->burst_count, BURSTS_MAX); i++) {
        struct microburst *burst = &why->bursts[i];

        if (burst->discards < DISCARDS_MIN)
            break;
        if (read_retransmissions(why, traffic, burst, err) < 0)
            return -1;

        /* A port also counts what comes in for an unknown VLAN, and the like, as discards. */
        if (burst->key.direction == DIRECTION_OUT || burst->tcp.retransmitted)
            why->bursts[kept++] = *burst;
    }
    why->burst_count = kept;
    return 0;
}

json_t *burst_sentences(const struct why *why, const struct microburst *burst)
{
    const struct names *names = why->catalog->names;
    json_t *sentences = json_array();
    char length[TIME_TEXT_SIZE], part[TCP_TEXT_SIZE];

    json_array_append_new(
        sentences,
        json_sprintf("%s dropped in bursts %s: the switch discarded %" PRIu64
                     " packets in %s, while the load averaged %.0f%% at most.",
                     link_label(names, burst->key.link),
                     burst->key.direction == DIRECTION_IN ? "inbound" : "outbound", burst->discards,
                     duration_format(time_ceil(span_length(burst->span), NS_PER_SECOND), length),
                     100 * burst->utilization));
    if (burst->tcp.retransmitted)
        json_array_append_new(
            sentences, json_sprintf("TCP senders retransmitted %s%% of their bytes%s%s.",
                                    figure_format(100 * tcp_retransmitted_part(&burst->tcp), part),
                                    burst->worst_user ? ", most of all for " : "",
                                    names_text(names, burst->worst_user) ?: ""));
    else
        json_array_append_new(sentences,
                              json_string(tcp_known_us(&burst->tcp)
                                              ? "No TCP sender with an agent retransmitted."
                                              : "No agent says whether TCP senders suffered."));
    return sentences;
}

json_t *bursts_json(const struct why *why)
{
    const struct names *names = why->catalog->names;
    json_t *list = json_array();

    for (size_t i = 0; i < why->burst_count; i++) {
        const struct microburst *burst = &why->bursts[i];
        json_t *object = json_object();

        answer_put_text(object, "link", names_text(names, burst->key.link));
        answer_put_text(object, "direction", direction_name(burst->key.direction));
        answer_put_span(object, burst->span);
        answer_put_number(object, "discards", burst->discards);
        json_object_set_new(object, "utilization", rounded_json(burst->utilization, 4));
        tcp_put_json(object, &burst->tcp);
        answer_put_text(object, "user", names_text(names, burst->worst_user));
        json_object_set_new(object, "sentences", burst_sentences(why, burst));
        json_array_append_new(list, object);
    }
    return list;
}
