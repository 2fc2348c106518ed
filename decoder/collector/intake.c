#include "decoder/collector/intake.h"

#include <fcntl.h>
#include <fts.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/files.h"
#include "common/hash.h"
#include "common/log.h"
#include "decoder/archive/arrivals.h"
#include "decoder/archive/inbox.h"
#include "decoder/collector/forward.h"
#include "decoder/collector/salvage.h"
#include "decoder/input/gather.h"

enum { ROUND_BYTES_MAX = 64 << 20, ROUND_FILES_MAX = 50000 };

/* cp and scp write in place: a file must rest this long, and longer before it is rejected. */
#define REST_NS NS_PER_SECOND
#define REST_IF_DAMAGED_NS (10 * NS_PER_SECOND)

/* The new batches of one hour, which become one file. */
struct parcel {
    int64_t hour_ns;
    struct archived_file file;
    char *frames;
    size_t capacity;
};

struct taken_file {
    char *path;
    uint64_t size;
    bool damaged;
};

struct intake {
    struct archive *archive;
    struct arrivals arrivals;
    struct span_set pending;
    struct batch_reader *scanner, *loader;
    struct collector_status counts;
    bool changed; /* something was stored, so `pending` must be written */
    int result;
    struct error *err;

    struct map parcels;
    struct forward forward;
    struct taken_file *taken;
    size_t taken_count, taken_capacity;
    uint64_t taken_bytes;
    bool more;

    /* The current file */
    struct mapped_file mapped;
    bool verified;
    struct error damage;            /* the first; empty if there is none */
    struct archived_file *in_place; /* it is already in the archive, and only needs listing */
    uint64_t copied_upto;
    int64_t copied_to_hour_ns;
};

static void intake_begin(struct intake *intake, struct archive *archive, struct error *err)
{
    struct names *names = names_new();

    *intake = (struct intake){
        .archive = archive,
        .scanner = batch_reader_new(names),
        .loader = batch_reader_new(names),
        .parcels = MAP_OF(struct parcel, hour_ns),
        .err = err,
    };
    database_begin(archive->index);
    archive_read_times(archive, TIME_PENDING, &intake->pending);
    intake->arrivals = arrivals_begin(archive, names, &intake->pending);
}

static int intake_commit(struct intake *intake)
{
    for (size_t i = 0; i < intake->parcels.count; i++) {
        struct parcel *parcel = map_item(&intake->parcels, i);

        parcel->file.arrived_ns = intake->arrivals.now_ns;
        if (intake->result == 0)
            intake->result = archive_write_batches(intake->archive, parcel->hour_ns, parcel->file,
                                                   parcel->frames, intake->err);
        free(parcel->frames);
    }
    if (intake->changed)
        archive_write_times(intake->archive, TIME_PENDING, &intake->pending);
    if (intake->result == 0)
        intake->result = database_commit(intake->archive->index, intake->err);
    database_rollback(intake->archive->index);

    map_release(&intake->parcels);
    span_set_release(&intake->pending);
    batch_reader_free(intake->scanner);
    batch_reader_free(intake->loader);
    names_free(intake->arrivals.names);
    return intake->result;
}

/* Batches */

static void on_damage(void *context, const char *message)
{
    struct intake *intake = context;

    if (!*intake->damage.message)
        error_format(&intake->damage, "%s", message);
}

static const struct loaded_batch *load(struct intake *intake, struct batch_place place)
{
    struct error cause;
    const struct loaded_batch *loaded = batch_reader_load(
        intake->loader, (const char *)intake->mapped.data + place.offset, place, &cause);

    if (!loaded)
        on_damage(intake, cause.message);
    return loaded;
}

static struct archived_file *copy_frame(struct intake *intake, const struct batch_header *header,
                                        struct batch_place place)
{
    /* A frame that another program packed holds several batches, and is copied for the first. */
    if (place.offset < intake->copied_upto)
        return &((struct parcel *)map_obtain(&intake->parcels, &intake->copied_to_hour_ns))->file;
    intake->copied_upto = place.offset + place.size;
    intake->copied_to_hour_ns = time_floor(header->start_ns, NS_PER_HOUR);

    struct parcel *parcel = map_obtain(&intake->parcels, &intake->copied_to_hour_ns);
    parcel->frames =
        memory_reserve(parcel->frames, &parcel->capacity, parcel->file.size + place.size, 1);
    memcpy(parcel->frames + parcel->file.size, (const char *)intake->mapped.data + place.offset,
           place.size);
    parcel->file.size += place.size;
    intake->counts.bytes_stored += place.size;
    if (intake->result == 0)
        intake->result =
            forward_add_frame(&intake->forward, (const char *)intake->mapped.data + place.offset,
                              place.size, intake->err);
    return &parcel->file;
}

static void on_batch(void *context, const struct batch_header *header,
                     const struct batch_counts *counts, struct batch_place place)
{
    struct intake *intake = context;
    const struct loaded_batch *loaded = NULL;

    if ((!intake->verified || counts->usage || counts->counters) && !(loaded = load(intake, place)))
        return;
    if (!arrivals_admit(&intake->arrivals, header) && !intake->in_place) {
        intake->counts.batches_repeated++;
        return;
    }
    intake->counts.batches_stored++;
    intake->changed = true;
    arrivals_note_batch(&intake->arrivals, header, counts, loaded,
                        intake->in_place ? intake->in_place : copy_frame(intake, header, place));
}

static void take_batches(struct intake *intake)
{
    intake->copied_upto = 0;
    batch_reader_scan(intake->scanner, intake->mapped.data, intake->mapped.size,
                      &(struct batch_visitor){on_batch, on_damage, intake});
    if (!intake->mapped.size)
        on_damage(intake, "the file is empty");
}

/* Text records are stored as they came, under a name that their content gives. */

static void note_records(struct intake *intake, const char *path, struct archived_file *file)
{
    struct warnings warnings = {0};
    struct catalog *records =
        catalog_new(intake->archive->config, intake->arrivals.names, &warnings);

    if (gather_inputs(records, &(struct inputs){.operands = &path, .count = 1}, intake->err) < 0 ||
        catalog_settle(records, intake->err) < 0)
        intake->result = -1;
    else
        arrivals_note_records(&intake->arrivals, records, file);
    for (size_t i = 0; i < warnings.count; i++)
        log_warning("%s", warnings.items[i].message);
    catalog_free(records);
    warnings_release(&warnings);
}

static void store_records(struct intake *intake, const struct mapped_file *text)
{
    static const char folder[] = ARCHIVE_BATCHES "/records";
    char *stored = memory_printf("%s/%016" PRIx64 "-%zu.txt", folder,
                                 hash_bytes(text->data, text->size, 0), text->size);
    char *full_folder = archive_path(intake->archive, folder);
    char *path = archive_path(intake->archive, stored);
    struct archived_file file = {
        .path = stored, .size = text->size, .arrived_ns = intake->arrivals.now_ns};

    if (!database_number(intake->archive->index, 0,
                         "SELECT 1 FROM files WHERE path = ? AND NOT retired", "t", stored) &&
        (intake->result = file_publish(full_folder, stored + sizeof folder, text->data, text->size,
                                       true, intake->err)) == 0) {
        note_records(intake, path, &file);
        if (!span_length(file.span))
            on_damage(intake, "it holds no record");
        else if (intake->result == 0)
            intake->result =
                forward_add_records(&intake->forward, text->data, text->size, intake->err);
        if (span_length(file.span) && intake->result == 0) {
            archive_list_file(intake->archive, &file);
            intake->changed = true;
        } else {
            unlink(path);
        }
    }
    free(path);
    free(full_folder);
    free(stored);
}

static void take_records(struct intake *intake)
{
    size_t size = 0;
    char *sound =
        intake->verified ? NULL : salvage_records(&intake->mapped, &size, &intake->damage);

    if (!sound)
        store_records(intake, &intake->mapped);
    else if (size)
        store_records(intake, &(struct mapped_file){sound, size});
    free(sound);
}

/* The inbox */

static bool has_suffix(const char *path, const char *suffix)
{
    return strlen(path) >= strlen(suffix) && !strcmp(path + strlen(path) - strlen(suffix), suffix);
}

static bool open_file(struct intake *intake, const char *path, bool verified)
{
    struct error cause;

    intake->verified = verified;
    intake->damage.message[0] = '\0';
    if (file_map(path, &intake->mapped, &cause) == 0)
        return true;
    log_warning("%s", cause.message);
    return false;
}

static bool is_being_written(const char *path)
{
    const int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    const bool written = fd >= 0 && file_has_writer(fd);

    if (fd >= 0)
        close(fd);
    return written;
}

static void take_file(void *context, const struct inbox_file *file)
{
    struct intake *intake = context;
    const int64_t rested_ns =
        file->verified ? INT64_MAX : llabs(intake->arrivals.now_ns - file->changed_ns);

    intake->more |=
        intake->taken_bytes >= ROUND_BYTES_MAX || intake->taken_count >= ROUND_FILES_MAX;
    if (intake->more || intake->result < 0 || rested_ns < REST_NS ||
        (!file->verified && is_being_written(file->path)) ||
        !open_file(intake, file->path, file->verified))
        return;

    bool known = true;
    if (batch_file_recognise(intake->mapped.data, intake->mapped.size) ||
        has_suffix(file->path, BATCH_SUFFIX))
        take_batches(intake);
    else if ((known = text_records_recognise(intake->mapped.data, intake->mapped.size)))
        take_records(intake);

    const bool damaged = *intake->damage.message;
    if (damaged && rested_ns >= REST_IF_DAMAGED_NS)
        log_warning("%s: %s; what is sound in it is stored, and the file goes to " ARCHIVE_REJECTED
                    "/",
                    file->path, intake->damage.message);
    if (known && (!damaged || rested_ns >= REST_IF_DAMAGED_NS)) {
        intake->taken = memory_reserve(intake->taken, &intake->taken_capacity,
                                       intake->taken_count + 1, sizeof *intake->taken);
        intake->taken[intake->taken_count++] =
            (struct taken_file){memory_strdup(file->path), intake->mapped.size, damaged};
        intake->taken_bytes += intake->mapped.size;
    }
    file_unmap(&intake->mapped);
}

static void dispose(struct intake *intake, const struct taken_file *file)
{
    char *rejected = archive_path(intake->archive, ARCHIVE_REJECTED);
    char *kept =
        memory_printf("%s/%08x-%.200s", rejected, arc4random(), strrchr(file->path, '/') + 1);
    struct stat status;
    struct error cause;

    /* One that has grown since is taken again. */
    if (stat(file->path, &status) == 0 && (uint64_t)status.st_size == file->size) {
        intake->counts.files_rejected += file->damaged;
        if (file->damaged ? folder_make(rejected, &cause) < 0 || rename(file->path, kept) < 0
                          : unlink(file->path) < 0) {
            log_warning("%s is stored but cannot be removed: %m", file->path);
            intake->more = false;
        }
    }
    free(kept);
    free(rejected);
}

int intake_run(struct archive *archive, const struct argument_list *forwards,
               struct collector_status *status, struct error *err)
{
    struct intake intake;

    intake_begin(&intake, archive, err);
    intake.forward.folders = forwards;
    inbox_visit(archive->folder, take_file, &intake);
    if (forward_finish(&intake.forward, err) < 0)
        intake.result = -1;

    const int result = intake_commit(&intake);
    for (size_t i = 0; i < intake.taken_count; i++) {
        if (result == 0)
            dispose(&intake, &intake.taken[i]);
        free(intake.taken[i].path);
    }
    free(intake.taken);
    if (result < 0)
        return -1;
    status->batches_stored += intake.counts.batches_stored;
    status->batches_repeated += intake.counts.batches_repeated;
    status->bytes_stored += intake.counts.bytes_stored;
    status->files_rejected += intake.counts.files_rejected;
    return intake.more;
}

/* The archive itself */

static void adopt(struct intake *intake, const FTSENT *entry)
{
    const char *relative = entry->fts_path + strlen(intake->archive->folder) + 1;
    struct archived_file file = {.path = relative,
                                 .size = (uint64_t)entry->fts_statp->st_size,
                                 .arrived_ns = entry->fts_statp->st_mtime * NS_PER_SECOND};

    if (database_number(intake->archive->index, 0, "SELECT 1 FROM files WHERE path = ?", "t",
                        relative) ||
        !open_file(intake, entry->fts_path, true))
        return;
    intake->in_place = &file;
    intake->changed = true;
    if (has_suffix(relative, BATCH_SUFFIX))
        take_batches(intake);
    else if (text_records_recognise(intake->mapped.data, intake->mapped.size))
        note_records(intake, entry->fts_path, &file);
    intake->in_place = NULL;
    if (*intake->damage.message)
        log_warning("%s: %s", entry->fts_path, intake->damage.message);
    if (span_length(file.span))
        archive_list_file(intake->archive, &file);
    file_unmap(&intake->mapped);
}

/* What was joined from them stays in the rollups, as if they had expired. */
static void forget_missing(struct archive *archive)
{
    sqlite3_stmt *row = database_query(
        archive->index, "SELECT path, busy_start_ns, busy_end_ns FROM files WHERE NOT retired", "");
    struct span_set expired = {0};

    archive_read_times(archive, TIME_EXPIRED, &expired);
    while (database_next(archive->index, row)) {
        char *path = archive_path(archive, column_text(row, 0));

        if (access(path, F_OK) < 0) {
            log_warning("%s is gone; its time is kept only in the rollups", path);
            span_set_add(&expired, span_round_out(column_span(row, 1), NS_PER_MINUTE));
            database_run(archive->index, "UPDATE files SET retired = 1 WHERE path = ?", "t",
                         column_text(row, 0));
        }
        free(path);
    }
    archive_write_times(archive, TIME_EXPIRED, &expired);
    span_set_release(&expired);
}

int intake_reconcile(struct archive *archive, struct error *err)
{
    char *roots[] = {archive_path(archive, ARCHIVE_BATCHES),
                     archive_path(archive, ARCHIVE_ACCEPTED), NULL};
    FTS *walk = fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
    struct intake intake;

    intake_begin(&intake, archive, err);
    for (FTSENT *entry; walk && (entry = fts_read(walk));) {
        if (entry->fts_info == FTS_F && entry->fts_name[0] == '.' &&
            has_suffix(entry->fts_name, ".tmp"))
            unlink(entry->fts_path); /* a crash left it unfinished */
        else if (entry->fts_info == FTS_F && !strncmp(entry->fts_path, roots[0], strlen(roots[0])))
            adopt(&intake, entry);
    }
    if (walk)
        fts_close(walk);
    free(roots[0]);
    free(roots[1]);
    forget_missing(archive);
    return intake_commit(&intake);
}
