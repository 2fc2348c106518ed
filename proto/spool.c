#include "proto/spool.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "common/files.h"
#include "common/memory.h"
#include "common/timestamp.h"
#include "common/units.h"
#include "proto/spool_cap.h"

enum { LABEL_SIZE = 65, NAME_SIZE = LABEL_SIZE + 96, REPLAY_FILE_BYTES = 4 << 20 };

#define SWEEP_NS NS_PER_HOUR

struct spool {
    char *folder;
    char label[LABEL_SIZE];
    enum spool_mode mode;
    int64_t next_sweep_ns;
    struct spool_cap *cap; /* NULL without a limit */

    /* The file that is gathering, which is named after its first batch. */
    char name[NAME_SIZE];
    char *gathered;
    size_t size, capacity;
};

/* Makes it if it is missing. Its group may then remove files, as a shipper must. */
static int provide_folder(const char *folder, struct error *err)
{
    struct stat status;

    if (stat(folder, &status) == 0)
        return 0;
    if (folder_make(folder, err) < 0)
        return -1;
    if (stat(folder, &status) == 0 && status.st_mode & S_IRGRP)
        chmod(folder, (status.st_mode & ALLPERMS) | S_IWGRP);
    return 0;
}

static void sweep(struct spool *spool)
{
    if (time_monotonic() < spool->next_sweep_ns)
        return;
    spool->next_sweep_ns = time_monotonic() + SWEEP_NS;
    folder_sweep(spool->folder, "*" BATCH_SUFFIX);
}

static int publish(struct spool *spool, const void *data, size_t size, struct error *err)
{
    if (provide_folder(spool->folder, err) < 0)
        return -1;
    sweep(spool);
    if (spool->cap)
        spool_cap_make_room(spool->cap, data, size);
    return file_publish(spool->folder, spool->name, data, size, spool->mode == SPOOL_LIVE, err);
}

/* Named so that a sweep finds it, should we be killed here. */
static int check_writable(const struct spool *spool, struct error *err)
{
    static const char suffix[] = BATCH_SUFFIX TEMPORARY_SUFFIX;
    char *path = memory_printf("%s/.XXXXXX%s", spool->folder, suffix);
    const int fd = mkostemps(path, sizeof suffix - 1, O_CLOEXEC);

    if (fd < 0) {
        error_format(err, "cannot write in the folder %s: %m", spool->folder);
    } else {
        unlink(path);
        close(fd);
    }
    free(path);
    return fd < 0 ? -1 : 0;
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
    spool_cap_free(spool->cap);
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
    if (provide_folder(folder, err) < 0 || check_writable(spool, err) < 0) {
        spool_free(spool);
        return NULL;
    }
    sweep(spool);
    return spool;
}

int spool_parse_limit(const char *text, void *field, struct error *err)
{
    uint64_t *bytes = field;

    if (!strcasecmp(text, "none"))
        *bytes = SPOOL_UNLIMITED;
    else if (size_parse(text, bytes, err) < 0)
        return -1;
    else if (*bytes < SPOOL_BLOCK_BYTES)
        return error_set(err, "\"%s\" holds no file: give a size such as 500M, or none", text);
    return 0;
}

void spool_limit(struct spool *spool, uint64_t bytes)
{
    spool_cap_free(spool->cap);
    spool->cap = spool->mode == SPOOL_LIVE && bytes != SPOOL_UNLIMITED
                     ? spool_cap_new(spool->folder, spool->label, bytes)
                     : NULL;
}

static void name_file(struct spool *spool, const struct batch_header *header)
{
    const time_t seconds = header->start_ns / NS_PER_SECOND;
    char time[sizeof "20260302T140000"];
    struct tm tm;

    strftime(time, sizeof time, "%Y%m%dT%H%M%S", gmtime_r(&seconds, &tm));
    snprintf(spool->name, sizeof spool->name, "%s-%sZ-%016" PRIx64 "-%010" PRIu64 BATCH_SUFFIX,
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
