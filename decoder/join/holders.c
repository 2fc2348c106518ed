#include "decoder/join/holders.h"

#include <stdlib.h>

static bool is_at_end(const struct socket_record *record, const struct flow *flow, int end)
{
    return record->local_port == flow->port[end] && record->remote_port == flow->port[!end] &&
           record->proto == flow->proto && addr_equal(&record->local, &flow->addr[end]) &&
           addr_equal(&record->remote, &flow->addr[!end]);
}

static struct span record_span(const struct socket_record *record)
{
    return span_of_record(record->start_ns, record->end_ns);
}

/* -1 if they overlap. */
static int64_t distance_between(struct span a, struct span b)
{
    return MAX_OF(MAX_OF(a.start_ns - b.end_ns, b.start_ns - a.end_ns), -1);
}

/* Keeps the records that are nearest so far. */
static void consider(struct holders *holders, const struct socket_record *record,
                     struct span active)
{
    const int64_t distance_ns = distance_between(record_span(record), active);

    if (distance_ns > holders->distance_ns)
        return;
    if (distance_ns < holders->distance_ns)
        holders->match_count = 0;
    holders->distance_ns = distance_ns;
    if (holders->match_count == holders->match_capacity)
        holders->matches = memory_reserve(holders->matches, &holders->match_capacity,
                                          holders->match_count + 1, sizeof(void *));
    holders->matches[holders->match_count++] = record;
}

/* By text, so that whole bytes fall to the same owners in whatever order the input came. */
static int compare_owners(const struct names *names, const struct socket_record *a,
                          const struct socket_record *b)
{
    int order = names_compare(names, a->host, b->host);

    order = order ? order : names_compare(names, a->user, b->user);
    order = order ? order : names_compare(names, a->program, b->program);
    order = order ? order : names_compare(names, a->script, b->script);
    order = order ? order : names_compare(names, a->job, b->job);
    order = order ? order : names_compare(names, a->parent, b->parent);
    order = order ? order : names_compare(names, a->pod_namespace, b->pod_namespace);
    order = order ? order : names_compare(names, a->pod, b->pod);
    return order ? order : COMPARE(a->flags & SOCKET_NFS, b->flags & SOCKET_NFS);
}

static int compare_matches(const void *left, const void *right, void *names)
{
    const struct socket_record *a = *(const struct socket_record *const *)left;
    const struct socket_record *b = *(const struct socket_record *const *)right;
    const int order = compare_owners(names, a, b);

    return order ? order : memcmp(a, b, SOCKET_RECORD_CONTENT_SIZE);
}

/* The part of a record's payload that falls in the interval. */
static double part_within(const struct holders *holders, const struct socket_record *record,
                          struct span interval)
{
    struct span span = record_span(record);

    if (holders->distance_ns >= 0)
        return 1; /* matched across a clock's skew, where overlap means nothing */
    if (record->end_ns == TIME_MAX)
        span.end_ns = interval.end_ns;
    return (double)span_overlap(span, interval) / (double)MAX_OF(span_length(span), 1);
}

static void add_record(struct holder *holder, const struct socket_record *record, int end,
                       double part)
{
    if (record->sent + record->received > holder->record->sent + holder->record->received)
        holder->record = record;
    holder->span = span_hull(holder->span, record_span(record));
    holder->moved[end] += (double)record->sent * part;
    holder->moved[!end] += (double)record->received * part;
    holder->weighed[end] &= !!(record->flags & SOCKET_HAS_SENT);
    holder->weighed[!end] &= !!(record->flags & SOCKET_HAS_RECEIVED);
}

static void group_matches(struct holders *holders, struct names *names, int end,
                          struct span interval)
{
    const struct socket_record **matches = holders->matches;
    unsigned roles = 0;

    if (holders->match_count > 1)
        qsort_r(matches, holders->match_count, sizeof(void *), compare_matches, names);
    if (holders->capacity < holders->match_count)
        holders->items = memory_reserve(holders->items, &holders->capacity, holders->match_count,
                                        sizeof *holders->items);

    for (size_t i = 0; i < holders->match_count; i++) {
        if (i > 0 && !memcmp(matches[i - 1], matches[i], SOCKET_RECORD_CONTENT_SIZE))
            continue; /* a copy */
        if (i == 0 || compare_owners(names, matches[i - 1], matches[i]))
            holders->items[holders->count++] =
                (struct holder){.record = matches[i], .weighed = {true, true}};
        add_record(&holders->items[holders->count - 1], matches[i], end,
                   part_within(holders, matches[i], interval));
        roles |= matches[i]->role;
    }
    holders->role = roles == (ROLE_CLIENT | ROLE_SERVER) ? ROLE_UNKNOWN : roles;
}

static bool hosts_clash(const struct holders *holders)
{
    const struct holder *items = holders->items, *after = items + holders->count;

    if (holders->count < 2 || items->record->host == after[-1].record->host)
        return false;
    for (const struct holder *a = items; a < after; a++)
        for (const struct holder *b = a + 1; b < after; b++)
            if (a->record->host != b->record->host && span_overlap(a->span, b->span))
                return true;
    return false;
}

void holders_find(struct holders ends[2], const struct socket_index *index,
                  const struct flow_match *match)
{
    for (int end = 0; end < 2; end++) {
        ends[end].count = ends[end].match_count = 0;
        ends[end].role = ROLE_UNKNOWN;
        ends[end].clash = false;
        ends[end].distance_ns = match->reach_ns;
    }

    const struct indexed_socket *socket;
    for (uint32_t link = *socket_index_chain(index, match->hash);
         (socket = socket_index_at(index, link)); link = socket->next) {
        if (socket->hash != match->hash)
            continue;
        if (is_at_end(&socket->record, match->flow, 0))
            consider(&ends[0], &socket->record, match->active);
        else if (is_at_end(&socket->record, match->flow, 1))
            consider(&ends[1], &socket->record, match->active);
    }

    for (int end = 0; end < 2; end++) {
        if (!ends[end].match_count)
            continue;
        group_matches(&ends[end], index->catalog->names, end, match->interval);
        ends[end].clash = hosts_clash(&ends[end]);
    }
}

void holders_release(struct holders *holders)
{
    free(holders->items);
    free(holders->matches);
}

/* 0 unless every holder has a weight. */
static double total_moved(const struct holders *holders, int sender)
{
    double total = 0;

    for (size_t i = 0; i < holders->count; i++) {
        if (!holders->items[i].weighed[sender])
            return 0;
        total += holders->items[i].moved[sender];
    }
    return total;
}

int holders_weigh(const struct holders *holders, int sender, double *total)
{
    if ((*total = total_moved(holders, sender)) > 0)
        return sender;
    return (*total = total_moved(holders, !sender)) > 0 ? !sender : -1;
}
