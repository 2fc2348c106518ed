/*
 * The part of source health that is spans and single events, not sums: what the probes covered,
 * where batches are missing, the switches' counters, and warnings. A catalog learns these from its
 * batches. Notes carry them into a store, and from there or from one catalog into another.
 */
#pragma once

#include "decoder/facts/scan.h"

/*
 *            link    name   text     figures
 * coverage   link    point  site     interval_ns
 * gap        source  point           enum source_kind
 * warning    link    code   message  how many are like it, when read back
 * counter    link                    octets and discards in and out, speed_bps, flags
 */
enum note_kind { NOTE_COVERAGE, NOTE_GAP, NOTE_WARNING, NOTE_COUNTER, NOTE_KIND_COUNT };

enum { NOTE_FIGURES = 6 };

struct note {
    enum note_kind kind;
    name_id link, name, text;
    struct span span;
    uint64_t figures[NOTE_FIGURES];
};

struct notes {
    struct note *items;
    size_t count, capacity;
};

void notes_add(struct notes *notes, const struct note *note);
void notes_release(struct notes *notes);

/* Whether it is coverage by the hosts' own counts. */
bool note_is_of_hosts(const struct note *note, const struct names *names);

/* Adds what the catalog knows of that time, after its join. */
void notes_collect(struct notes *notes, const struct catalog *catalog, struct span span);

/* Makes them the catalog's, but for warnings that do not concern the scan. Empties `notes`. */
void notes_apply(struct notes *notes, struct catalog *catalog, const struct scan *scan);
