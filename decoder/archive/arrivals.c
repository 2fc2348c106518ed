#include "decoder/archive/arrivals.h"

#include "decoder/join/services.h"

/* Usage records that span nearly the same time are listed as one. */
#define USAGE_GRAIN_NS (10 * NS_PER_SECOND)

/* Of a source or an address, the index takes no time that ends further ahead (archive.c). */
#define AHEAD_MAX_NS (10 * NS_PER_MINUTE)

struct arrivals arrivals_begin(struct archive *archive, struct names *names,
                               struct span_set *pending)
{
    return (struct arrivals){archive,
                             names,
                             pending,
                             time_now(),
                             database_number(archive->index, 1,
                                             "SELECT max(interval_ns) FROM feeds WHERE kind = ?",
                                             "i", (int64_t)SOURCE_PROBE),
                             .joined = archive_joinable_extent(archive),
                             .counted = archive_counted_span(archive)};
}

void arrivals_end(struct arrivals *arrivals)
{
    unmatched_cache_release(&arrivals->unmatched);
}

static const char *key_text(const struct arrivals *arrivals, name_id name)
{
    return name ? names_text(arrivals->names, name) : "";
}

bool arrivals_admit(struct arrivals *arrivals, const struct batch_header *header)
{
    struct database *db = arrivals->archive->index;
    const char *source = key_text(arrivals, header->source);
    const int64_t run = (int64_t)header->run,
                  sequence = (int64_t)(header->sequence & INT64_MAX >> 1);
    sqlite3_stmt *row =
        database_query(db,
                       "SELECT first, last FROM runs WHERE source = ? AND run = ? AND first <= ? "
                       "ORDER BY first DESC LIMIT 2",
                       "tii", source, run, sequence + 1);
    int64_t first = sequence, last = sequence;
    bool known = false;

    while (database_next(db, row)) {
        const int64_t from = sqlite3_column_int64(row, 0), to = sqlite3_column_int64(row, 1);

        known |= from <= sequence && sequence <= to;
        if (to + 1 >= sequence) {
            first = MIN_OF(first, from);
            last = MAX_OF(last, to);
        }
    }
    arrivals->follows = first < sequence;
    arrivals->is_followed = last > sequence;
    if (known)
        return false;
    if (last > sequence)
        database_run(db, "DELETE FROM runs WHERE source = ? AND run = ? AND first = ?", "tii",
                     source, run, sequence + 1);
    database_run(db, "INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?, ?)", "tiiii", source, run,
                 first, last, arrivals->now_ns);
    return true;
}

/* What it can change */

static struct span intervals_of(const struct arrivals *arrivals, struct span span)
{
    return span_round_out(span_intersect(span, ALL_TIME), arrivals->slot_ns);
}

static void mark(struct arrivals *arrivals, struct span span)
{
    span_set_add(arrivals->pending, intervals_of(arrivals, span));
}

/* Data about other moments matters only to flows that found no record of their own. */
static void mark_unmatched(struct arrivals *arrivals, struct span span,
                           const struct addr *addresses, size_t count)
{
    span = span_intersect(intervals_of(arrivals, span), arrivals->joined);
    if (span_set_overlap(arrivals->pending, span) < span_length(span))
        unmatched_index_find(arrivals->archive, &arrivals->unmatched, span, addresses, count,
                             arrivals->pending);
}

/* A service's sockets change its users' shares over the whole span of a usage record. */
static void mark_usage_around(struct arrivals *arrivals, struct span span)
{
    if (arrivals->archive->config->service_count)
        mark(arrivals,
             archive_usage_span(arrivals->archive, span, MAX_OF(arrivals->now_ns, span.end_ns)));
}

static bool is_far_ahead(const struct arrivals *arrivals, struct span span)
{
    return span.end_ns > arrivals->now_ns + AHEAD_MAX_NS;
}

/* The time that `span` adds before and after what was `known`. */
static void find_growth(struct span known, struct span span, struct span growth[2])
{
    growth[0] = span_length(known) ? (struct span){span.start_ns, known.start_ns} : span;
    growth[1] = span_length(known) ? (struct span){known.end_ns, span.end_ns} : (struct span){0};
}

static struct span claimed_time(struct span span)
{
    return span_length(span) ? (struct span){span.start_ns - AGENT_ADDRESS_LEAD_NS,
                                             span.end_ns + AGENT_ADDRESS_HORIZON_NS}
                             : span;
}

/* An address that has an agent changes who pays for its flows, far beyond the records themselves.
 */
static void note_claim(struct arrivals *arrivals, const struct addr *addr, name_id host,
                       struct span span)
{
    if (is_far_ahead(arrivals, span))
        return;

    struct database *db = arrivals->archive->index;
    const struct span known =
        database_span(db, "SELECT start_ns, end_ns FROM claims WHERE address = ? AND host = ?",
                      "at", addr, key_text(arrivals, host));
    struct span growth[2];

    find_growth(claimed_time(known), claimed_time(span), growth);
    mark_unmatched(arrivals, growth[0], addr, 1);
    mark_unmatched(arrivals, growth[1], addr, 1);
    database_run(db, "INSERT OR REPLACE INTO claims VALUES (?, ?, ?, ?, ?)", "atsi", addr,
                 key_text(arrivals, host), span_hull(known, span), arrivals->now_ns);
}

/* What the index knew of a source before a batch. */
struct known_feed {
    struct span span;
    bool stopped;
};

static void add_silence(struct arrivals *arrivals, const struct batch_header *header,
                        struct span span, bool is_gap)
{
    if (span_length(span))
        database_run(arrivals->archive->index,
                     "INSERT OR REPLACE INTO silences VALUES (?, ?, ?, ?, ?, ?)", "itsii",
                     (int64_t)header->kind, key_text(arrivals, header->source), span,
                     (int64_t)is_gap, arrivals->now_ns);
}

/* A join may have stored it as a gap, which it no longer is. */
static void narrow_silence(struct arrivals *arrivals, const struct batch_header *header,
                           struct span span, bool was_gap, bool is_gap)
{
    add_silence(arrivals, header, span, is_gap);
    if (was_gap && !is_gap)
        mark(arrivals, span);
}

/* So a source that returns needs no join to show that it was away. */
static void note_silences(struct arrivals *arrivals, const struct batch_header *header,
                          struct known_feed known, struct span span)
{
    struct database *db = arrivals->archive->index;
    const bool gap_after = !header->last && !arrivals->is_followed;
    struct span silence;

    if (!span_length(known.span) || span.start_ns == known.span.end_ns)
        return;
    add_silence(arrivals, header, (struct span){known.span.end_ns, span.start_ns},
                !known.stopped && !arrivals->follows);
    add_silence(arrivals, header, (struct span){span.end_ns, known.span.start_ns}, gap_after);
    do {
        sqlite3_stmt *row = database_query(
            db,
            "DELETE FROM silences WHERE kind = ?1 AND name = ?2 AND end_ns > ?3 AND start_ns = "
            "(SELECT max(start_ns) FROM silences WHERE kind = ?1 AND name = ?2 AND start_ns < ?4) "
            "RETURNING start_ns, end_ns, is_gap",
            "its", (int64_t)header->kind, key_text(arrivals, header->source), span);
        bool was_gap = false;

        for (silence = (struct span){0}; database_next(db, row);) {
            silence = column_span(row, 0);
            was_gap = sqlite3_column_int(row, 2);
        }
        if (!span_length(silence))
            break;
        narrow_silence(arrivals, header, (struct span){silence.start_ns, span.start_ns}, was_gap,
                       was_gap && !arrivals->follows);
        narrow_silence(arrivals, header, (struct span){span.end_ns, silence.end_ns}, was_gap,
                       gap_after);
    } while (silence.start_ns > span.start_ns);
}

/* When an agent speaks again, or stops, its host's unmatched flows get another reason. */
static void mark_agent(struct arrivals *arrivals, const struct batch_header *header,
                       struct known_feed known, struct span span)
{
    const bool is_latest = span.end_ns >= known.span.end_ns;
    struct span changed[4] = {span_widen(span, arrivals->archive->config->clock_skew_ns)};

    find_growth(known.span, span, &changed[1]);
    if (!span_length(known.span))
        changed[3] = claimed_time(span);
    else if (is_latest && header->last != known.stopped)
        changed[3] = (struct span){span.end_ns, span.end_ns + AGENT_ADDRESS_HORIZON_NS};
    for (size_t i = 0; i < COUNT_OF(changed); i++)
        mark_unmatched(arrivals, changed[i], header->addresses, header->address_count);
}

/* When a probe speaks again, its silence turns into a gap. */
static void mark_probe(struct arrivals *arrivals, struct known_feed known, struct span span)
{
    struct span growth[2];

    /* Hosts count only until the first probe, and may have been joined beyond that. */
    if (!span_length(known.span) || span.start_ns < known.span.start_ns) {
        const struct span hosted = {time_floor(span.start_ns, NS_PER_MINUTE),
                                    archive_first_probed_ns(arrivals->archive)};

        if (span.start_ns < hosted.end_ns)
            mark(arrivals, span_intersect(hosted, arrivals->joined));
    }
    find_growth(known.span, span, growth);
    mark(arrivals, growth[0]);
    mark(arrivals, growth[1]);
    mark_unmatched(arrivals, span_widen(span, arrivals->slot_ns), &UNMATCHED_PROBES, 1);
}

static void note_feed(struct arrivals *arrivals, const struct batch_header *header)
{
    struct database *db = arrivals->archive->index;
    const struct feed_key key = feed_key_of(header);
    const char *name = key_text(arrivals, key.name), *point = key_text(arrivals, key.point);
    const struct span span = span_of_record(header->start_ns, header->end_ns);
    sqlite3_stmt *row = database_query(
        db, "SELECT start_ns, end_ns, stopped FROM feeds WHERE kind = ? AND name = ? AND point = ?",
        "itt", (int64_t)key.kind, name, point);
    struct known_feed known = {0};

    while (database_next(db, row))
        known = (struct known_feed){column_span(row, 0), sqlite3_column_int(row, 2)};

    /* The index will not take it, so it changes no time but its own. */
    if (is_far_ahead(arrivals, span))
        known = (struct known_feed){span, header->last};
    mark(arrivals, mirror_may_show_copies(&header->mirror) ? batch_copies_span(header) : span);

    /* The batch before may be missing, and have been a late addition to the interval before. */
    if (!arrivals->follows && header->sequence)
        mark(arrivals, (struct span){span.start_ns - 1, span.start_ns});
    if (key.kind == SOURCE_PROBE)
        mark_probe(arrivals, known, span);
    else
        note_silences(arrivals, header, known, span);
    if (key.kind == SOURCE_AGENT)
        mark_agent(arrivals, header, known, span);

    if (header->measured_by && header->end_ns >= known.span.end_ns)
        database_run(db, "INSERT OR REPLACE INTO lateness VALUES (?, ?, ?)", "tti", name, point,
                     header->late_ns);
    if (header->end_ns >= known.span.end_ns)
        database_run(db, "INSERT OR REPLACE INTO feeds VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                     "itttsiii", (int64_t)key.kind, name, point,
                     names_text(arrivals->names, header->site),
                     span_hull(known.span, (struct span){header->start_ns, header->end_ns}),
                     header->interval_ns, (int64_t)header->last, arrivals->now_ns);
    else
        database_run(db,
                     "UPDATE feeds SET start_ns = min(start_ns, ?), arrived_ns = ? WHERE kind = ? "
                     "AND name = ? AND point = ?",
                     "iiitt", span.start_ns, arrivals->now_ns, (int64_t)key.kind, name, point);
}

/* A short record lies within the margin that every join has anyway. */
static void note_usage(struct arrivals *arrivals, const struct usage_record *usage,
                       struct archived_file *file)
{
    const struct span span = span_of_record(usage->start_ns, usage->end_ns);

    mark(arrivals, span);
    file->span = span_hull(file->span, span);
    if (usage_is_weighed(span) && span_length(intervals_of(arrivals, span)) > arrivals->slot_ns)
        database_run(
            arrivals->archive->index,
            "INSERT OR REPLACE INTO usage_spans (start_ns, end_ns, arrived_ns) VALUES (?, ?, ?)",
            "si", span_round_out(span, USAGE_GRAIN_NS), arrivals->now_ns);
}

static void note_counter(struct arrivals *arrivals, const struct counter_record *counter,
                         struct archived_file *file)
{
    const struct span span = span_of_record(counter->time_ns, counter->time_ns);

    mark(arrivals, span);
    file->span = span_hull(file->span, span);
    file->busy = span_hull(file->busy, span);
}

void arrivals_note_count(struct arrivals *arrivals, struct span span)
{
    if (is_far_ahead(arrivals, span) || span_overlap(arrivals->counted, span) == span_length(span))
        return;
    arrivals->counted = span_hull(arrivals->counted, span);
    archive_write_times(arrivals->archive, TIME_COUNTED,
                        &(struct span_set){&arrivals->counted, 1, 1});
}

void arrivals_note_batch(struct arrivals *arrivals, const struct batch_header *header,
                         const struct batch_counts *counts, const struct loaded_batch *loaded,
                         struct archived_file *file)
{
    const struct span span = span_of_record(header->start_ns, header->end_ns);

    file->span = span_hull(file->span, span);
    if (header->kind == SOURCE_PROBE) {
        arrivals->slot_ns = MAX_OF(arrivals->slot_ns, header->interval_ns);
        if (counts->flows || counts->tallies)
            file->busy =
                span_hull(file->busy, span_round_out(span_of_record(span.start_ns, span.start_ns),
                                                     header->interval_ns));
    }
    if (header->kind != SOURCE_RECORDS)
        note_feed(arrivals, header);
    if (counts->sockets && header->kind == SOURCE_AGENT)
        arrivals_note_count(arrivals, span);
    if (counts->sockets)
        mark_usage_around(arrivals, span);
    for (size_t i = 0; i < header->address_count; i++)
        note_claim(arrivals, &header->addresses[i], header->source, span);
    for (size_t i = 0; loaded && i < counts->usage; i++)
        note_usage(arrivals, &loaded->usage[i], file);
    for (size_t i = 0; loaded && i < counts->counters; i++)
        note_counter(arrivals, &loaded->counters[i], file);
}

static void on_claim(void *context, const struct addr *addr, const struct address_claim *claim)
{
    note_claim(context, addr, claim->host, claim->span);
}

void arrivals_note_sockets(struct arrivals *arrivals, struct span span, struct archived_file *file)
{
    mark(arrivals, span_widen(span, arrivals->archive->config->clock_skew_ns));
    file->span = span_hull(file->span, span);
}

void arrivals_note_claims(struct arrivals *arrivals, const struct agent_addresses *agent_addresses)
{
    agent_addresses_visit(agent_addresses, on_claim, arrivals);
}
