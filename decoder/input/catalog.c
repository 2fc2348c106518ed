#include "decoder/input/catalog.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

struct catalog *catalog_new(const struct config *config, struct names *names,
                            struct warnings *warnings)
{
    struct catalog *catalog = memory_alloc(1, sizeof *catalog);

    *catalog = (struct catalog){
        .config = config,
        .names = names,
        .warnings = warnings,
        .sockets = {.scratch = &catalog->scratch, .record_size = sizeof(struct socket_record)},
        .usage = {.scratch = &catalog->scratch, .record_size = sizeof(struct usage_record)},
        .links = MAP_OF(struct catalog_link, name),
        .feeds = MAP_OF(struct feed, key),
        .record_ids = SET_OF(uint64_t),
        .reader = batch_reader_new(names),
    };
    roster_init(&catalog->roster);
    for (size_t i = 0; i < config->link_count; i++) {
        const name_id name = names_add(names, config->links[i].name);
        struct catalog_link *link = map_obtain(&catalog->links, &name);

        link->site = names_add(names, config->sites[config->links[i].site].name);
    }
    return catalog;
}

void catalog_free(struct catalog *catalog)
{
    if (!catalog)
        return;
    for (size_t i = 0; i < catalog->feeds.count; i++) {
        struct feed *feed = map_item(&catalog->feeds, i);

        span_set_release(&feed->covered);
        span_set_release(&feed->gaps);
        span_set_release(&feed->lossy);
        span_set_release(&feed->discarded);
    }
    for (size_t i = 0; i < catalog->file_count; i++)
        free(catalog->files[i].path);
    free(catalog->files);
    free(catalog->batches);
    free(catalog->counters);
    free(catalog->buffer);
    shelf_release(&catalog->sockets);
    shelf_release(&catalog->usage);
    map_release(&catalog->links);
    map_release(&catalog->feeds);
    map_release(&catalog->record_ids);
    roster_release(&catalog->roster);
    scratch_release(&catalog->scratch);
    batch_reader_free(catalog->reader);
    free(catalog);
}

/* Adding */

struct feed *catalog_obtain_feed(struct catalog *catalog, const struct feed_key *key, name_id site)
{
    struct feed *feed = map_obtain(&catalog->feeds, key);

    if (key->kind == SOURCE_PROBE) {
        struct catalog_link *link = map_obtain(&catalog->links, &key->name);

        link->has_batches = true;
        if (!link->site)
            link->site = site;
        feed->link = (uint32_t)map_index(&catalog->links, link);
    }
    return feed;
}

static void on_batch(void *context, const struct batch_header *header,
                     const struct batch_counts *counts, struct batch_place place)
{
    struct catalog *catalog = context;
    const struct feed_key key = feed_key_of(header);
    struct feed *feed = catalog_obtain_feed(catalog, &key, header->site);
    struct stored_batch batch = {
        .header = *header,
        .counts = *counts,
        .place = place,
        .file = (uint32_t)catalog->file_count - 1,
        .feed = (uint32_t)map_index(&catalog->feeds, feed),
    };

    for (size_t i = 0; i < header->address_count; i++)
        roster_add(&catalog->roster, &header->addresses[i], header->source,
                   span_of_record(header->start_ns, header->end_ns));
    if (header->discarded) {
        span_set_add(&feed->discarded, batch_span(&batch));
        return;
    }
    batch.header.addresses = NULL;
    batch.header.address_count = 0;
    catalog->batches = memory_reserve(catalog->batches, &catalog->batch_capacity,
                                      catalog->batch_count + 1, sizeof batch);
    catalog->batches[catalog->batch_count++] = batch;
}

static void on_damage(void *context, const char *message)
{
    struct catalog *catalog = context;

    warnings_add(catalog->warnings, WARNING_DAMAGED_INPUT, "%s: %s",
                 catalog->files[catalog->file_count - 1].path, message);
}

static void add_file(struct catalog *catalog, struct catalog_file file, const void *data,
                     size_t size)
{
    catalog->files = memory_reserve(catalog->files, &catalog->file_capacity,
                                    catalog->file_count + 1, sizeof file);
    catalog->files[catalog->file_count++] = file;
    batch_reader_scan(catalog->reader, data, size,
                      &(struct batch_visitor){on_batch, on_damage, catalog});
}

void catalog_add_batch_file(struct catalog *catalog, const char *path, const void *data,
                            size_t size)
{
    add_file(catalog, (struct catalog_file){.path = memory_strdup(path)}, data, size);
}

void catalog_add_batch_bytes(struct catalog *catalog, const char *name, const void *data,
                             size_t size)
{
    const uint64_t offset = scratch_append(&catalog->scratch, data, size);

    add_file(catalog, (struct catalog_file){memory_strdup(name), true, offset}, data, size);
}

/*
 * Copies with equal content have equal times, so they meet in the join's window and are dropped
 * there. Only ids that a record states, which may come back with other times, are kept for ever.
 */
static bool id_seen_before(struct catalog *catalog, const struct text_record *record)
{
    return !map_add(&catalog->record_ids, &(uint64_t){record->id + record->type});
}

void catalog_add_record(struct catalog *catalog, const struct text_record *record)
{
    if (record->has_id && id_seen_before(catalog, record))
        return;

    switch (record->type) {
    case RECORD_SOCKET: {
        const struct socket_record *socket = &record->socket;
        const struct span span = span_of_record(socket->start_ns, socket->end_ns);

        roster_add(&catalog->roster, &socket->local, socket->host, span);
        shelf_add_record(&catalog->sockets, socket, span);
        break;
    }
    case RECORD_USAGE:
        shelf_add_record(&catalog->usage, &record->usage,
                         span_of_record(record->usage.start_ns, record->usage.end_ns));
        break;
    case RECORD_COUNTER:
        catalog->counters = memory_reserve(catalog->counters, &catalog->counter_capacity,
                                           catalog->counter_count + 1, sizeof record->counter);
        catalog->counters[catalog->counter_count++] = record->counter;
        break;
    }
}

/* Reading */

static void *reserve_buffer(struct catalog *catalog, size_t size)
{
    return catalog->buffer = memory_reserve(catalog->buffer, &catalog->buffer_size, size, 1);
}

static int read_frame(struct catalog *catalog, const struct catalog_file *file,
                      struct batch_place place, struct error *err)
{
    void *frame = reserve_buffer(catalog, place.size);

    if (file->in_scratch) {
        scratch_read(&catalog->scratch, file->scratch_offset + place.offset, frame, place.size);
        return scratch_check(&catalog->scratch, err);
    }

    const int fd = open(file->path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_set(err, "cannot be opened again: %m");

    const ssize_t got = pread(fd, frame, place.size, (off_t)place.offset);
    if (got < 0)
        error_format(err, "cannot be read: %m");
    else if (got < (ssize_t)place.size)
        error_format(err, "became shorter while it was being read");
    close(fd);
    return got == (ssize_t)place.size ? 0 : -1;
}

const struct loaded_batch *catalog_load(struct catalog *catalog, struct stored_batch *batch)
{
    const struct catalog_file *file = &catalog->files[batch->file];
    const struct loaded_batch *loaded = NULL;
    struct error err;

    if (batch->damaged)
        return NULL;
    if (read_frame(catalog, file, batch->place, &err) == 0)
        loaded = batch_reader_load(catalog->reader, catalog->buffer, batch->place, &err);
    if (!loaded) {
        batch->damaged = true;
        warnings_add(catalog->warnings, WARNING_DAMAGED_INPUT, "%s: %s", file->path, err.message);
        if (!batch->superseded)
            span_set_add(&catalog_feed(catalog, batch)->gaps, batch_span(batch));
    }
    return loaded;
}

static const void *read_bundle(struct catalog *catalog, const struct shelf *shelf,
                               const struct bundle *bundle)
{
    const size_t size = bundle->count * shelf->record_size;
    void *records = reserve_buffer(catalog, size);

    return scratch_read(shelf->scratch, bundle->offset, records, size) ? records : NULL;
}

void catalog_read_sockets(struct catalog *catalog, const struct bundle *bundle,
                          socket_visitor *visit, void *context)
{
    if (!bundle->batch) {
        const struct socket_record *sockets = read_bundle(catalog, &catalog->sockets, bundle);

        if (sockets)
            visit(context, sockets, bundle->count);
    } else if (catalog_load(catalog, bundle->batch)) {
        struct socket_record sockets[128];
        size_t count;

        while ((count = batch_reader_sockets(catalog->reader, sockets, COUNT_OF(sockets))))
            visit(context, sockets, count);
    }
}

const struct usage_record *catalog_read_usage(struct catalog *catalog, const struct bundle *bundle)
{
    return read_bundle(catalog, &catalog->usage, bundle);
}

size_t catalog_seek(const struct catalog *catalog, int64_t time_ns)
{
    size_t low = 0, high = catalog->batch_count;

    while (low < high) {
        const size_t middle = low + (high - low) / 2;

        if (catalog->batches[middle].header.start_ns >= time_ns)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

const char *feed_describe(const struct catalog *catalog, const struct feed_key *key,
                          char text[FEED_TEXT_SIZE])
{
    const char *name = names_text(catalog->names, key->name);
    const char *point = names_text(catalog->names, key->point);

    if (key->kind != SOURCE_PROBE)
        snprintf(text, FEED_TEXT_SIZE, "the %s on %s",
                 key->kind == SOURCE_AGENT ? "agent" : "poller", name ? name : "an unnamed host");
    else
        snprintf(text, FEED_TEXT_SIZE, "%s%s%s%s", name ? "link " : "the unnamed link",
                 name ? name : "", point ? " at " : "", point ? point : "");
    return text;
}
