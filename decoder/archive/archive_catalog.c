/* From the index to a catalog: the files of some time, and what is known beyond them. */
#include "decoder/archive/archive.h"

#include <sys/stat.h>

#include "decoder/archive/inbox.h"
#include "decoder/archive/record_ids.h"
#include "decoder/input/gather.h"

/* How long a silent agent stays on the list of sources. */
#define AGENT_MEMORY_NS (30 * NS_PER_DAY)

/* How far back a usage record is weighed while its end is still to come. */
#define UNENDED_USAGE_NS (5 * NS_PER_MINUTE)

static void add_feeds(struct archive *archive, struct catalog *catalog, struct span range)
{
    sqlite3_stmt *row = database_query(
        archive->index,
        "SELECT kind, name, point, site, start_ns, end_ns, stopped, interval_ns FROM feeds "
        "WHERE end_ns + iif(kind = ?, ?, ?) > ? AND start_ns < ?",
        "iiis", (int64_t)SOURCE_PROBE, AGENT_ADDRESS_HORIZON_NS, AGENT_MEMORY_NS,
        span_widen(range, AGENT_ADDRESS_LEAD_NS));

    while (database_next(archive->index, row)) {
        const struct feed_key key = {(uint32_t)sqlite3_column_int(row, 0),
                                     names_add(catalog->names, column_text(row, 1)),
                                     names_add(catalog->names, column_text(row, 2))};
        struct feed *feed =
            catalog_obtain_feed(catalog, &key, names_add(catalog->names, column_text(row, 3)));

        feed->known = span_hull(feed->known, column_span(row, 4));
        feed->stopped = sqlite3_column_int(row, 6);
        feed->interval_ns = feed->interval_ns ?: sqlite3_column_int64(row, 7);
    }
}

void archive_add_lateness(struct archive *archive, struct catalog *catalog)
{
    for (size_t i = 0; i < catalog->feeds.count; i++) {
        struct feed *feed = map_item(&catalog->feeds, i);

        if (!feed->measured_by || !database_has_table(archive->index, "lateness"))
            continue;

        sqlite3_stmt *row = database_query(
            archive->index,
            "SELECT start_ns, end_ns, stopped, late_ns FROM feeds JOIN lateness USING (point) "
            "WHERE kind = ? AND name = link AND link = ? AND point = ?",
            "itt", (int64_t)SOURCE_PROBE, names_text(catalog->names, feed->key.name) ?: "",
            names_text(catalog->names, feed->key.point));

        while (database_next(archive->index, row)) {
            feed->known = span_hull(feed->known, column_span(row, 0));
            feed->stopped = sqlite3_column_int(row, 2);
            feed->late_ns = sqlite3_column_int64(row, 3);
        }
    }
}

static void add_claims(struct archive *archive, struct catalog *catalog, struct span range)
{
    sqlite3_stmt *row = database_query(archive->index,
                                       "SELECT address, host, start_ns, end_ns FROM claims "
                                       "WHERE end_ns > ? AND start_ns < ? AND length(address) = 16",
                                       "s", span_widen(range, AGENT_ADDRESS_HORIZON_NS));
    struct addr addr;

    while (database_next(archive->index, row)) {
        memcpy(&addr, sqlite3_column_blob(row, 0), sizeof addr);
        agent_addresses_add(&catalog->agent_addresses, &addr,
                            names_add(catalog->names, column_text(row, 1)), column_span(row, 2));
    }
}

void archive_visit_gaps(struct archive *archive, struct span range, struct names *names,
                        gap_visitor *visit, void *context)
{
    if (!database_has_table(archive->index, "silences"))
        return;

    sqlite3_stmt *row = database_query(archive->index,
                                       "SELECT kind, name, start_ns, end_ns FROM silences "
                                       "WHERE is_gap AND end_ns > ? AND start_ns < ?",
                                       "s", range);

    while (database_next(archive->index, row))
        visit(context,
              &(struct feed_key){(uint32_t)sqlite3_column_int(row, 0),
                                 names_add(names, column_text(row, 1)), NAME_NONE},
              column_span(row, 2));
}

void archive_add_sources(struct archive *archive, struct catalog *catalog, struct span range)
{
    catalog->first_probed_ns = archive_first_probed_ns(archive);
    add_feeds(archive, catalog, range);
    add_claims(archive, catalog, range);
}

/* A file that was cut between two batches shows it only by its size. */
static void add_stored_file(struct catalog *catalog, const char *path, int64_t listed_size)
{
    struct error cause;
    struct stat status;

    if (stat(path, &status) == 0 && status.st_size < listed_size)
        warnings_add(catalog->warnings, WARNING_DAMAGED_INPUT, "%s: it is shorter than it was",
                     path);
    if (gather_inputs(catalog, &(struct inputs){.operands = &path, .count = 1}, &cause) < 0)
        warnings_add(catalog->warnings, WARNING_DAMAGED_INPUT, "%s", cause.message);
}

/*
 * A usage record is weighed against all the service's sockets of its span, which may be long. Until
 * it has ended that is provisional, and its whole span is joined again then.
 */
static struct span find_window(struct archive *archive, struct span range)
{
    const int64_t margin_ns = archive_margin_ns(archive), now_ns = time_now();
    const struct span intervals = span_widen(range, margin_ns / 2);
    const struct span ended = archive_usage_span(archive, intervals, now_ns);
    const struct span unended = span_intersect(archive_usage_span(archive, intervals, TIME_MAX),
                                               span_widen(range, UNENDED_USAGE_NS));

    return span_widen(span_hull(range, span_hull(ended, unended)), margin_ns);
}

int archive_add_to_catalog(struct archive *archive, struct catalog *catalog, struct span range,
                           bool with_inbox, struct error *err)
{
    if (with_inbox)
        inbox_add_to_catalog(archive->folder, span_widen(range, AGENT_ADDRESS_HORIZON_NS), catalog);

    const struct span window = find_window(archive, range);
    archive_add_sources(archive, catalog, window);
    record_ids_assign(archive, window, catalog);

    sqlite3_stmt *row =
        database_query(archive->index,
                       "SELECT path, size FROM files WHERE end_ns > ? AND start_ns < ? "
                       "AND NOT retired ORDER BY start_ns",
                       "s", window);
    while (database_next(archive->index, row)) {
        char *path = archive_path(archive, column_text(row, 0));

        add_stored_file(catalog, path, sqlite3_column_int64(row, 1));
        free(path);
    }
    return database_check(archive->index, err);
}

struct catalog *archive_catalog(struct archive *archive, struct span range, bool with_inbox,
                                struct names *names, struct warnings *warnings, struct error *err)
{
    struct catalog *catalog = catalog_new(archive->config, names, warnings);

    if (archive_add_to_catalog(archive, catalog, range, with_inbox, err) == 0 &&
        catalog_settle(catalog, err) == 0)
        return catalog;
    catalog_free(catalog);
    return NULL;
}

struct span archive_usage_span(struct archive *archive, struct span range, int64_t ended_by_ns)
{
    /* An earlier release also listed the records that are too long to be weighed. */
    return database_span(archive->index,
                         "SELECT min(start_ns), max(end_ns) FROM usage_spans WHERE end_ns > ? AND "
                         "start_ns < ? AND end_ns <= ? AND end_ns - start_ns <= ?",
                         "sii", range, ended_by_ns, NS_PER_DAY + NS_PER_MINUTE);
}
