#include "proto/header.h"

#include "common/memory.h"
#include "common/timestamp.h"
#include "proto/dictionary.h"

static bool is_time(int64_t time_ns)
{
    return time_ns >= 0 && time_ns <= TIME_MAX;
}

int header_check(const struct batch_header *header, struct error *err)
{
    if (header->kind < SOURCE_PROBE || header->kind > SOURCE_RECORDS)
        return error_set(err, "its kind of source is unknown");
    if (header->kind == SOURCE_RECORDS && (header->parts != 1 || header->source))
        return error_set(err, "it is made from text records, yet has parts or a source");
    if (header->measured_by > MEASURED_BY_EXPORT)
        return error_set(err, "it is measured by something unknown");
    if (header->part >= header->parts || header->parts > BATCH_PARTS_MAX)
        return error_set(err, "it is part %u of %u", header->part, header->parts);
    if (!is_time(header->start_ns) || !is_time(header->end_ns) ||
        !is_time(header->first_frame_ns) || !is_time(header->last_frame_ns) ||
        !is_time(header->late_ns) || !is_time(header->previous_start_ns))
        return error_set(err, "its times are not between the years 1970 and 2200");
    if (header->end_ns < header->start_ns)
        return error_set(err, "it ends before it starts");
    if (header->interval_ns <= 0 || header->interval_ns > DURATION_MAX)
        return error_set(err, "its interval is not between a nanosecond and ten years");
    if (header->address_count > BATCH_ADDRESSES_MAX)
        return error_set(err, "it has %zu addresses; the limit is %d", header->address_count,
                         BATCH_ADDRESSES_MAX);
    return 0;
}

static char *text_of(const struct names *names, name_id id)
{
    return (char *)(id == NAME_NONE ? protobuf_c_empty_string : names_text(names, id));
}

static pb_loss *encode_loss(const struct loss *loss, struct arena *arena)
{
    pb_loss *message = arena_message(arena, PB_DESCRIPTOR(loss));

    message->nic_frames = loss->nic_frames;
    message->mbuf_frames = loss->mbuf_frames;
    message->kernel_frames = loss->kernel_frames;
    message->agent_events = loss->agent_events;
    message->batches = loss->batches;
    message->missed_datagrams = loss->exports.counts[EXPORT_MISSED_DATAGRAMS];
    message->missed_records = loss->exports.counts[EXPORT_MISSED_RECORDS];
    message->dropped_samples = loss->exports.counts[EXPORT_DROPPED_SAMPLES];
    message->socket_drops = loss->exports.counts[EXPORT_SOCKET_DROPS];
    message->unknown_sets = loss->exports.counts[EXPORT_UNKNOWN_SETS];
    message->bad_datagrams = loss->exports.counts[EXPORT_BAD_DATAGRAMS];
    message->unscaled_packets = loss->exports.counts[EXPORT_UNSCALED_PACKETS];
    message->short_intervals = loss->exports.counts[EXPORT_SHORT_INTERVALS];
    return protobuf_c_message_get_packed_size(&message->base) > 0 ? message : NULL;
}

static struct loss decode_loss(const pb_loss *message)
{
    if (!message)
        return (struct loss){0};
    return (struct loss){
        .nic_frames = message->nic_frames,
        .mbuf_frames = message->mbuf_frames,
        .kernel_frames = message->kernel_frames,
        .agent_events = message->agent_events,
        .batches = message->batches,
        .exports.counts =
            {
                [EXPORT_MISSED_DATAGRAMS] = message->missed_datagrams,
                [EXPORT_MISSED_RECORDS] = message->missed_records,
                [EXPORT_DROPPED_SAMPLES] = message->dropped_samples,
                [EXPORT_SOCKET_DROPS] = message->socket_drops,
                [EXPORT_UNKNOWN_SETS] = message->unknown_sets,
                [EXPORT_BAD_DATAGRAMS] = message->bad_datagrams,
                [EXPORT_UNSCALED_PACKETS] = message->unscaled_packets,
                [EXPORT_SHORT_INTERVALS] = message->short_intervals,
            },
    };
}

pb_header *header_encode(const struct batch_header *header, const struct names *names,
                         struct arena *arena)
{
    pb_header *message = arena_message(arena, PB_DESCRIPTOR(header));
    struct address_set addresses = address_set_new(arena, header->address_count, header->run);

    message->version = header->kind == SOURCE_RECORDS || header->measured_by ? 2 : 1;
    message->kind = header->kind;
    message->source = text_of(names, header->source);
    message->run = header->run;
    message->sequence = header->sequence;
    message->part = header->part;
    message->parts = header->parts;
    message->last = header->last;
    message->discarded = header->discarded;
    message->start_ns = header->start_ns;
    message->end_ns = header->end_ns;
    message->interval_ns = header->interval_ns;
    message->counts = arena_message(arena, PB_DESCRIPTOR(counts));
    message->link = text_of(names, header->link);
    message->point = text_of(names, header->point);
    message->site = text_of(names, header->site);
    message->measured_by = header->measured_by;
    message->late_ns = header->late_ns;
    message->previous_start_ns = header->previous_start_ns;
    message->first_frame_ns = header->first_frame_ns;
    message->last_frame_ns = header->last_frame_ns;
    message->sample_max = header->sample_max;
    if (header->part == 0) {
        message->loss = encode_loss(&header->loss, arena);
        message->frames = header->frames;
        message->bytes = header->bytes;
        message->checked_frames = header->mirror.checked_frames;
        message->copied_frames = header->mirror.copied_frames;
        message->stray_frames = header->mirror.stray_frames;
        message->sliced_frames = header->mirror.sliced_frames;
    }
    if (header->kind == SOURCE_RECORDS)
        return message;
    for (size_t i = 0; i < header->address_count; i++)
        address_set_add(&addresses, &header->addresses[i]);
    message->addresses = address_set_encode(&addresses, arena);
    return message;
}

static int check_counts(const pb_counts *counts, struct error *err)
{
    const uint32_t rows[] = {counts->paths,   counts->flows, counts->tallies,
                             counts->sockets, counts->usage, counts->counters};

    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (rows[i] > BATCH_ROWS_MAX)
            return error_set(err, "it claims %u rows; the limit is %d", rows[i], BATCH_ROWS_MAX);
    return 0;
}

int header_decode(pb_header *message, struct names *names, struct arena *arena,
                  struct batch_header *header, struct error *err)
{
    if (!message || message->version == 0)
        return error_set(err, "it is not a wanprobe batch");
    if (message->version > BATCH_FORMAT_VERSION)
        return error_set(err, "it has format version %u, and this wanprobe reads up to %d; upgrade",
                         message->version, BATCH_FORMAT_VERSION);
    if (!message->counts)
        message->counts = arena_message(arena, PB_DESCRIPTOR(counts));
    *header = (struct batch_header){
        .kind = (uint8_t)MIN_OF((uint32_t)message->kind, (uint32_t)UINT8_MAX),
        .source = names_add(names, message->source),
        .run = message->run,
        .sequence = message->sequence,
        .part = message->part,
        .parts = message->parts,
        .last = message->last,
        .discarded = message->discarded,
        .start_ns = message->start_ns,
        .end_ns = message->end_ns,
        .interval_ns = message->interval_ns,
        .loss = decode_loss(message->loss),
        .link = names_add(names, message->link),
        .point = names_add(names, message->point),
        .site = names_add(names, message->site),
        .measured_by = (uint8_t)MIN_OF((uint32_t)message->measured_by, (uint32_t)UINT8_MAX),
        .late_ns = message->late_ns,
        .previous_start_ns = message->previous_start_ns,
        .first_frame_ns = message->first_frame_ns,
        .last_frame_ns = message->last_frame_ns,
        .frames = message->frames,
        .bytes = message->bytes,
        .sample_max = message->sample_max,
        .mirror = {message->checked_frames, message->copied_frames, message->stray_frames,
                   message->sliced_frames},
    };
    if (header_check(header, err) < 0 || check_counts(message->counts, err) < 0)
        return -1;
    if (header->kind == SOURCE_RECORDS &&
        (message->addresses || message->counts->flows || message->counts->tallies))
        return error_set(err, "it is made from text records, yet has addresses, flows or tallies");
    return addresses_decode(message->addresses, arena, &header->addresses, &header->address_count,
                            err);
}
