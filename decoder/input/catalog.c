#include "decoder/input/catalog.h"

#include <stdlib.h>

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
    for (size_t i = 0; i < catalog->feeds.count; i++)
        feed_release(map_item(&catalog->feeds, i));
    for (size_t i = 0; i < catalog->links.count; i++)
        span_set_release(&((struct catalog_link *)map_item(&catalog->links, i))->by_hosts);
    span_set_release(&catalog->host_slots);
    span_set_release(&catalog->hours_only);
    free(catalog->batches);
    free(catalog->record_batches);
    free(catalog->counters);
    free(catalog->kept_usage);
    row_index_release(&catalog->sockets);
    row_index_release(&catalog->usage);
    map_release(&catalog->links);
    map_release(&catalog->feeds);
    map_release(&catalog->record_ids);
    agent_addresses_release(&catalog->agent_addresses);
    batch_files_release(&catalog->files);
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
    uint32_t file;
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

    if (!catalog->files.items[addition->file].in_scratch)
        addition->frame_offset = found->place.offset;
    else if (found->first_in_frame)
        addition->frame_offset =
            scratch_append(&catalog->files.scratch, found->frame, found->place.size);

    const struct stored_batch batch = {
        .header = *found->header,
        .counts = *found->counts,
        .place = found->place,
        .frame_offset = addition->frame_offset,
        .file = addition->file,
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
    const struct addition *addition = context;
    const struct catalog *catalog = addition->catalog;

    warnings_add(catalog->warnings, WARNING_DAMAGED_INPUT, "%s: %s",
                 catalog->files.items[addition->file].path, message);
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
    const uint32_t file =
        batch_files_add(&catalog->files, input->name, !lasting || input->kind == INPUT_RECORDS);
    struct addition addition = {catalog, file, 0, record, context};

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

int catalog_check(const struct catalog *catalog, struct error *err)
{
    return scratch_check(&catalog->files.scratch, err);
}

const struct loaded_batch *catalog_load(struct catalog *catalog, struct stored_batch *batch)
{
    struct error err;

    if (batch->damaged)
        return NULL;

    const void *frame = batch_files_read(&catalog->files, batch->file, batch->frame_offset,
                                         batch->place.size, &err);
    const struct loaded_batch *loaded =
        frame ? batch_reader_load(catalog->reader, frame, batch->place, &err) : NULL;
    if (loaded && memcmp(&loaded->counts, &batch->counts, sizeof batch->counts) != 0) {
        error_format(&err, "it changed while it was being read");
        loaded = NULL;
    }
    if (!loaded) {
        batch->damaged = true;
        warnings_add(catalog->warnings, WARNING_DAMAGED_INPUT, "%s: %s",
                     catalog->files.items[batch->file].path, err.message);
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

    const size_t count = loaded->counts.usage;
    struct usage_record *usage = catalog->kept_usage =
        memory_reserve(catalog->kept_usage, &catalog->kept_usage_capacity, count, sizeof *usage);

    memcpy(usage, loaded->usage, count * sizeof *usage);
    indexed_rows_keep(rows, 0, usage, count, sizeof *usage);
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
