#include "common/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "common/memory.h"
#include "common/text.h"

enum { WRITE_TRIES = 4 };

int folder_make(const char *folder, struct error *err)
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

bool path_lies_within(const char *inner, const char *outer)
{
    char *path = memory_strdup(inner), *real, *top = realpath(outer, NULL);

    while (!(real = realpath(*path ? path : *inner == '/' ? "/" : ".", NULL)) && *path)
        *(strrchr(path, '/') ?: path) = '\0';

    const bool within = real && top && text_starts_with(real, top) &&
                        (real[strlen(top)] == '/' || !real[strlen(top)]);
    free(path);
    free(real);
    free(top);
    return within;
}

int file_write_all(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        const ssize_t written =
            TEMP_FAILURE_RETRY(write(fd, (const char *)data + done, size - done));

        if (written < 0)
            return -1;
        done += (size_t)written;
    }
    return 0;
}

/*
 * Leaves errno if it fails. The lock tells folder_sweep() that the writer lives. An old file is
 * never written into, because others who may write in the folder could have made it a link.
 */
static int create_file(int folder, const char *name, const void *data, size_t size, bool synced)
{
    const int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
    int fd = openat(folder, name, flags, FILE_MODE);

    if (fd < 0 && errno == EEXIST && unlinkat(folder, name, 0) == 0)
        fd = openat(folder, name, flags, FILE_MODE);
    if (fd < 0)
        return -1;
    flock(fd, LOCK_EX | LOCK_NB);

    int cause = file_write_all(fd, data, size) < 0 || (synced && fdatasync(fd) < 0) ? errno : 0;
    if (close(fd) < 0 && cause == 0)
        cause = errno;
    errno = cause;
    return cause == 0 ? 0 : -1;
}

/* Opened for each file, so that a folder which was moved or removed is not written in vain. */
static int open_folder(const char *path, struct error *err)
{
    const int flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC;
    int folder = open(path, flags);

    if (folder < 0 && errno == ENOENT) {
        if (folder_make(path, err) < 0)
            return -1;
        folder = open(path, flags);
    }
    return folder < 0 ? error_set(err, "cannot open the folder %s: %m", path) : folder;
}

int file_publish(const char *folder, const char *name, const void *data, size_t size, bool synced,
                 struct error *err)
{
    const int at = open_folder(folder, err);
    int status = -1;

    if (at < 0)
        return -1;

    /* A sweep may take the file just before it is locked or just after, or over NFS. */
    char *hidden = memory_printf(".%s" TEMPORARY_SUFFIX, name);
    for (int tries = 0; tries < WRITE_TRIES && status < 0 && (!tries || errno == ENOENT); tries++)
        if (create_file(at, hidden, data, size, synced) == 0)
            status = renameat(at, hidden, at, name);
    if (status < 0) {
        error_format(err, "cannot write %s/%s: %m", folder, name);
        unlinkat(at, hidden, 0);
    } else if (synced) {
        /* The file is already there for readers, so a failure here must not count it as lost. */
        fsync(at);
    }
    free(hidden);
    close(at);
    return status;
}

void folder_sweep(const char *path, const char *pattern)
{
    DIR *folder = opendir(path);

    if (!folder)
        return;

    char *hidden = memory_printf(".%s" TEMPORARY_SUFFIX, pattern);
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (fnmatch(hidden, entry->d_name, 0) != 0)
            continue;

        const int fd =
            openat(dirfd(folder), entry->d_name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
        if (fd < 0)
            continue;
        if (flock(fd, LOCK_SH | LOCK_NB) == 0 || errno != EWOULDBLOCK)
            unlinkat(dirfd(folder), entry->d_name, 0);
        close(fd);
    }
    free(hidden);
    closedir(folder);
}

int file_read(const char *path, struct file_content *file, struct error *err)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    ssize_t got = fd < 0 || fstat(fd, &status) < 0 ? -1 : 1;
    const size_t size = got < 0 ? 0 : (size_t)status.st_size;
    char *data = memory_resize(NULL, size, 1);
    size_t done = 0;

    while (got > 0 && done < size &&
           (got = TEMP_FAILURE_RETRY(read(fd, data + done, size - done))) > 0)
        done += (size_t)got;

    const int cause = errno;
    if (fd >= 0)
        close(fd);
    *file = (struct file_content){data, done};
    if (got >= 0)
        return 0;
    file_content_release(file);
    error_format(err, "%s: cannot be read: %s", path, strerror(cause));
    errno = cause;
    return -1;
}

void file_content_release(struct file_content *file)
{
    free((void *)file->data);
    *file = (struct file_content){0};
}

int file_read_at(int fd, uint64_t offset, void *data, size_t size, struct error *err)
{
    for (size_t done = 0; done < size;) {
        const ssize_t got =
            TEMP_FAILURE_RETRY(pread(fd, (char *)data + done, size - done, (off_t)(offset + done)));

        if (got < 0)
            return error_set(err, "cannot be read: %m");
        if (got == 0)
            return error_set(err, "became shorter while it was being read");
        done += (size_t)got;
    }
    return 0;
}

/* The kernel refuses a read lease on such a file. */
bool file_has_writer(int fd)
{
    /* A writer who comes meanwhile causes a signal, so choose one that is ignored. */
    if (fcntl(fd, F_SETSIG, SIGURG) < 0)
        return false;
    if (fcntl(fd, F_SETLEASE, F_RDLCK) < 0) {
        struct statfs system;

        /* NFS refuses in the same way whenever it holds no delegation. */
        return errno == EAGAIN && !fstatfs(fd, &system) && system.f_type != NFS_SUPER_MAGIC;
    }
    fcntl(fd, F_SETLEASE, F_UNLCK);
    return false;
}
