#include "common/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/memory.h"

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

/* Leaves errno if it fails. */
static int create_file(int folder, const char *name, const void *data, size_t size, bool synced)
{
    const int fd =
        openat(folder, name, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, FILE_MODE);

    if (fd < 0)
        return -1;

    int cause = write_all(fd, data, size) < 0 || (synced && fdatasync(fd) < 0) ? errno : 0;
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
    int status = 0;

    if (at < 0)
        return -1;

    char *hidden = memory_printf(".%s.tmp", name);
    if (create_file(at, hidden, data, size, synced) < 0 || renameat(at, hidden, at, name) < 0) {
        status = error_set(err, "cannot write %s/%s: %m", folder, name);
        unlinkat(at, hidden, 0);
    } else if (synced) {
        /* The file is already there for readers, so a failure here must not count it as lost. */
        fsync(at);
    }
    free(hidden);
    close(at);
    return status;
}

int file_map(const char *path, struct mapped_file *file, struct error *err)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;

    *file = (struct mapped_file){.data = MAP_FAILED};
    if (fd >= 0 && fstat(fd, &status) == 0) {
        file->size = (size_t)status.st_size;
        file->data = file->size ? mmap(NULL, file->size, PROT_READ, MAP_PRIVATE, fd, 0) : "";
    }

    const int cause = errno;
    if (fd >= 0)
        close(fd);
    if (file->data != MAP_FAILED)
        return 0;
    *file = (struct mapped_file){0};
    error_format(err, "%s: cannot be read: %s", path, strerror(cause));
    errno = cause;
    return -1;
}

void file_unmap(struct mapped_file *file)
{
    if (file->size)
        munmap((void *)file->data, file->size);
    *file = (struct mapped_file){0};
}
