#include "decoder/collector/copies.h"

#include <stdlib.h>

#include "common/files.h"
#include "common/log.h"

struct copy {
    struct batch_identity identity;
    struct span span;
    struct batch_place place; /* in copies->bytes */
    bool stored;              /* in sound form */
    bool matched;             /* with a damaged frame */
};

struct stored_file {
    char *path; /* within the folder */
    struct archived_file listed;
    bool damaged;
};

struct verification {
    struct copies *copies;
    struct archive *archive;
    struct names *names;
    struct stored_file *files;
    size_t file_count, file_capacity;

    /* The current file */
    struct stored_file *file;
    struct file_content content;
    struct batch_reader
        *reader; /* its own: a used one may take a damaged frame for one it has kept */
};

void copies_init(struct copies *copies)
{
    *copies = (struct copies){.batches = MAP_OF(struct copy, identity)};
}

void copies_release(struct copies *copies)
{
    map_release(&copies->batches);
    free(copies->bytes);
}

void copies_add(struct copies *copies, const struct input_batch *batch)
{
    const struct batch_identity identity = batch_identity_of(batch->header);
    const size_t size = batch->place.size;

    if (map_find(&copies->batches, &identity))
        return;

    /* Batches that share a frame come one after another, and share its copy. */
    if (batch->first_in_frame || copies->size < size ||
        memcmp(copies->bytes + copies->size - size, batch->frame, size) != 0) {
        copies->bytes = memory_reserve(copies->bytes, &copies->capacity, copies->size + size, 1);
        memcpy(copies->bytes + copies->size, batch->frame, size);
        copies->size += size;
    }
    *(struct copy *)map_obtain(&copies->batches, &identity) = (struct copy){
        .identity = identity,
        .span = span_of_record(batch->header->start_ns, batch->header->end_ns),
        .place = {copies->size - size, batch->place.size, batch->place.index},
    };
}

/* Looking for them */

static void list_files(struct verification *verification)
{
    struct database *db = verification->archive->index;
    const struct map *batches = &verification->copies->batches;
    struct span_set times = {0};

    for (size_t i = 0; i < batches->count; i++)
        span_set_add(&times, ((const struct copy *)map_item(batches, i))->span);

    sqlite3_stmt *row =
        database_query(db,
                       "SELECT path, start_ns, end_ns, busy_start_ns, busy_end_ns, arrived_ns "
                       "FROM files WHERE end_ns > ? AND start_ns < ? AND NOT retired "
                       "AND path GLOB '*" BATCH_SUFFIX "'",
                       "s", span_set_hull(&times));
    while (database_next(db, row)) {
        if (!span_set_overlap(&times, column_span(row, 1)))
            continue;
        verification->files =
            memory_reserve(verification->files, &verification->file_capacity,
                           verification->file_count + 1, sizeof *verification->files);
        verification->files[verification->file_count++] = (struct stored_file){
            .path = memory_strdup(column_text(row, 0)),
            .listed = {.span = column_span(row, 1),
                       .busy = column_span(row, 3),
                       .arrived_ns = sqlite3_column_int64(row, 5)},
        };
    }
    span_set_release(&times);
}

static bool open_file(struct verification *verification, struct stored_file *file)
{
    char *path = archive_path(verification->archive, file->path);
    struct error ignored; /* the join reports it */
    const bool opened = file_read(path, &verification->content, &ignored) == 0;

    verification->file = file;
    verification->reader = batch_reader_new(verification->names);
    free(path);
    return opened;
}

/* Also after a failure to open, or no attempt. */
static void close_file(struct verification *verification)
{
    file_content_release(&verification->content);
    batch_reader_free(verification->reader);
    verification->reader = NULL;
}

static struct copy *find_copy(const struct verification *verification,
                              const struct batch_header *header)
{
    const struct batch_identity identity = batch_identity_of(header);

    return map_find(&verification->copies->batches, &identity);
}

static bool is_sound(const struct verification *verification, struct batch_place place)
{
    struct error ignored;

    return batch_reader_load(verification->reader,
                             (const uint8_t *)verification->content.data + place.offset, place,
                             &ignored);
}

static void look_at_batch(void *context, const struct batch_header *header,
                          const struct batch_counts *counts, struct batch_place place)
{
    const struct verification *verification = context;
    struct copy *copy = find_copy(verification, header);

    (void)counts;
    if (copy && is_sound(verification, place))
        copy->stored = true;
    else if (copy)
        verification->file->damaged = copy->matched = true;
}

/* Mending */

struct sorting {
    const struct verification *verification;
    FILE *sound, *unknown; /* what is in neither is replaced by a copy */
    uint64_t upto;
};

static void sort_bytes(struct sorting *sorting, uint64_t end, FILE *to)
{
    if (to)
        fwrite((const char *)sorting->verification->content.data + sorting->upto, 1,
               end - sorting->upto, to);
    sorting->upto = end;
}

static void sort_frame(void *context, const struct batch_header *header,
                       const struct batch_counts *counts, struct batch_place place)
{
    struct sorting *sorting = context;

    (void)counts;
    if (place.offset < sorting->upto)
        return;
    sort_bytes(sorting, place.offset, sorting->unknown);
    sort_bytes(sorting, place.offset + place.size,
               is_sound(sorting->verification, place)     ? sorting->sound
               : find_copy(sorting->verification, header) ? NULL
                                                          : sorting->unknown);
}

/*
 * Damage to a header leaves no way to tell which batch the bytes were. A missing batch of the
 * file's time then stands in for as many as it has, and the rest stay, to be reported as damage.
 */
static size_t stand_in(const struct verification *verification, size_t unknown_size)
{
    const struct map *batches = &verification->copies->batches;

    for (size_t i = 0; i < batches->count && unknown_size; i++) {
        struct copy *copy = map_item(batches, i);

        if (!copy->stored && !copy->matched &&
            span_overlap(copy->span, verification->file->listed.span)) {
            copy->matched = true;
            unknown_size -= MIN_OF(unknown_size, copy->place.size);
        }
    }
    return unknown_size;
}

static int replace_file(const struct verification *verification, const char *content, size_t size,
                        struct span_set *pending, struct error *err)
{
    struct archive *archive = verification->archive;
    struct stored_file *file = verification->file;
    char *folder = memory_printf("%.*s", (int)(strrchr(file->path, '/') - file->path), file->path);

    file->listed.size = size;

    const int result =
        size ? archive_write_batches(archive, folder, file->listed, content, err) : 0;
    archive_retire_file(archive, file->path);
    log_info("%s/%s was damaged: batches that were sent again take the place of %zu bytes of it",
             archive->folder, file->path, verification->content.size - size);

    /* Every join that read the file has stored a warning, and a join takes up to an hour. */
    const struct span read_for = span_widen(file->listed.span, archive_margin_ns(archive));
    span_set_add(pending, span_round_out(span_intersect(read_for, ALL_TIME), NS_PER_HOUR));
    free(folder);
    return result;
}

static int mend_file(struct verification *verification, struct span_set *pending, struct error *err)
{
    const struct file_content *content = &verification->content;
    char *kept, *unknown;
    size_t kept_size, unknown_size;
    struct sorting sorting = {verification, memory_stream(&kept, &kept_size),
                              memory_stream(&unknown, &unknown_size), 0};

    batch_reader_scan(verification->reader, content->data, content->size,
                      &(struct batch_visitor){sort_frame, NULL, &sorting});
    sort_bytes(&sorting, content->size, sorting.unknown);
    fclose(sorting.unknown);
    fwrite(unknown, 1, stand_in(verification, unknown_size), sorting.sound);
    fclose(sorting.sound);

    const int result = kept_size < content->size || !content->size
                           ? replace_file(verification, kept, kept_size, pending, err)
                           : 0;
    free(kept);
    free(unknown);
    return result;
}

/* Says whether there was any. */
static bool store_missing(const struct verification *verification, struct batch_reader *reader,
                          missing_batch_visitor *store, void *context)
{
    const struct copies *copies = verification->copies;
    struct span_set expired = {0};
    const uint8_t *previous = NULL;
    struct error ignored; /* it was verified as it came */

    archive_read_times(verification->archive, TIME_EXPIRED, &expired);
    for (size_t i = 0; i < copies->batches.count; i++) {
        struct copy *copy = map_item(&copies->batches, i);
        const uint8_t *frame = copies->bytes + copy->place.offset;

        copy->stored |=
            !copy->matched && span_set_overlap(&expired, span_of_record(copy->span.start_ns, 0));

        const struct loaded_batch *loaded =
            copy->stored ? NULL : batch_reader_load(reader, frame, copy->place, &ignored);
        if (loaded) {
            store(context,
                  &(struct input_batch){&loaded->header, &loaded->counts, copy->place, frame,
                                        frame != previous},
                  loaded);
            previous = frame;
        }
    }
    span_set_release(&expired);
    return previous;
}

int copies_verify(struct copies *copies, struct archive *archive, struct batch_reader *reader,
                  struct span_set *pending, missing_batch_visitor *store, void *context,
                  struct error *err)
{
    struct verification verification = {
        .copies = copies, .archive = archive, .names = batch_reader_names(reader)};
    int result = 0;

    if (!copies->batches.count)
        return 0;
    list_files(&verification);
    for (size_t i = 0; i < verification.file_count; i++) {
        if (open_file(&verification, &verification.files[i]))
            batch_reader_scan(verification.reader, verification.content.data,
                              verification.content.size,
                              &(struct batch_visitor){look_at_batch, NULL, &verification});
        close_file(&verification);
    }

    const bool any_missing = store_missing(&verification, reader, store, context);
    for (size_t i = 0; i < verification.file_count; i++) {
        struct stored_file *file = &verification.files[i];

        if (result == 0 && (any_missing || file->damaged) && open_file(&verification, file))
            result = mend_file(&verification, pending, err);
        close_file(&verification);
        free(file->path);
    }
    free(verification.files);
    map_clear(&copies->batches);
    copies->size = 0;
    return result;
}
