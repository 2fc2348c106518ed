#include "proto/spool.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "common/memory.h"
#include "common/timestamp.h"

/* Batches say who talks to whom, so only the owner and the group may read them. */
enum { FILE_MODE = 0640, FOLDER_MODE = 0750 };
enum { LABEL_SIZE = 65, NAME_SIZE = LABEL_SIZE + 96, REPLAY_FILE_BYTES = 4 << 20 };

#define STALE_AFTER_NS NS_PER_HOUR

struct spool {
    char *folder;
    char label[LABEL_SIZE];
    enum spool_mode mode;
    int64_t next_sweep_ns;

    /* The file that is gathering, which is named after its first batch. */
    char name[NAME_SIZE];
    char *gathered;
    size_t size, capacity;
};

static int make_folders(const char *folder, struct error *err)
{
    char *path = memory_printf("%s/", folder);
    int status = 0;

    for (char *slash = path; status == 0 && (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (mkdir(path, FOLDER_MODE) < 0 && errno != EEXIST)
            status = error_set(err, "cannot create the folder %s: %m", path);
    }
    free(path);
    return status;
}

static int write_all(int fd, const char *data, size_t size)
{
    while (size > 0) {
        const ssize_t written = write(fd, data, size);

        if (written < 0 && errno == EINTR)
            continue;
        if (written < 0)
            return -1;
        data += written;
        size -= (size_t)written;
    }
    return 0;
}

/* Leaves errno, and no file, if it fails. */
static int create_file(int folder, const char *name, const void *data, size_t size, bool synced)
{
    const int fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, FILE_MODE);

    if (fd < 0)
        return -1;

    int cause = write_all(fd, data, size) < 0 || (synced && fdatasync(fd) < 0) ? errno : 0;
    if (close(fd) < 0 && cause == 0)
        cause = errno;
    if (cause != 0)
        unlinkat(folder, name, 0);
    errno = cause;
    return cause == 0 ? 0 : -1;
}

/* Opened for each file, so that a folder which was moved or removed is not written in vain. */
static int open_folder(const struct spool *spool, struct error *err)
{
    const int flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC;
    int folder = open(spool->folder, flags);

    if (folder < 0 && errno == ENOENT) {
        if (make_folders(spool->folder, err) < 0)
            return -1;
        folder = open(spool->folder, flags);
    }
    return folder < 0 ? error_set(err, "cannot open the folder %s: %m", spool->folder) : folder;
}

/*
 * Removes what crashed writers left. A writer shares the folder's lock while it has a temporary
 * file, so even one that hangs keeps it. The age protects writers that the lock does not reach, as
 * on other machines over NFS.
 */
static void sweep(struct spool *spool)
{
    DIR *folder = time_monotonic() < spool->next_sweep_ns ? NULL : opendir(spool->folder);
    const time_t stale_before = (time_now() - STALE_AFTER_NS) / NS_PER_SECOND;
    struct stat status;

    if (!folder)
        return;
    spool->next_sweep_ns = time_monotonic() + STALE_AFTER_NS;
    if (flock(dirfd(folder), LOCK_EX | LOCK_NB) == 0)
        for (const struct dirent *entry; (entry = readdir(folder));)
            if (fnmatch(".*.pb.zst.tmp", entry->d_name, 0) == 0 &&
                fstatat(dirfd(folder), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
                status.st_mtime < stale_before)
                unlinkat(dirfd(folder), entry->d_name, 0);
    closedir(folder);
}

static int publish(struct spool *spool, const void *data, size_t size, struct error *err)
{
    const bool synced = spool->mode == SPOOL_LIVE;
    const int folder = open_folder(spool, err);
    char hidden[NAME_SIZE + 8];
    int status = 0;

    if (folder < 0)
        return -1;
    sweep(spool);
    flock(folder, LOCK_SH | LOCK_NB); /* never waits: a batch matters more than the lock */
    snprintf(hidden, sizeof hidden, ".%s.tmp", spool->name);
    if (create_file(folder, hidden, data, size, synced) < 0 ||
        renameat(folder, hidden, folder, spool->name) < 0) {
        status = error_set(err, "cannot write %s/%s: %m", spool->folder, spool->name);
        unlinkat(folder, hidden, 0);
    } else if (synced) {
        /* The file is already there for readers, so a failure here must not count it as lost. */
        fsync(folder);
    }
    close(folder);
    return status;
}

static int check_writable(const struct spool *spool, struct error *err)
{
    const int folder = open_folder(spool, err);
    char name[NAME_SIZE];
    int status = 0;

    if (folder < 0)
        return -1;
    snprintf(name, sizeof name, ".%s-%08x.tmp", spool->label, arc4random());
    if (create_file(folder, name, "", 0, false) < 0)
        status = error_set(err, "cannot write in the folder %s: %m", spool->folder);
    unlinkat(folder, name, 0);
    close(folder);
    return status;
}

/* Safe in a shell and a URL, and neither hidden nor like an option. */
static void set_label(struct spool *spool, const char *label)
{
    snprintf(spool->label, sizeof spool->label, "%s", label && *label ? label : "batches");
    for (char *at = spool->label; *at; at++)
        if (!isalnum((unsigned char)*at) && (at == spool->label || *at != '-'))
            *at = '_';
}

static void spool_free(struct spool *spool)
{
    free(spool->folder);
    free(spool->gathered);
    free(spool);
}

struct spool *spool_open(const char *folder, const char *label, enum spool_mode mode,
                         struct error *err)
{
    struct spool *spool = memory_alloc(1, sizeof *spool);

    spool->folder = memory_strdup(folder);
    spool->mode = mode;
    set_label(spool, label);
    if (check_writable(spool, err) == 0)
        return spool;
    spool_free(spool);
    return NULL;
}

static void name_file(struct spool *spool, const struct batch_header *header)
{
    const time_t seconds = header->start_ns / NS_PER_SECOND;
    char time[sizeof "20260302T140000"];
    struct tm tm;

    strftime(time, sizeof time, "%Y%m%dT%H%M%S", gmtime_r(&seconds, &tm));
    snprintf(spool->name, sizeof spool->name, "%s-%sZ-%016" PRIx64 "-%010" PRIu64 ".pb.zst",
             spool->label, time, header->run, header->sequence);
}

static int spool_write(void *context, const struct batch_header *header, const void *frames,
                       size_t size, struct error *err)
{
    struct spool *spool = context;

    if (spool->size == 0) {
        name_file(spool, header);
        if (spool->mode == SPOOL_LIVE || size >= REPLAY_FILE_BYTES)
            return publish(spool, frames, size, err);
    }
    spool->gathered = memory_reserve(spool->gathered, &spool->capacity, spool->size + size, 1);
    memcpy(spool->gathered + spool->size, frames, size);
    if (spool->size + size < REPLAY_FILE_BYTES) {
        spool->size += size;
        return 0;
    }
    /* A failure costs only this interval: those accepted before wait for the next attempt. */
    if (publish(spool, spool->gathered, spool->size + size, err) < 0)
        return -1;
    spool->size = 0;
    return 0;
}

struct batch_sink spool_sink(struct spool *spool)
{
    return (struct batch_sink){spool_write, spool};
}

int spool_close(struct spool *spool, struct error *err)
{
    if (!spool)
        return 0;

    const int status = spool->size > 0 ? publish(spool, spool->gathered, spool->size, err) : 0;
    spool_free(spool);
    return status;
}
