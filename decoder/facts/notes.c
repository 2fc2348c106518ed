#include "decoder/facts/notes.h"

#include <inttypes.h>

#include "decoder/input/host_time.h"

void notes_add(struct notes *notes, const struct note *note)
{
    notes->items = memory_reserve(notes->items, &notes->capacity, notes->count + 1, sizeof *note);
    notes->items[notes->count++] = *note;
}

void notes_release(struct notes *notes)
{
    free(notes->items);
    *notes = (struct notes){0};
}

static void add_spans(struct notes *notes, struct note note, const struct span_set *set,
                      struct span within)
{
    for (size_t i = span_set_seek(set, within.start_ns);
         i < set->count && span_length(note.span = span_intersect(set->spans[i], within)); i++)
        notes_add(notes, &note);
}

static void collect_feed(struct notes *notes, const struct catalog *catalog,
                         const struct feed *feed, struct span span)
{
    const struct feed_key *key = &feed->key;

    add_spans(notes, (struct note){NOTE_GAP, key->name, key->point, .figures = {key->kind}},
              &feed->gaps, span);
    if (key->kind != SOURCE_PROBE)
        return;

    const struct catalog_link *link = map_item(&catalog->links, feed->link);

    add_spans(notes,
              (struct note){NOTE_COVERAGE, key->name, key->point, link->site,
                            .figures = {(uint64_t)feed->interval_ns}},
              &feed->covered, span);
}

static struct note note_of_counter(const struct counter_record *it)
{
    return (struct note){NOTE_COUNTER, it->link, .span = {it->time_ns, it->time_ns + 1},
                         .figures = {it->in_octets, it->out_octets, it->in_discards,
                                     it->out_discards, it->speed_bps, it->flags}};
}

static struct counter_record counter_of_note(const struct note *note)
{
    const uint64_t *it = note->figures;

    return (struct counter_record){note->span.start_ns, it[0],         it[1], it[2], it[3], it[4],
                                   note->link,          (uint8_t)it[5]};
}

void notes_collect(struct notes *notes, const struct catalog *catalog, struct span span)
{
    for (size_t i = 0; i < catalog->feeds.count; i++)
        collect_feed(notes, catalog, map_item(&catalog->feeds, i), span);
    for (size_t i = 0; i < catalog->links.count; i++) {
        const struct catalog_link *link = map_item(&catalog->links, i);

        if (link->by_hosts.count)
            add_spans(notes,
                      (struct note){NOTE_COVERAGE, link->name,
                                    names_add(catalog->names, HOST_COUNTS_POINT), link->site,
                                    .figures = {(uint64_t)catalog->slot_ns}},
                      &link->by_hosts, span);
    }
    for (size_t i = 0; i < catalog->counter_count; i++) {
        const struct note note = note_of_counter(&catalog->counters[i]);

        if (span_overlap(span, note.span))
            notes_add(notes, &note);
    }
    for (size_t i = 0; i < catalog->warnings->count; i++) {
        const struct warning *warning = &catalog->warnings->items[i];
        const struct note note = {
            NOTE_WARNING,
            warning->link,
            names_add(catalog->names, warning_code(warning->kind)),
            names_add(catalog->names, warning->message),
            .span = span_length(warning->span) ? span_intersect(warning->span, span) : span,
        };

        /* Whether there is any data is a matter of a question's range, not of this span. */
        if (warning->kind != WARNING_NO_TRAFFIC_DATA && span_length(note.span))
            notes_add(notes, &note);
    }
}

bool note_is_of_hosts(const struct note *note, const struct names *names)
{
    return note->kind == NOTE_COVERAGE &&
           !strcmp(names_text(names, note->name) ?: "", HOST_COUNTS_POINT);
}

static void apply_coverage(struct catalog *catalog, const struct note *note)
{
    const int64_t interval_ns = (int64_t)note->figures[0];

    catalog->probed = span_hull(catalog->probed, note->span);
    catalog->slot_ns = common_interval_ns(catalog->slot_ns ?: interval_ns, interval_ns);
    if (note_is_of_hosts(note, catalog->names)) {
        struct catalog_link *link = map_obtain(&catalog->links, &note->link);

        link->site = link->site ?: note->text;
        span_set_add(&link->by_hosts, note->span);
        return;
    }

    struct feed *feed = catalog_obtain_feed(
        catalog, &(struct feed_key){SOURCE_PROBE, note->link, note->name}, note->text);

    if (note->span.end_ns >= span_set_hull(&feed->covered).end_ns)
        feed->interval_ns = interval_ns;
    feed->known = span_hull(feed->known, note->span);
    span_set_add(&feed->covered, note->span);
}

static void apply_gap(struct catalog *catalog, const struct note *note)
{
    const struct feed_key key = {(uint32_t)note->figures[0], note->link, note->name};

    if (key.kind >= SOURCE_PROBE && key.kind <= SOURCE_POLLER)
        span_set_add(&catalog_obtain_feed(catalog, &key, NAME_NONE)->gaps, note->span);
}

static void apply_warning(struct catalog *catalog, const struct note *note, const struct scan *scan)
{
    const char *code = names_text(catalog->names, note->name) ?: "";
    const char *message = names_text(catalog->names, note->text) ?: "";
    const enum warning_kind kind = warning_kind_of_code(code);

    if (kind == WARNING_KIND_COUNT || (note->link && !scan_wants_link(scan, note->link)) ||
        (scan->scope == SCOPE_EACH_LINK && warning_is_of_counting_once(kind)) ||
        (scan->scope == SCOPE_COUNTED_ONCE && kind == WARNING_LOSSY_MIRROR))
        return;
    warning_place(note->figures[0] > 1
                      ? warnings_add(catalog->warnings, kind, "%s (and %" PRIu64 " more like it)",
                                     message, note->figures[0] - 1)
                      : warnings_add(catalog->warnings, kind, "%s", message),
                  note->link, note->span);
}

void notes_apply(struct notes *notes, struct catalog *catalog, const struct scan *scan)
{
    for (const struct note *note = notes->items; note < notes->items + notes->count; note++) {
        const struct counter_record counter = counter_of_note(note);

        if (note->kind == NOTE_COVERAGE && (int64_t)note->figures[0] > 0)
            apply_coverage(catalog, note);
        else if (note->kind == NOTE_GAP)
            apply_gap(catalog, note);
        else if (note->kind == NOTE_COUNTER)
            catalog_add_counter(catalog, &counter);
        else if (note->kind == NOTE_WARNING && !scan->quiet)
            apply_warning(catalog, note, scan);
    }
    notes->count = 0;
}
