#include "decoder/collector/intake.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/files.h"
#include "common/log.h"
#include "decoder/archive/inbox.h"
#include "decoder/collector/filing.h"

enum { ROUND_BYTES_MAX = 64 << 20, ROUND_FILES_MAX = 50000 };

/* cp and scp write in place: a file must rest this long, and longer before it is rejected. */
#define REST_NS NS_PER_SECOND
#define REST_IF_DAMAGED_NS (10 * NS_PER_SECOND)

struct file_id {
    uint64_t device, inode;
};

/* Tells a file from another of its name, and from itself after a write. It has no padding. */
struct file_version {
    struct file_id id;
    int64_t size, modified_ns;
    int64_t changed_ns; /* of its inode, so rsync's preserved times do not matter */
};

/* A file that has been looked at and stays, so that it is not read or reported every round. */
struct left_file {
    struct file_version version;
    bool for_now; /* it is damaged, or its writer has paused */
};

/* It goes once the index has committed. */
struct taken_file {
    char *path, *name;
    struct file_version version;
    bool damaged;
};

struct intake {
    struct archive *archive;
    struct upload_queue *uploads;
    const struct argument_list *forwards;
    struct map left;
};

struct round {
    struct intake *intake;
    struct filing *filing; /* NULL until there is something to file */
    struct error *err;
    uint64_t open_log, last_log; /* the first that may still grow; the last that was read */
    struct map left;
    struct taken_file *taken;
    size_t taken_count, taken_capacity;
    uint64_t bytes_read, waiting_files;
    bool more;
};

struct intake *intake_new(struct archive *archive, struct upload_queue *uploads,
                          const struct argument_list *forwards)
{
    struct intake *intake = memory_alloc(1, sizeof *intake);

    *intake = (struct intake){archive, uploads, forwards, MAP_OF(struct left_file, version.id)};
    return intake;
}

void intake_free(struct intake *intake)
{
    if (intake)
        map_release(&intake->left);
    free(intake);
}

/* Versions */

static struct file_version version_of(const struct stat *status)
{
    return (struct file_version){
        {status->st_dev, status->st_ino},
        status->st_size,
        status->st_mtim.tv_sec * NS_PER_SECOND + status->st_mtim.tv_nsec,
        status->st_ctim.tv_sec * NS_PER_SECOND + status->st_ctim.tv_nsec,
    };
}

static bool same_version(struct file_version a, struct file_version b)
{
    return !memcmp(&a, &b, sizeof a);
}

static int64_t rested_ns(struct file_version version)
{
    return llabs(time_now() - version.changed_ns);
}

static void leave(struct round *round, struct file_version version, bool for_now)
{
    *(struct left_file *)map_obtain(&round->left, &version.id) =
        (struct left_file){version, for_now};
}

/* Says so once for a file, however often it changes: it may be the collector's own log. */
static void leave_alone(struct round *round, const char *path, struct file_version version,
                        const char *why)
{
    if (!map_find(&round->intake->left, &version.id))
        log_warning("%s is left alone: %s", path, why);
    leave(round, version, false);
}

/* Reading */

static struct filing *filing_of(struct round *round)
{
    if (!round->filing)
        round->filing = filing_begin(round->intake->archive, round->intake->forwards, round->err);
    return round->filing;
}

/* `damage` is NULL for a sound file. */
static void note_taken(struct round *round, const struct inbox_file *file, const char *path,
                       struct file_version version, const char *damage)
{
    if (damage)
        log_warning(
            "%.*s/%s: %s; what is sound in it is stored, and the file goes to " ARCHIVE_REJECTED
            "/",
            (int)(strrchr(path, '/') - path), path, file->name, damage);
    round->taken = memory_reserve(round->taken, &round->taken_capacity, round->taken_count + 1,
                                  sizeof *round->taken);
    round->taken[round->taken_count++] =
        (struct taken_file){memory_strdup(path), memory_strdup(file->name), version, damage};
}

static void take_log(struct round *round, const struct inbox_file *file, int fd,
                     struct file_version version)
{
    struct filing *filing = filing_of(round);
    struct upload_cursor cursor = {.fd = fd, .file_size = (uint64_t)version.size};
    struct error damage, later;
    struct bytes batches;
    struct input input;
    int status;

    while ((status = upload_cursor_next(&cursor, &damage)) > 0 &&
           (status = upload_cursor_read(&cursor, &batches, &damage)) == 0)
        filing_add_upload(filing, batches);

    /* Read as a batch file, it gives the sound frames that follow the damage. */
    if (status < 0 &&
        input_open(&input, file->name, fd, cursor.file_size, filing_reader(filing), &later) == 0) {
        input.kind = INPUT_BATCHES;
        filing_add(filing, &input, &later);
        input_release(&input);
    }
    upload_cursor_release(&cursor);
    round->bytes_read += cursor.file_size;
    round->last_log = file->log_number;
    note_taken(round, file, file->path, version, status < 0 ? damage.message : NULL);
}

/*
 * Frees the file's name, so that a file which replaces it cannot be removed in its stead. Gives its
 * path from now on, or NULL if this must wait. A file that cannot be renamed cannot be removed
 * either.
 */
static const char *claim(const struct inbox_file *file, const char *claimed,
                         struct file_version *version)
{
    const struct file_version before = *version;
    struct stat status;

    if (file->claimed)
        return file->path;
    if (lstat(claimed, &status) == 0)
        return NULL;
    if (rename(file->path, claimed) < 0)
        return errno == ENOENT ? NULL : file->path;
    if (lstat(claimed, &status) < 0)
        return NULL;

    /* Another file may have got the name since this one was opened. */
    *version = version_of(&status);
    return version->id.inode == before.id.inode && version->size == before.size &&
                   version->modified_ns == before.modified_ns
               ? claimed
               : NULL;
}

static void take_input(struct round *round, const struct inbox_file *file, struct input *input,
                       struct file_version version)
{
    const bool had_rested = rested_ns(version) >= REST_IF_DAMAGED_NS;
    char *claimed = inbox_claimed_path(file);
    const char *path = claim(file, claimed, &version);
    struct error damage;

    if (path) {
        const bool damaged = filing_add(round->filing, input, &damage) < 0;

        round->bytes_read += input->size;
        if (damaged && !had_rested)
            leave(round, version, true);
        else
            note_taken(round, file, path, version, damaged ? damage.message : NULL);
    }
    free(claimed);
}

static void take_dropped(struct round *round, const struct inbox_file *file, int fd,
                         struct file_version version)
{
    struct input input;
    struct error cause;

    if (input_open(&input, file->name, fd, (uint64_t)version.size, filing_reader(filing_of(round)),
                   &cause) < 0) {
        leave_alone(round, file->path, version, cause.message);
        return;
    }
    if (input_has_batches(&input) || file->claimed)
        take_input(round, file, &input, version);
    else if (input.kind == INPUT_CAPTURE)
        leave_alone(round, file->path, version,
                    "it is a raw capture; meter it with probe-capture --read");
    else
        leave_alone(round, file->path, version, "it holds neither batches nor text records");
    input_release(&input);
}

/* Whether it is time to look into the file. */
static bool is_due(struct round *round, const struct inbox_file *file, struct file_version version)
{
    const struct left_file *left = map_find(&round->intake->left, &version.id);
    const bool unchanged = left && same_version(left->version, version);

    if (file->log_number >= round->open_log)
        return false;
    if (left)
        leave(round, left->version, left->for_now);
    if (unchanged && !(left->for_now && rested_ns(version) >= REST_IF_DAMAGED_NS))
        return false;
    round->more |= round->bytes_read >= ROUND_BYTES_MAX || round->taken_count >= ROUND_FILES_MAX;
    round->waiting_files += !file->log_number;
    return !round->more && (file->log_number || rested_ns(version) >= REST_NS);
}

static void on_file(void *context, const struct inbox_file *file)
{
    struct round *round = context;
    const struct file_version version = version_of(file->status);
    struct stat status;

    if (!is_due(round, file, version))
        return;

    const int fd = open(file->path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0) {
        if (errno != ENOENT)
            leave_alone(round, file->path, version, strerror(errno));
        return;
    }
    if (fstat(fd, &status) == 0 && same_version(version_of(&status), version)) {
        if (file->log_number)
            take_log(round, file, fd, version);
        else if (!file_has_writer(fd))
            take_dropped(round, file, fd, version);
    }
    close(fd);
}

/* Afterwards */

static void dispose(struct round *round, const struct taken_file *file,
                    struct collector_status *status)
{
    char *rejected = archive_path(round->intake->archive, ARCHIVE_REJECTED);
    char *kept = memory_printf("%s/%08x-%.200s", rejected, arc4random(), file->name);
    struct stat now;
    struct error cause;

    /* A writer that had it open may have gone on. Then it is taken again. */
    if (lstat(file->path, &now) == 0 && same_version(version_of(&now), file->version)) {
        status->files_rejected += file->damaged;
        if (file->damaged ? folder_make(rejected, &cause) < 0 || rename(file->path, kept) < 0
                          : unlink(file->path) < 0) {
            log_warning("%s is stored but cannot be removed: %m", file->path);
            leave(round, file->version, false);
        }
    }
    free(kept);
    free(rejected);
}

int intake_run(struct intake *intake, struct collector_status *status, struct error *err)
{
    struct round round = {
        .intake = intake,
        .err = err,
        .open_log = upload_queue_seal(intake->uploads),
        .left = MAP_OF(struct left_file, version.id),
    };
    struct filing_counts counts = {0};

    inbox_visit(intake->archive->folder, on_file, &round);

    const int result = round.filing ? filing_commit(round.filing, &counts) : 0;
    status->waiting_files = round.waiting_files;
    if (result == 0) {
        status->batches_stored += counts.batches_stored;
        status->batches_repeated += counts.batches_repeated;
        status->bytes_stored += counts.bytes_stored;
        upload_queue_note_filed(intake->uploads, round.more ? round.last_log : round.open_log - 1);
    }
    for (size_t i = 0; i < round.taken_count; i++) {
        if (result == 0)
            dispose(&round, &round.taken[i], status);
        free(round.taken[i].path);
        free(round.taken[i].name);
    }
    free(round.taken);
    map_release(&intake->left);
    intake->left = round.left;
    return result < 0 ? -1 : round.more;
}
