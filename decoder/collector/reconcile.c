#include "decoder/collector/reconcile.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/files.h"
#include "common/log.h"
#include "common/text.h"
#include "decoder/collector/filing.h"

struct stored_text {
    char *path; /* within the folder */
    int64_t arrived_ns;
};

struct reconciliation {
    struct archive *archive;
    struct filing *filing;
    struct stored_text *texts;
    size_t text_count, text_capacity;
};

static const struct argument_list no_forwards;

/* Unless this fails, close input->fd and release the input. */
static bool open_stored(const struct reconciliation *work, const char *relative,
                        struct input *input)
{
    char *path = archive_path(work->archive, relative);
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    struct error cause;
    const int result = fd < 0 || fstat(fd, &status) < 0
                           ? error_set(&cause, "cannot be opened: %m")
                           : input_open(input, relative, fd, (uint64_t)status.st_size,
                                        filing_reader(work->filing), &cause);

    if (result < 0)
        log_warning("%s: %s", path, cause.message);
    if (result < 0 && fd >= 0)
        close(fd);
    free(path);
    return result == 0;
}

static void note_text(struct reconciliation *work, const char *relative, int64_t arrived_ns)
{
    work->texts = memory_reserve(work->texts, &work->text_capacity, work->text_count + 1,
                                 sizeof *work->texts);
    work->texts[work->text_count++] = (struct stored_text){memory_strdup(relative), arrived_ns};
}

static void on_stored_file(struct reconciliation *work, const FTSENT *entry)
{
    struct database *db = work->archive->index;
    const char *relative = entry->fts_path + strlen(work->archive->folder) + 1;
    const struct timespec modified = entry->fts_statp->st_mtim;
    struct archived_file file = {
        .path = relative,
        .size = (uint64_t)entry->fts_statp->st_size,
        .arrived_ns = database_number(db, modified.tv_sec * NS_PER_SECOND + modified.tv_nsec,
                                      "SELECT arrived_ns FROM files WHERE path = ?", "t", relative),
    };
    const int64_t retired =
        database_number(db, -1, "SELECT retired FROM files WHERE path = ?", "t", relative);
    struct input input;
    struct error damage;

    if (retired > 0 || (retired == 0 && input_is_named_as_batches(relative)) ||
        !open_stored(work, relative, &input))
        return;
    if (input.kind == INPUT_RECORDS)
        note_text(work, relative, file.arrived_ns);
    else if (input_is_named_as_batches(relative) &&
             filing_adopt(work->filing, &input, &file, &damage) < 0)
        log_warning("%s: %s", entry->fts_path, damage.message);
    close(input.fd);
    input_release(&input);
}

static bool is_unfinished(const FTSENT *entry)
{
    const char *suffix = strrchr(entry->fts_name, '.');

    return entry->fts_name[0] == '.' && !strcmp(suffix, TEMPORARY_SUFFIX);
}

static void walk_archive(struct reconciliation *work)
{
    char *roots[] = {archive_path(work->archive, ARCHIVE_BATCHES),
                     archive_path(work->archive, ARCHIVE_ACCEPTED), NULL};
    FTS *walk = fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);

    for (FTSENT *entry; walk && (entry = fts_read(walk));) {
        if (entry->fts_info == FTS_F && is_unfinished(entry))
            unlink(entry->fts_path); /* a crash left it */
        else if (entry->fts_info == FTS_F && entry->fts_name[0] != '.' &&
                 text_starts_with(entry->fts_path, roots[0]))
            on_stored_file(work, entry);
    }
    if (walk)
        fts_close(walk);
    free(roots[0]);
    free(roots[1]);
}

static int compare_arrivals(const void *left, const void *right)
{
    const struct stored_text *a = left, *b = right;

    return a->arrived_ns != b->arrived_ns ? COMPARE(a->arrived_ns, b->arrived_ns)
                                          : strcmp(a->path, b->path);
}

/* By a link: its old name must stay until the index commits. Says whether that succeeded. */
static bool reject(const struct archive *archive, const struct stored_text *text,
                   const struct error *damage)
{
    char *path = archive_path(archive, text->path),
         *folder = archive_path(archive, ARCHIVE_REJECTED);
    char *kept = memory_printf("%s%s", folder, strrchr(path, '/'));
    const bool linked =
        folder_make(folder, &(struct error){0}) == 0 && (link(path, kept) == 0 || errno == EEXIST);

    log_warning("%s: %s; what is sound in it is stored, and the file %s", path, damage->message,
                linked ? "goes to " ARCHIVE_REJECTED "/" : "stays");
    free(path);
    free(folder);
    free(kept);
    return linked;
}

/* A text is retired in the transaction that lists its batches, and removed with other such files.
 */
static void convert_text(const struct reconciliation *work, const struct stored_text *text)
{
    struct input input;
    struct error damage;

    if (!open_stored(work, text->path, &input))
        return;
    if (filing_add(work->filing, &input, &damage) == 0 || reject(work->archive, text, &damage)) {
        archive_list_file(work->archive,
                          &(struct archived_file){.path = text->path, .size = input.size});
        archive_retire_file(work->archive, text->path);
    }
    close(input.fd);
    input_release(&input);
}

/* In the order of their arrival, for the first record with an id is the one that counts. */
static void convert_texts(struct reconciliation *work)
{
    int64_t hour_ns = 0;

    log_info("turning %zu stored files of text records into batches", work->text_count);
    qsort(work->texts, work->text_count, sizeof *work->texts, compare_arrivals);
    for (size_t i = 0; i < work->text_count; i++) {
        const int64_t arrived_ns = work->texts[i].arrived_ns;

        /* Retention counts from arrival. By the hour, many small texts make one file. */
        if (arrived_ns > hour_ns) {
            hour_ns = time_ceil(arrived_ns, NS_PER_HOUR);
            filing_set_arrival(work->filing,
                               MIN_OF(hour_ns, work->texts[work->text_count - 1].arrived_ns));
        }
        convert_text(work, &work->texts[i]);
        free(work->texts[i].path);
    }
}

int reconcile_archive(struct archive *archive, struct error *err)
{
    struct reconciliation work = {archive, filing_begin(archive, &no_forwards, err), NULL, 0, 0};

    walk_archive(&work);
    if (work.text_count)
        convert_texts(&work);
    free(work.texts);
    return filing_commit(work.filing, &(struct filing_counts){0});
}
