#include "decoder/input/catalog.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/files.h"
#include "decoder/input/settle_rows.h"

struct catalog *catalog_new(const struct config *config, struct names *names,
                            struct warnings *warnings)
{
    struct catalog *catalog = memory_alloc(1, sizeof *catalog);

    *catalog = (struct catalog){
        .config = config,
        .names = names,
        .warnings = warnings,
        .links = MAP_OF(struct catalog_link, name),
        .feeds = MAP_OF(struct feed, key),
        .open_fd = -1,
        .record_ids = MAP_OF(struct id_owner, record_key),
        .reader = batch_reader_new(names),
    };
    agent_addresses_init(&catalog->agent_addresses);
    for (size_t i = 0; i < config->link_count; i++) {
        const name_id name = names_add(names, config->links[i].name);
        struct catalog_link *link = map_obtain(&catalog->links, &name);

        link->site = names_add(names, config->sites[config->links[i].site].name);
        link->bundle = names_add(names, config_find_bundle(config, config->links[i].name));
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
        span_set_release(&feed->doubled);
        span_set_release(&feed->discarded);
        span_set_release(&feed->passed_over);
    }
    for (size_t i = 0; i < catalog->file_count; i++)
        free(catalog->files[i].path);
    for (size_t i = 0; i < catalog->links.count; i++)
        span_set_release(&((struct catalog_link *)map_item(&catalog->links, i))->by_hosts);
    span_set_release(&catalog->host_slots);
    span_set_release(&catalog->hours_only);
    free(catalog->files);
    if (catalog->open_fd >= 0)
        close(catalog->open_fd);
    free(catalog->batches);
    free(catalog->record_batches);
    free(catalog->counters);
    free(catalog->buffer);
    row_index_release(&catalog->sockets);
    row_index_release(&catalog->usage);
    map_release(&catalog->links);
    map_release(&catalog->feeds);
    map_release(&catalog->record_ids);
    agent_addresses_release(&catalog->agent_addresses);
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

        if (point_is_of_exports(names_text(catalog->names, key->point)))
            feed->measured_by = MEASURED_BY_EXPORT;
        link->has_batches = true;
        link->witnesses |= (uint8_t)(1 << feed->measured_by);
        if (!link->site)
            link->site = site;
        feed->link = (uint32_t)map_index(&catalog->links, link);
    }
    return feed;
}

/* One input on its way in. */
struct addition {
    struct catalog *catalog;
    uint64_t frame_offset; /* of the latest frame */
    record_visitor *record;
    void *context;
};

static void add_to_feed(struct catalog *catalog, struct stored_batch batch)
{
    const struct batch_header *header = &batch.header;
    const struct feed_key key = feed_key_of(header);
    struct feed *feed = catalog_obtain_feed(catalog, &key, header->site);

    for (size_t i = 0; i < header->address_count; i++)
        agent_addresses_add(&catalog->agent_addresses, &header->addresses[i], header->source,
                            span_of_record(header->start_ns, header->end_ns));
    if (header->discarded) {
        span_set_add(&feed->discarded, batch_span(&batch));
        return;
    }
    batch.feed = (uint32_t)map_index(&catalog->feeds, feed);
    batch.header.addresses = NULL;
    batch.header.address_count = 0;
    catalog->batches = memory_reserve(catalog->batches, &catalog->batch_capacity,
                                      catalog->batch_count + 1, sizeof batch);
    catalog->batches[catalog->batch_count++] = batch;
}

static void on_batch(void *context, const struct input_batch *found)
{
    struct addition *addition = context;
    struct catalog *catalog = addition->catalog;

    if (!catalog->files[catalog->file_count - 1].in_scratch)
        addition->frame_offset = found->place.offset;
    else if (found->first_in_frame)
        addition->frame_offset = scratch_append(&catalog->scratch, found->frame, found->place.size);

    const struct stored_batch batch = {
        .header = *found->header,
        .counts = *found->counts,
        .place = found->place,
        .frame_offset = addition->frame_offset,
        .file = (uint32_t)catalog->file_count - 1,
    };
    if (batch.header.kind != SOURCE_RECORDS) {
        add_to_feed(catalog, batch);
        return;
    }
    catalog->record_batches =
        memory_reserve(catalog->record_batches, &catalog->record_batch_capacity,
                       catalog->record_batch_count + 1, sizeof batch);
    catalog->record_batches[catalog->record_batch_count++] = batch;
}

static void on_damage(void *context, const char *message)
{
    const struct catalog *catalog = ((struct addition *)context)->catalog;

    warnings_add(catalog->warnings, WARNING_DAMAGED_INPUT, "%s: %s",
                 catalog->files[catalog->file_count - 1].path, message);
}

static void on_record(void *context, const struct text_record *record)
{
    const struct addition *addition = context;

    if (addition->record)
        addition->record(addition->context, record);
}

void catalog_add_input(struct catalog *catalog, struct input *input, bool lasting,
                       record_visitor *record, void *context)
{
    struct addition addition = {catalog, 0, record, context};

    catalog->files = memory_reserve(catalog->files, &catalog->file_capacity,
                                    catalog->file_count + 1, sizeof *catalog->files);
    catalog->files[catalog->file_count++] =
        (struct catalog_file){memory_strdup(input->name), !lasting || input->kind == INPUT_RECORDS};
    input->config = catalog->config;
    input_read(input, catalog->reader,
               &(struct input_visitor){on_batch, on_damage, on_record, &addition});
}

void catalog_add_batch_bytes(struct catalog *catalog, const char *name, const void *data,
                             size_t size)
{
    struct input input = input_of_batches(name, (struct bytes){data, size});

    catalog_add_input(catalog, &input, false, NULL, NULL);
}

void catalog_add_counter(struct catalog *catalog, const struct counter_record *counter)
{
    catalog->counters = memory_reserve(catalog->counters, &catalog->counter_capacity,
                                       catalog->counter_count + 1, sizeof *counter);
    catalog->counters[catalog->counter_count++] = *counter;
}

void catalog_assign_id(struct catalog *catalog, uint64_t record_key, uint64_t batch_key)
{
    *(struct id_owner *)map_obtain(&catalog->record_ids, &record_key) =
        (struct id_owner){record_key, batch_key, false};
}

/* Reading */

static void *reserve_buffer(struct catalog *catalog, size_t size)
{
    return catalog->buffer = memory_reserve(catalog->buffer, &catalog->buffer_size, size, 1);
}

/* A fleet's batches of one time lie in few files, so the latest stays open. */
static int open_file(struct catalog *catalog, uint32_t file)
{
    if (catalog->open_fd >= 0 && catalog->open_file == file)
        return catalog->open_fd;
    if (catalog->open_fd >= 0)
        close(catalog->open_fd);
    catalog->open_file = file;
    return catalog->open_fd = open(catalog->files[file].path, O_RDONLY | O_CLOEXEC);
}

static int read_frame(struct catalog *catalog, const struct stored_batch *batch, struct error *err)
{
    void *frame = reserve_buffer(catalog, batch->place.size);

    if (catalog->files[batch->file].in_scratch) {
        scratch_read(&catalog->scratch, batch->frame_offset, frame, batch->place.size);
        return scratch_check(&catalog->scratch, err);
    }

    const int fd = open_file(catalog, batch->file);
    if (fd < 0)
        return error_set(err, "cannot be opened again: %m");
    return file_read_at(fd, batch->frame_offset, frame, batch->place.size, err);
}

const struct loaded_batch *catalog_load(struct catalog *catalog, struct stored_batch *batch)
{
    const struct catalog_file *file = &catalog->files[batch->file];
    const struct loaded_batch *loaded = NULL;
    struct error err;

    if (batch->damaged)
        return NULL;
    if (read_frame(catalog, batch, &err) == 0)
        loaded = batch_reader_load(catalog->reader, catalog->buffer, batch->place, &err);
    if (loaded && memcmp(&loaded->counts, &batch->counts, sizeof batch->counts) != 0) {
        error_format(&err, "it changed while it was being read");
        loaded = NULL;
    }
    if (!loaded) {
        batch->damaged = true;
        warnings_add(catalog->warnings, WARNING_DAMAGED_INPUT, "%s: %s", file->path, err.message);
        if (!batch->superseded && batch->header.kind != SOURCE_RECORDS)
            span_set_add(&catalog_feed(catalog, batch)->gaps, batch_span(batch));
    }
    return loaded;
}

void catalog_read_sockets(struct catalog *catalog, const struct indexed_rows *rows,
                          socket_visitor *visit, void *context)
{
    struct socket_record sockets[128];
    size_t count;

    if (!catalog_load(catalog, rows->batch))
        return;
    for (size_t first = 0;
         (count = batch_reader_sockets(catalog->reader, sockets, COUNT_OF(sockets)));
         first += count)
        visit(context, sockets, indexed_rows_keep(rows, first, sockets, count, sizeof *sockets));
}

const struct usage_record *catalog_read_usage(struct catalog *catalog,
                                              const struct indexed_rows *rows)
{
    const struct loaded_batch *loaded = catalog_load(catalog, rows->batch);

    if (!loaded)
        return NULL;

    const size_t size = loaded->counts.usage * sizeof *loaded->usage;
    struct usage_record *usage = memcpy(reserve_buffer(catalog, size), loaded->usage, size);
    indexed_rows_keep(rows, 0, usage, loaded->counts.usage, sizeof *usage);
    return usage;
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
