/*
 * An upload moves from the inbox to a batch file, and then into the index and the rollups. Copied
 * in that order, it may be there twice, which does no harm, but cannot be missed.
 */
#include "decoder/archive/backup.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/files.h"
#include "decoder/archive/database_file.h"
#include "decoder/archive/expiry_record.h"
#include "decoder/archive/generation.h"
#include "decoder/archive/inbox.h"

#define UNFINISHED_FILE ".unfinished"

enum { SNAPSHOT_TRIES = 100, COPY_STEP_BYTES = 1 << 30, FILE_GONE = -2 };

struct copying {
    struct backup *backup;
    int result;
    bool missed; /* a waiting file was renamed or filed before it could be opened */
    struct error *err;
};

/* Files */

static int make_parent(const char *path, struct error *err)
{
    char *parent = memory_strdup(path);

    *strrchr(parent, '/') = '\0';

    const int result = folder_make(parent, err);
    free(parent);
    return result;
}

static bool link_previous(const struct backup *backup, const char *relative,
                          const struct stat *wanted, const char *to)
{
    char *path = memory_printf("%s/%s", backup->previous, relative);
    struct stat status;
    const bool linked = stat(path, &status) == 0 && status.st_size == wanted->st_size &&
                        status.st_mtime == wanted->st_mtime && link(path, to) == 0;

    free(path);
    return linked;
}

/* With its time, from which a new index would count its age. Leaves errno. */
static int write_copy(int in, const struct stat *status, const char *to)
{
    const int out = open(to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, FILE_MODE);
    ssize_t sent;

    if (out < 0)
        return -1;
    while ((sent = sendfile(out, in, NULL, COPY_STEP_BYTES)) > 0)
        continue;
    if (sent == 0)
        futimens(out, (struct timespec[]){status->st_atim, status->st_mtim});
    return close(out) < 0 || sent < 0 ? -1 : 0;
}

/* Gives FILE_GONE, with an error, if there is no such file. */
static int copy_file(struct backup *backup, const char *relative, bool may_link, struct error *err)
{
    char *from = memory_printf("%s/%s", backup->from, relative);
    char *to = memory_printf("%s/%s", backup->to, relative);
    const int in = open(from, O_RDONLY | O_CLOEXEC);
    struct stat status;
    int result = 0;

    if (in < 0 || fstat(in, &status) < 0) {
        result = errno == ENOENT ? FILE_GONE : -1;
        error_format(err, "cannot read %s: %m", from);
    } else if (make_parent(to, err) < 0) {
        result = -1;
    } else if (may_link && backup->previous && link_previous(backup, relative, &status, to)) {
        backup->linked_bytes += (uint64_t)status.st_size;
        backup->files++;
    } else if (write_copy(in, &status, to) == 0) {
        backup->copied_bytes += (uint64_t)status.st_size;
        backup->files++;
    } else if (errno != EEXIST) {
        result = error_set(err, "cannot copy %s to %s: %m", from, to);
    }
    if (in >= 0)
        close(in);
    free(from);
    free(to);
    return result;
}

static void copy_waiting_file(void *context, const struct inbox_file *file)
{
    struct copying *copying = context;

    if (copying->result < 0)
        return;

    const char *relative = file->path + strlen(copying->backup->from);
    const int result =
        copy_file(copying->backup, relative + strspn(relative, "/"), false, copying->err);
    copying->missed |= result == FILE_GONE;
    copying->result = result == FILE_GONE ? 0 : result;
}

/* A file that the collector claimed meanwhile is found under its new name the second time. */
static int copy_inbox(struct backup *backup, struct error *err)
{
    struct copying copying = {.backup = backup, .err = err};

    inbox_visit(backup->from, copy_waiting_file, &copying);
    if (copying.missed)
        inbox_visit(backup->from, copy_waiting_file, &copying);
    return copying.result;
}

/* Those that the copy's own index lists. */
static int copy_batches(struct backup *backup, struct error *err)
{
    struct archive copy;

    if (archive_open(&copy, backup->to, NULL, false, err) < 0)
        return -1;

    sqlite3_stmt *row = database_query(copy.index, "SELECT path FROM files WHERE NOT retired", "");
    int result = 0;
    while (database_next(copy.index, row))
        if (result == 0)
            result = copy_file(backup, column_text(row, 0), true, err);
    if (result == 0)
        result = expiry_record_write(&copy, err);
    archive_close(&copy);
    return result < 0 ? -1 : 0;
}

/* Databases */

/* Starts a transaction on each, at a moment when neither knows of a later generation of the other.
 */
static int take_snapshots(const char *folder, struct database *index, struct database *rollups,
                          struct error *err)
{
    for (int i = 0; i < SNAPSHOT_TRIES; i++) {
        database_begin(index);
        database_begin(rollups);

        const struct generation of_index = generation_read(index),
                                of_rollups = generation_read(rollups);
        if (database_check(index, err) < 0 || database_check(rollups, err) < 0)
            return -1;
        if (of_index.own >= of_rollups.other && of_rollups.own >= of_index.other)
            return 0;
        database_rollback(index);
        database_rollback(rollups);
    }
    return error_set(err,
                     "the index and the rollups in %s are of different ages: run `probe-decode "
                     "serve` on it once",
                     folder);
}

static int copy_database(struct backup *backup, struct database *db, const char *name,
                         struct error *err)
{
    char *to = memory_printf("%s/%s", backup->to, name);
    const int result = database_copy_pages(db, to, err);
    struct stat status;

    database_rollback(db);
    if (result == 0 && stat(to, &status) == 0) {
        backup->copied_bytes += (uint64_t)status.st_size;
        backup->files++;
    }
    free(to);
    return result;
}

static int copy_databases(struct backup *backup, struct database *index, struct error *err)
{
    char *path = memory_printf("%s/" ARCHIVE_ROLLUPS, backup->from);
    const bool has_rollups = access(path, F_OK) == 0;
    struct database *rollups = has_rollups ? database_open(path, NULL, false, err) : NULL;
    const bool copied =
        (!has_rollups || (rollups && take_snapshots(backup->from, index, rollups, err) == 0)) &&
        copy_database(backup, index, ARCHIVE_INDEX, err) == 0 &&
        (!has_rollups || copy_database(backup, rollups, ARCHIVE_ROLLUPS, err) == 0);

    database_close(rollups);
    free(path);
    return copied ? 0 : -1;
}

/* The target */

static bool is_empty(DIR *folder)
{
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0 &&
            strcmp(entry->d_name, "lost+found") != 0)
            return false;
    return true;
}

/* Locked as a collector locks it. `owner` becomes the folder's, if that was there before. */
static DIR *take_target(const struct backup *backup, struct stat *owner, struct error *err)
{
    /* The collector would take a copy within its folder for new input, and eat it. */
    if (path_lies_within(backup->to, backup->from)) {
        error_format(err, "%s lies within %s: choose a folder elsewhere", backup->to, backup->from);
        return NULL;
    }
    if (stat(backup->to, owner) < 0 || owner->st_uid == 0)
        stat(backup->from, owner);
    if (folder_make(backup->to, err) < 0)
        return NULL;

    DIR *folder = opendir(backup->to);
    if (!folder) {
        error_format(err, "cannot open %s: %m", backup->to);
    } else if (flock(dirfd(folder), LOCK_EX | LOCK_NB) < 0 || !is_empty(folder)) {
        error_format(err,
                     "%s is not empty, and nothing is overwritten: choose a new folder, or "
                     "stop any collector that uses this one and move it aside",
                     backup->to);
        closedir(folder);
        return NULL;
    }
    return folder;
}

/* What root restores must be the collector's to write. The folder itself comes last. */
static int hand_over(const char *folder, const struct stat *owner, struct error *err)
{
    char *roots[] = {(char *)folder, NULL};
    FTS *walk = fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
    int result = 0;

    for (FTSENT *entry; walk && result == 0 && (entry = fts_read(walk));)
        if (entry->fts_info != FTS_D && lchown(entry->fts_path, owner->st_uid, owner->st_gid) < 0)
            result =
                error_set(err, "cannot give %s to user %u: %m", entry->fts_path, owner->st_uid);
    if (walk)
        fts_close(walk);
    return result;
}

static int finish(const struct backup *backup, int folder, const struct stat *owner,
                  struct error *err)
{
    if (geteuid() == 0 && owner->st_uid != 0 && hand_over(backup->to, owner, err) < 0)
        return -1;
    if (syncfs(folder) < 0 || unlinkat(folder, UNFINISHED_FILE, 0) < 0 || fsync(folder) < 0)
        return error_set(err, "cannot sync %s: %m", backup->to);
    return 0;
}

static int copy_contents(struct backup *backup, struct archive *source, struct error *err)
{
    char *batches = memory_printf("%s/" ARCHIVE_BATCHES, backup->to);
    const bool copied =
        file_publish(backup->to, UNFINISHED_FILE, "", 0, true, err) == 0 &&
        folder_make(batches, err) == 0 && copy_file(backup, ARCHIVE_CONFIG, false, err) == 0 &&
        copy_inbox(backup, err) == 0 && copy_databases(backup, source->index, err) == 0 &&
        copy_batches(backup, err) == 0;

    free(batches);
    return copied ? 0 : error_wrap(err, "the copy in %s is unfinished", backup->to);
}

int backup_copy(struct backup *backup, struct error *err)
{
    struct archive source;
    struct stat owner = {0};

    if (backup_check_finished(backup->from, err) < 0)
        return -1;
    if (backup->previous && access(backup->previous, R_OK | X_OK) < 0)
        return error_set(err, "cannot open the previous backup %s: %m", backup->previous);
    if (archive_open(&source, backup->from, NULL, false, err) < 0)
        return error_wrap(err, "%s is no sound data folder or backup", backup->from);

    DIR *target = take_target(backup, &owner, err);
    const bool copied = target && copy_contents(backup, &source, err) == 0;
    archive_close(&source);

    const int result = copied ? finish(backup, dirfd(target), &owner, err) : -1;
    if (target)
        closedir(target);
    return result;
}

int backup_check_finished(const char *folder, struct error *err)
{
    char *mark = memory_printf("%s/" UNFINISHED_FILE, folder);
    const bool unfinished = access(mark, F_OK) == 0;

    free(mark);
    if (unfinished)
        return error_set(err, "%s is a backup or a restore that did not finish: make it again",
                         folder);
    return 0;
}
