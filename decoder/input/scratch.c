#include "decoder/input/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/files.h"
#include "common/memory.h"

static const char *folder(void)
{
    const char *chosen = getenv("TMPDIR");

    return chosen && *chosen ? chosen : "/tmp";
}

static void open_file(struct scratch *scratch)
{
    char *path = memory_printf("%s/probe-decode-XXXXXX", folder());

    scratch->fd = mkostemp(path, O_CLOEXEC);
    scratch->opened = scratch->fd >= 0;
    if (scratch->opened)
        unlink(path);
    else
        scratch->failure = errno;
    free(path);
}

uint64_t scratch_append(struct scratch *scratch, const void *data, size_t size)
{
    const uint64_t offset = scratch->size;

    if (!scratch->opened && !scratch->failure)
        open_file(scratch);
    if (!scratch->failure && file_write_all(scratch->fd, data, size) < 0)
        scratch->failure = errno;
    scratch->size += size;
    return offset;
}

int scratch_read(struct scratch *scratch, uint64_t offset, void *data, size_t size,
                 struct error *err)
{
    if (!scratch->failure) {
        const ssize_t got = pread(scratch->fd, data, size, (off_t)offset);

        if (got != (ssize_t)size)
            scratch->failure = got < 0 ? errno : EIO;
    }
    return scratch_check(scratch, err);
}

int scratch_check(const struct scratch *scratch, struct error *err)
{
    if (!scratch->failure)
        return 0;
    return error_set(err, "cannot use a temporary file in %s: %s; set TMPDIR to a folder with room",
                     folder(), strerror(scratch->failure));
}

void scratch_release(struct scratch *scratch)
{
    if (scratch->opened)
        close(scratch->fd);
    *scratch = (struct scratch){0};
}
