#include "decoder/join/tallies.h"

#include <math.h>

#include "decoder/join/unreadable.h"

/* Of an interval's frames: how far a spot check may be from the share that are copies. */
#define CHECK_ERROR 0.05

struct tally_row {
    struct tally_key {
        uint8_t part, direction, reason, billed_to_server;
        name_id label;
    } key;
    struct volume volume;
};

struct running_total {
    double bytes, packets;
};

void tallies_init(struct tallies *tallies, const struct catalog *catalog, const struct scan *scan)
{
    *tallies =
        (struct tallies){.catalog = catalog, .scan = scan, .rows = MAP_OF(struct tally_row, key)};
}

void tallies_release(struct tallies *tallies)
{
    map_release(&tallies->rows);
    free(tallies->cuts_ns);
    free(tallies->until);
}

static void add_cut(struct tallies *tallies, int64_t time_ns)
{
    tallies->cuts_ns = memory_reserve(tallies->cuts_ns, &tallies->cut_capacity,
                                      tallies->piece_count + 1, sizeof time_ns);
    tallies->cuts_ns[tallies->piece_count++] = time_ns;
}

void tallies_begin(struct tallies *tallies, const struct batch_header *header, bool is_unreadable)
{
    const struct catalog *catalog = tallies->catalog;
    const struct counter_record *readings = catalog->counters;

    tallies->header = header;
    tallies->is_unreadable = is_unreadable;
    tallies->piece_count = 0;
    map_clear(&tallies->rows);
    for (size_t i = counters_seek(catalog, header->link, header->start_ns + 1);
         i < catalog->counter_count && readings[i].link == header->link &&
         readings[i].time_ns < header->end_ns;
         i++)
        add_cut(tallies, readings[i].time_ns);
    add_cut(tallies, header->end_ns);
}

static struct span batch_time(const struct tallies *tallies)
{
    return (struct span){tallies->header->start_ns, tallies->header->end_ns};
}

static double part_before(struct span span, int64_t time_ns)
{
    return (double)span_overlap(span, (struct span){0, time_ns}) /
           (double)MAX_OF(span_length(span), 1);
}

static struct running_total *running_totals(const struct tallies *tallies, size_t row)
{
    return tallies->until + row * (tallies->piece_count - 1);
}

static size_t add(struct tallies *tallies, struct tally_key key, const struct volume *volume,
                  struct span active)
{
    const size_t known = tallies->rows.count, cuts = tallies->piece_count - 1;
    struct tally_row *row = map_obtain(&tallies->rows, &key);
    const size_t index = map_index(&tallies->rows, row);

    volume_add(&row->volume, volume);
    if (index == known) {
        tallies->until = memory_reserve(tallies->until, &tallies->until_capacity,
                                        (known + 1) * cuts + 1, sizeof *tallies->until);
        memset(running_totals(tallies, index), 0, cuts * sizeof *tallies->until);
    }
    for (size_t i = 0; i < cuts; i++) {
        const double part = part_before(active, tallies->cuts_ns[i]);

        running_totals(tallies, index)[i].bytes += part * (double)volume->bytes;
        running_totals(tallies, index)[i].packets += part * (double)volume->packets;
    }
    return index;
}

void tallies_add_shares(struct tallies *tallies, const struct share *shares, size_t count)
{
    for (const struct share *it = shares; it < shares + count; it++)
        add(tallies,
            (struct tally_key){.part = it->reason ? PART_UNATTRIBUTED : PART_ATTRIBUTED,
                               .direction = (uint8_t)it->direction,
                               .reason = (uint8_t)it->reason,
                               .billed_to_server = it->basis == BASIS_SERVER},
            &it->volume, it->active);
}

void tallies_add_other(struct tallies *tallies, const struct tally *tally)
{
    static const uint8_t parts[] = {
        [TALLY_LOCAL] = PART_LOCAL,
        [TALLY_NON_IP] = PART_NON_IP,
        [TALLY_MALFORMED] = PART_MALFORMED,
        [TALLY_DUPLICATE] = PART_DUPLICATE,
    };
    const bool is_load =
        tallies->is_unreadable && tally_is_unreadable(tally, tallies->catalog->names);

    add(tallies,
        (struct tally_key){.part = parts[tally->kind],
                           .direction = tally->direction,
                           .reason = is_load ? REASON_UNREADABLE : REASON_NONE,
                           .label = tally->label},
        &tally->volume, batch_time(tallies));
}

/* The exact total is shared out by time, and each flow's own times then improve on that. */
static void add_totals(struct tallies *tallies)
{
    const struct batch_header *header = tallies->header;
    const struct span span = batch_time(tallies);
    const size_t seen =
        add(tallies, (struct tally_key){.part = PART_SEEN},
            &(struct volume){.bytes = header->bytes, .packets = header->frames}, span);

    for (size_t row = 0; row < seen; row++) {
        const struct volume *whole = &((struct tally_row *)map_item(&tallies->rows, row))->volume;

        for (size_t i = 0; i + 1 < tallies->piece_count; i++) {
            const struct running_total own = running_totals(tallies, row)[i];
            const double part = part_before(span, tallies->cuts_ns[i]);

            running_totals(tallies, seen)[i].bytes += own.bytes - part * (double)whole->bytes;
            running_totals(tallies, seen)[i].packets += own.packets - part * (double)whole->packets;
        }
    }
    add(tallies, (struct tally_key){.part = PART_DROPPED},
        &(struct volume){.packets = loss_frames(&header->loss)}, span);
}

/*
 * The probe says only what share of all frames are copies. A mirror often doubles just one
 * direction, and that is the one of which they would be half.
 */
static void add_copies(struct tallies *tallies)
{
    const struct mirror_signs *signs = &tallies->header->mirror;
    const double share = (double)signs->copied_frames / (double)signs->checked_frames;
    struct volume ways[DIRECTION_COUNT] = {0};
    double frames = 0, parts[DIRECTION_COUNT] = {0};

    for (size_t i = 0; i < tallies->rows.count; i++) {
        const struct tally_row *row = map_item(&tallies->rows, i);

        if (row->key.part <= PART_UNATTRIBUTED) {
            volume_add(&ways[row->key.direction], &row->volume);
            frames += (double)row->volume.packets;
        }
    }
    for (enum direction way = DIRECTION_IN; way <= DIRECTION_OUT; way++)
        if (fabs(share - 0.5) <= CHECK_ERROR ||
            fabs(share * frames - (double)ways[way].packets / 2) <= CHECK_ERROR * frames)
            parts[way] = 0.5;
    if (parts[DIRECTION_IN] + parts[DIRECTION_OUT] <= 0)
        parts[DIRECTION_IN] = parts[DIRECTION_OUT] = share;
    for (enum direction way = DIRECTION_IN; way <= DIRECTION_OUT; way++) {
        struct volume copies = splitter_next(&(struct splitter){.whole = ways[way]}, parts[way]);

        copies.variance = 0;
        add(tallies, (struct tally_key){.part = PART_COPIED, .direction = (uint8_t)way}, &copies,
            batch_time(tallies));
    }
}

/* Rounding the running total keeps the sum. A later part of a batch has flows and no total. */
static uint64_t next_piece(double until, uint64_t given, uint64_t whole)
{
    return (uint64_t)fmin(fmax(round(until), (double)given), (double)whole) - given;
}

static void give_row(const struct tallies *tallies, size_t index)
{
    const struct tally_row *row = map_item(&tallies->rows, index);
    struct fact fact =
        fact_of_interval(tallies->header->link, batch_interval_start_ns(tallies->header));
    struct volume *piece = &fact.share.volume, left = row->volume;

    fact.share.measured_by = tallies->header->measured_by;
    fact.part = row->key.part;
    fact.label = row->key.label;
    fact.share.direction = row->key.direction;
    fact.share.reason = row->key.reason;
    fact.share.basis = row->key.billed_to_server ? BASIS_SERVER : BASIS_NONE;
    fact.share.active.end_ns = tallies->header->start_ns;
    for (size_t i = 0; i < tallies->piece_count; i++) {
        fact.share.active = (struct span){fact.share.active.end_ns, tallies->cuts_ns[i]};
        *piece = left;
        if (i + 1 < tallies->piece_count) {
            const struct running_total until = running_totals(tallies, index)[i];

            *piece = (struct volume){
                .bytes = next_piece(until.bytes, row->volume.bytes - left.bytes, row->volume.bytes),
                .packets = next_piece(until.packets, row->volume.packets - left.packets,
                                      row->volume.packets),
            };
        }
        left.bytes -= piece->bytes;
        left.packets -= piece->packets;
        if (piece->bytes || piece->packets || piece->variance > 0)
            fact_sink_put(scan_sink(tallies->scan), FACT_TALLY, &fact);
    }
}

static void give_load(const struct tallies *tallies, const struct tally_row *row)
{
    struct fact fact =
        fact_of_interval(tallies->header->link, batch_interval_start_ns(tallies->header));

    fact.share.direction = row->key.direction;
    fact.share.measured_by = tallies->header->measured_by;
    fact.share.volume = row->volume;
    fact_sink_put(scan_sink(tallies->scan), FACT_LOAD, &fact);
}

void tallies_finish(struct tallies *tallies)
{
    add_totals(tallies);
    if (mirror_shows_copies(&tallies->header->mirror))
        add_copies(tallies);
    for (size_t i = 0; i < tallies->rows.count; i++) {
        const struct tally_row *row = map_item(&tallies->rows, i);

        if (scan_wants(tallies->scan, FACT_LOAD) &&
            (row->key.part <= PART_UNATTRIBUTED || row->key.reason == REASON_UNREADABLE))
            give_load(tallies, row);
        if (scan_wants(tallies->scan, FACT_TALLY))
            give_row(tallies, i);
    }
}
