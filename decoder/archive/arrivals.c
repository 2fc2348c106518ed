#include "decoder/archive/arrivals.h"

struct arrivals arrivals_begin(struct archive *archive, struct names *names,
                               struct span_set *pending)
{
    return (struct arrivals){archive, names, pending, time_now(), archive_margin_ns(archive)};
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
    if (known)
        return false;
    if (last > sequence)
        database_run(db, "DELETE FROM runs WHERE source = ? AND run = ? AND first = ?", "tii",
                     source, run, sequence + 1);
    database_run(db, "INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?, ?)", "tiiii", source, run,
                 first, last, arrivals->now_ns);
    return true;
}

static void mark(struct arrivals *arrivals, struct span span)
{
    if (span_length(span))
        span_set_add(arrivals->pending,
                     span_round_out(span_intersect(span, ALL_TIME), NS_PER_MINUTE));
}

/* Flows whose interval starts this near to a record may match it. */
static void mark_around(struct arrivals *arrivals, struct span span)
{
    mark(arrivals, (struct span){span.start_ns - arrivals->margin_ns,
                                 span.end_ns + MAX_OF(arrivals->margin_ns / 2,
                                                      arrivals->archive->config->clock_skew_ns)});
}

/* A service's sockets change its users' shares over the whole span of a usage record. */
static void mark_usage_around(struct arrivals *arrivals, struct span span)
{
    mark(arrivals, archive_usage_span(arrivals->archive, span));
}

/* Marks the time that `span` adds to what was `known`, with that much before and after. */
static void mark_growth(struct arrivals *arrivals, struct span known, struct span span,
                        int64_t before_ns, int64_t after_ns)
{
    if (!span_length(known)) {
        mark(arrivals, (struct span){span.start_ns - before_ns, span.end_ns + after_ns});
        return;
    }
    mark(arrivals, (struct span){span.start_ns - before_ns, known.start_ns - before_ns});
    mark(arrivals, (struct span){known.end_ns + after_ns, span.end_ns + after_ns});
}

/* An address that has an agent changes who pays for its flows, far beyond the records themselves.
 */
static void note_claim(struct arrivals *arrivals, const struct addr *addr, name_id host,
                       struct span span)
{
    struct database *db = arrivals->archive->index;
    const struct span known =
        database_span(db, "SELECT start_ns, end_ns FROM claims WHERE address = ? AND host = ?",
                      "at", addr, key_text(arrivals, host));

    mark_growth(arrivals, known, span, ROSTER_LEAD_NS + arrivals->margin_ns, ROSTER_HORIZON_NS);
    database_run(db, "INSERT OR REPLACE INTO claims VALUES (?, ?, ?, ?, ?)", "atsi", addr,
                 key_text(arrivals, host), span_hull(known, span), arrivals->now_ns);
}

/* When a source speaks again, its silence turns from pending into a gap. */
static void note_feed(struct arrivals *arrivals, const struct batch_header *header)
{
    struct database *db = arrivals->archive->index;
    const struct feed_key key = feed_key_of(header);
    const char *name = key_text(arrivals, key.name), *point = key_text(arrivals, key.point);
    const struct span span = {header->start_ns, header->end_ns};
    const struct span known = database_span(
        db, "SELECT start_ns, end_ns FROM feeds WHERE kind = ? AND name = ? AND point = ?", "itt",
        (int64_t)key.kind, name, point);

    mark_growth(arrivals, known, span, 0, 0);
    if (span.end_ns >= known.end_ns)
        database_run(db, "INSERT OR REPLACE INTO feeds VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                     "itttsiii", (int64_t)key.kind, name, point,
                     names_text(arrivals->names, header->site), span_hull(known, span),
                     header->interval_ns, (int64_t)header->last, arrivals->now_ns);
    else
        database_run(db,
                     "UPDATE feeds SET start_ns = min(start_ns, ?), arrived_ns = ? WHERE kind = ? "
                     "AND name = ? AND point = ?",
                     "iiitt", span.start_ns, arrivals->now_ns, (int64_t)key.kind, name, point);
}

static void note_usage(struct arrivals *arrivals, const struct usage_record *usage,
                       struct archived_file *file)
{
    const struct span span = span_of_record(usage->start_ns, usage->end_ns);
    const struct span minutes = span_round_out(span, NS_PER_MINUTE);

    mark(arrivals, (struct span){span.start_ns - arrivals->margin_ns / 2, span.end_ns});
    file->span = span_hull(file->span, span);
    if (span_length(minutes) > NS_PER_MINUTE)
        database_run(
            arrivals->archive->index,
            "INSERT OR REPLACE INTO usage_spans (start_ns, end_ns, arrived_ns) VALUES (?, ?, ?)",
            "si", minutes, arrivals->now_ns);
}

static void note_counter(struct arrivals *arrivals, const struct counter_record *counter,
                         struct archived_file *file)
{
    const struct span span = span_of_record(counter->time_ns, counter->time_ns);

    mark(arrivals, span);
    file->span = span_hull(file->span, span);
    file->busy = span_hull(file->busy, span);
}

void arrivals_note_batch(struct arrivals *arrivals, const struct batch_header *header,
                         const struct batch_counts *counts, const struct loaded_batch *loaded,
                         struct archived_file *file)
{
    const struct span span = span_of_record(header->start_ns, header->end_ns);

    file->span = span_hull(file->span, span);
    if (header->kind != SOURCE_RECORDS)
        note_feed(arrivals, header);
    if (header->kind == SOURCE_PROBE) {
        arrivals->margin_ns = MAX_OF(arrivals->margin_ns, 2 * header->interval_ns);
        if (counts->flows || counts->tallies)
            file->busy =
                span_hull(file->busy, span_round_out(span_of_record(span.start_ns, span.start_ns),
                                                     header->interval_ns));
    }
    if (header->kind == SOURCE_PROBE || header->kind == SOURCE_AGENT)
        mark_around(arrivals, span);
    if (counts->sockets && arrivals->archive->config->service_count)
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
    mark_around(arrivals, span);
    file->span = span_hull(file->span, span);
}

void arrivals_note_claims(struct arrivals *arrivals, const struct roster *roster)
{
    roster_visit(roster, on_claim, arrivals);
}
