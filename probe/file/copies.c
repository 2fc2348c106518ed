/*
 * Some packets of each file are looked for in all the others. A file's first packets are known
 * before any file is read, and a sample of the rest before the files that start later are.
 */
#include "probe/file/copies.h"

#include <stdlib.h>

#include "common/daemon.h"
#include "common/hash.h"
#include "common/map.h"
#include "common/memory.h"
#include "probe/parse/parse.h"

enum {
    FIRST_SAMPLES = 128,
    SPREAD_SAMPLES = 128,
    COPY_ONE_IN = 10, /* samples from their common time: parts may share the odd broadcast */

    PAYLOAD_BYTES = 8, /* the ports, and TCP's sequence number or UDP's checksum */
    NON_IP_BYTES = 32,
};

struct sample {
    uint64_t fingerprint;
    int64_t time_ns;
    size_t file; /* its index in the list */
    size_t next; /* with the same fingerprint: its index plus one, or 0 */
};

struct wanted_packet {
    uint64_t fingerprint;
    size_t first;   /* of its samples: the index plus one */
    size_t seen_in; /* the last file that had it, plus one */
};

struct file {
    bool compared;
    int64_t first_ns, last_ns;
    size_t samples_at[2], sample_count[2]; /* the first packets, and those spread over it */
};

/* How many of one file's samples another has. */
struct finding {
    struct pair {
        size_t sampled, searched;
    } pair;
    size_t count;
};

struct copies {
    struct file *files;
    struct sample *samples;
    size_t sample_count, sample_capacity;
    struct map wanted, findings;
    struct parser parser;
};

/* Of what neither a short snap length nor a router changes. */
static uint64_t fingerprint_of(struct parser *parser, uint32_t link_type,
                               const struct packet *packet)
{
    struct parsed parsed;

    parse_packet(parser, link_type, packet, &parsed);
    if (parsed.verdict != VERDICT_FLOW || !parsed.payload)
        return hash_bytes(packet->data, MIN_OF(packet->captured_bytes, NON_IP_BYTES), 0);

    const uint8_t *ip = parsed.ip_header;
    const uint64_t id = ip[0] >> 4 == 4 ? ip[4] << 8 | ip[5] : 0;

    return hash_bytes(parsed.payload, MIN_OF(parsed.payload_captured_bytes, PAYLOAD_BYTES),
                      hash_bytes(parsed.addr, sizeof parsed.addr, id));
}

static void add_samples(struct copies *copies, size_t index, bool spread,
                        const struct sample *samples, size_t count)
{
    copies->files[index].samples_at[spread] = copies->sample_count;
    copies->files[index].sample_count[spread] = count;
    copies->samples = memory_reserve(copies->samples, &copies->sample_capacity,
                                     copies->sample_count + count, sizeof *samples);
    for (const struct sample *it = samples; it < samples + count; it++) {
        struct wanted_packet *wanted = map_obtain(&copies->wanted, &it->fingerprint);

        copies->samples[copies->sample_count++] =
            (struct sample){it->fingerprint, it->time_ns, index, wanted->first};
        wanted->first = copies->sample_count;
    }
}

/* A packet that never changes, such as a keep-alive, may be in thousands of files. */
static void note_findings(struct copies *copies, size_t index, const size_t *found, size_t count)
{
    const struct file *file = &copies->files[index];

    for (size_t i = 0; i < count; i++) {
        const struct wanted_packet *wanted = map_item(&copies->wanted, found[i]);

        for (size_t link = wanted->first; link; link = copies->samples[link - 1].next) {
            const struct pair pair = {copies->samples[link - 1].file, index};
            const struct file *other = &copies->files[pair.sampled];

            if (other->first_ns <= file->last_ns && file->first_ns <= other->last_ns)
                ((struct finding *)map_obtain(&copies->findings, &pair))->count++;
        }
    }
}

/* Damage ends it in silence: the replay reports that. */
static void read_file(struct copies *copies, const struct capture_file *listed, size_t index,
                      bool whole)
{
    struct file *file = &copies->files[index];
    struct error ignored;
    struct byte_stream *stream =
        listed[index].is_pipe ? NULL : byte_stream_open(listed[index].path, &ignored);

    if (!stream)
        return;

    struct capture *capture = capture_open(stream);
    struct sample samples[MAX_OF(FIRST_SAMPLES, SPREAD_SAMPLES)];
    const size_t room = whole ? SPREAD_SAMPLES : FIRST_SAMPLES;
    size_t *found = NULL, found_count = 0, found_capacity = 0, seen = 0;
    struct burst burst;

    file->first_ns = listed[index].first_ns;
    file->last_ns = INT64_MAX;
    while ((whole || seen < room) && !daemon_stopping() &&
           capture_read(capture, &burst, &ignored) > 0) {
        for (const struct packet *it = burst.packets; it < burst.packets + burst.count; it++) {
            const uint64_t fingerprint = fingerprint_of(&copies->parser, burst.link_type, it);
            struct wanted_packet *wanted = whole ? map_find(&copies->wanted, &fingerprint) : NULL;
            /* Every packet so far has the same chance to be among the samples. */
            const size_t slot = seen < room ? seen : hash_mix(seen, fingerprint) % (seen + 1);

            if (slot < room)
                samples[slot] = (struct sample){.fingerprint = fingerprint, .time_ns = it->time_ns};
            if (wanted && wanted->seen_in != index + 1) {
                wanted->seen_in = index + 1;
                found = memory_reserve(found, &found_capacity, found_count + 1, sizeof *found);
                found[found_count++] = map_index(&copies->wanted, wanted);
            }
            seen++;
        }
        if (whole)
            file->last_ns = burst.packets[burst.count - 1].time_ns;
    }
    file->compared = whole;
    note_findings(copies, index, found, found_count);
    add_samples(copies, index, whole, samples, MIN_OF(seen, room));
    free(found);
    capture_close(capture);
}

struct copies *copies_find(const struct capture_list *list)
{
    struct copies *copies = memory_alloc(1, sizeof *copies);

    copies->files = memory_alloc(list->count, sizeof *copies->files);
    copies->wanted = MAP_OF(struct wanted_packet, fingerprint);
    copies->findings = MAP_OF(struct finding, pair);
    parser_init(&copies->parser, NULL);
    for (size_t i = 0; i < list->count; i++)
        read_file(copies, list->files, i, false);
    for (size_t i = 0; i < list->count; i++)
        read_file(copies, list->files, i, true);
    return copies;
}

void copies_free(struct copies *copies)
{
    if (!copies)
        return;
    parser_destroy(&copies->parser);
    map_release(&copies->wanted);
    map_release(&copies->findings);
    free(copies->samples);
    free(copies->files);
    free(copies);
}

static bool is_found_in(const struct copies *copies, struct pair pair)
{
    const struct finding *finding = map_find(&copies->findings, &pair);
    const struct file *file = &copies->files[pair.sampled], *other = &copies->files[pair.searched];
    const unsigned kinds = pair.sampled < pair.searched ? 2 : 1;
    size_t in_common_time = 0;

    for (unsigned kind = 0; finding && kind < kinds; kind++) {
        const struct sample *samples = copies->samples + file->samples_at[kind];

        for (size_t i = 0; i < file->sample_count[kind]; i++)
            in_common_time +=
                samples[i].time_ns >= other->first_ns && samples[i].time_ns <= other->last_ns;
    }
    return finding && finding->count * COPY_ONE_IN >= in_common_time;
}

bool copies_are_parts(const struct copies *copies, size_t a, size_t b)
{
    return copies->files[a].compared && copies->files[b].compared &&
           !is_found_in(copies, (struct pair){a, b}) && !is_found_in(copies, (struct pair){b, a});
}
