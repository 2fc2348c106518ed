#include "proto/spool_cap.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/files.h"
#include "common/log.h"
#include "common/map.h"
#include "common/memory.h"
#include "common/timestamp.h"
#include "common/units.h"
#include "proto/reader.h"
#include "proto/writer.h"

#define NOTICE_WORD "-discarded-"

/* Discarding goes this far below the limit, so that the folder is seldom listed. */
enum { SLACK_SHARE = 16 };

struct spool_cap {
    const char *folder, *label;
    uint64_t limit_bytes;
    uint64_t most_bytes; /* that our files can take: a shipper removes some without telling us */
    bool listed;

    struct names *names;
    struct batch_reader *reader;
    struct batch_header source; /* of the file about to be written */

    /* What was discarded. It stays here for as long as the disk refuses it. */
    struct batch_header notice;
    struct addr *addresses;
};

struct own_file {
    char *path;
    uint64_t bytes, run;
};

struct file_list {
    struct own_file *files;
    size_t count, capacity;
};

struct known_run {
    uint64_t run;
    bool is_ours;
};

struct spool_cap *spool_cap_new(const char *folder, const char *label, uint64_t limit_bytes)
{
    struct spool_cap *cap = memory_alloc(1, sizeof *cap);

    *cap = (struct spool_cap){.folder = folder, .label = label, .limit_bytes = limit_bytes};
    cap->names = names_new();
    cap->reader = batch_reader_new(cap->names);
    return cap;
}

void spool_cap_free(struct spool_cap *cap)
{
    if (!cap)
        return;
    batch_reader_free(cap->reader);
    names_free(cap->names);
    free(cap->addresses);
    free(cap);
}

static uint64_t in_whole_blocks(uint64_t bytes)
{
    return MAX_OF((bytes + SPOOL_BLOCK_BYTES - 1) / SPOOL_BLOCK_BYTES, 1) * SPOOL_BLOCK_BYTES;
}

/* Headers */

typedef void header_visitor(void *context, const struct batch_header *header,
                            const struct batch_counts *counts, struct batch_place place);

static bool visit_file(struct spool_cap *cap, const char *path, header_visitor *visit,
                       void *context)
{
    struct file_content file;
    struct error shipped;

    if (file_read(path, &file, &shipped) < 0)
        return false;
    batch_reader_scan(cap->reader, file.data, file.size,
                      &(struct batch_visitor){visit, NULL, context});
    file_content_release(&file);
    return true;
}

static void copy_header(void *copy, const struct batch_header *header,
                        const struct batch_counts *counts, struct batch_place place)
{
    (void)counts, (void)place;
    *(struct batch_header *)copy = *header;
}

static bool is_our_source(const struct spool_cap *cap, const struct batch_header *header)
{
    return header->kind == cap->source.kind && header->source == cap->source.source &&
           header->link == cap->source.link && header->point == cap->source.point;
}

/* An agent's notice keeps its earliest addresses, or their bytes would seem to have no agent. */
static void widen_notice(void *context, const struct batch_header *header,
                         const struct batch_counts *counts, struct batch_place place)
{
    struct spool_cap *cap = context;
    struct batch_header *notice = &cap->notice;

    (void)counts, (void)place;
    if (!notice->discarded || header->start_ns < notice->start_ns) {
        notice->start_ns = header->start_ns;
        cap->addresses =
            memory_resize(cap->addresses, header->address_count + 1, sizeof *cap->addresses);
        for (size_t i = 0; i < header->address_count; i++)
            cap->addresses[i] = header->addresses[i];
        notice->address_count = header->address_count;
    }
    notice->end_ns = MAX_OF(notice->end_ns, header->end_ns);
    notice->discarded = true;
}

/* Listing */

/* Of "LABEL-TIME-RUN-SEQUENCE.pb.zst" or "LABEL-discarded-RUN.pb.zst"; false for any other name. */
static bool parse_name(const struct spool_cap *cap, const char *name, uint64_t *run, bool *notice)
{
    const size_t length = strlen(cap->label);

    if (strncmp(name, cap->label, length) != 0)
        return false;

    const char *rest = name + length;
    *notice = fnmatch(NOTICE_WORD "*" BATCH_SUFFIX, rest, 0) == 0;
    if (!*notice && fnmatch("-????????T??????Z-*" BATCH_SUFFIX, rest, 0) != 0)
        return false;
    *run = strtoull(strchr(rest + 1, '-') + 1, NULL, 16);
    return true;
}

/* Sources may share a label, so only a header tells. One is enough for a whole run. */
static bool is_our_run(struct spool_cap *cap, struct map *runs, const struct own_file *file)
{
    struct known_run *known = map_find(runs, &file->run);
    struct batch_header header = {0};

    if (!known) {
        visit_file(cap, file->path, copy_header, &header);
        if (!header.kind)
            return false;
        known = map_obtain(runs, &file->run);
        known->is_ours = is_our_source(cap, &header);
    }
    return known->is_ours;
}

static int compare_paths(const void *left, const void *right)
{
    return strcmp(((const struct own_file *)left)->path, ((const struct own_file *)right)->path);
}

/* Oldest first. Sets cap->most_bytes. */
static void list_files(struct spool_cap *cap, struct file_list *batches, struct file_list *notices)
{
    DIR *folder = opendir(cap->folder);
    struct map runs = MAP_OF(struct known_run, run);
    struct stat status;

    if (!folder) {
        log_warning("cannot list %s, so --spool-limit is not kept: %m", cap->folder);
        return;
    }
    cap->most_bytes = 0;
    cap->listed = true;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        struct own_file file;
        bool is_notice;

        if (!parse_name(cap, entry->d_name, &file.run, &is_notice))
            continue;
        file.path = memory_printf("%s/%s", cap->folder, entry->d_name);
        if (lstat(file.path, &status) < 0 || !S_ISREG(status.st_mode) ||
            !is_our_run(cap, &runs, &file)) {
            free(file.path);
            continue;
        }
        file.bytes = is_notice ? 0 : in_whole_blocks((uint64_t)status.st_size);
        cap->most_bytes += file.bytes;

        struct file_list *list = is_notice ? notices : batches;
        list->files = memory_reserve(list->files, &list->capacity, list->count + 1, sizeof file);
        list->files[list->count++] = file;
    }
    closedir(folder);
    map_release(&runs);
    if (batches->count)
        qsort(batches->files, batches->count, sizeof *batches->files, compare_paths);
}

static void release_list(struct file_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->files[i].path);
    free(list->files);
}

/* Discarding */

static int publish_notice(void *context, const struct batch_header *header, const void *frames,
                          size_t size, struct error *err)
{
    const struct spool_cap *cap = context;
    char *name =
        memory_printf("%s" NOTICE_WORD "%016" PRIx64 BATCH_SUFFIX, cap->label, header->run);
    const int status = file_publish(cap->folder, name, frames, size, true, err);

    free(name);
    return status;
}

/* A run of its own, so that it is never taken for a copy of a batch that was shipped after all. */
static int write_notice(struct spool_cap *cap, struct error *err)
{
    struct batch_writer *writer = batch_writer_new((struct batch_sink){publish_notice, cap});
    struct batch_header header = cap->notice;

    header.kind = cap->source.kind;
    header.source = cap->source.source;
    header.link = cap->source.link;
    header.point = cap->source.point;
    header.site = cap->source.site;
    header.measured_by = cap->source.measured_by;
    header.interval_ns = cap->source.interval_ns;
    header.addresses = cap->addresses;

    const int status =
        batch_writer_write(writer, cap->names, &header, &(struct batch_rows){0}, err);
    batch_writer_free(writer);
    if (status == 0)
        cap->notice = (struct batch_header){0};
    return status;
}

/* Reading a file at each end of a run is enough; but a shipper may just have taken that one. */
static void note_files(struct spool_cap *cap, const struct own_file *files, size_t count)
{
    for (size_t first = 0, end; first < count; first = end) {
        for (end = first + 1; end < count && files[end].run == files[first].run;)
            end++;

        size_t low = first, high = end - 1;
        while (low < high && !visit_file(cap, files[low].path, widen_notice, cap))
            low++;
        while (!visit_file(cap, files[high].path, widen_notice, cap) && high > low)
            high--;
    }
}

static uint64_t remove_files(const struct own_file *files, size_t count)
{
    uint64_t bytes = 0;

    for (size_t i = 0; i < count; i++)
        if (unlink(files[i].path) == 0 || errno == ENOENT)
            bytes += files[i].bytes;
        else
            log_warning("cannot remove %s: %m", files[i].path);
    return bytes;
}

static void discard(struct spool_cap *cap, const struct file_list *batches,
                    const struct file_list *notices, uint64_t keep_bytes)
{
    char size[UNIT_TEXT_SIZE], end[TIME_TEXT_SIZE];
    struct error err;
    size_t count = 0;

    for (uint64_t left = cap->most_bytes; count < batches->count && left > keep_bytes; count++)
        left -= batches->files[count].bytes;
    note_files(cap, batches->files, count);
    if (!cap->notice.discarded)
        return;
    time_format(cap->notice.end_ns, end);
    note_files(cap, notices->files, notices->count);

    /* The notice goes first, in case we are killed; on a full disk it can only follow. */
    if (write_notice(cap, &err) == 0)
        remove_files(notices->files, notices->count);

    const uint64_t freed = remove_files(batches->files, count);
    cap->most_bytes -= freed;
    if (freed)
        log_warning("%s is at its --spool-limit: discarded the oldest %s, up to %s; does "
                    "probe-ship run?",
                    cap->folder, bytes_format((double)freed, size), end);
}

void spool_cap_make_room(struct spool_cap *cap, const void *frames, size_t size)
{
    const uint64_t needed = in_whole_blocks(size), limit = cap->limit_bytes;
    const uint64_t low_water = limit - limit / SLACK_SHARE;
    struct file_list batches = {0}, notices = {0};
    struct error err;

    if (!cap->listed || cap->most_bytes + needed > limit) {
        batch_reader_scan(cap->reader, frames, size,
                          &(struct batch_visitor){copy_header, NULL, &cap->source});
        list_files(cap, &batches, &notices);
        if (cap->most_bytes + needed > limit)
            discard(cap, &batches, &notices, low_water - MIN_OF(needed, low_water));
        release_list(&batches);
        release_list(&notices);
    }
    if (cap->notice.discarded && write_notice(cap, &err) < 0)
        log_warning("cannot note what was discarded: %s", err.message);
    cap->most_bytes += needed;
}
