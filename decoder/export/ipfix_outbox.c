#include "decoder/export/ipfix_outbox.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/files.h"
#include "common/text.h"
#include "common/units.h"

#define FOLDER ".ipfix" /* hidden, so that the collector does not take it for input */
#define POSITION "position"
#define UNFINISHED "records.tmp"

/* Before each record in the file. */
struct entry {
    uint16_t template_id, size;
};

enum { RECORD_MAX = IPFIX_MESSAGE_MAX - IPFIX_MESSAGE_HEADER_SIZE - IPFIX_SET_HEADER_SIZE };

static const char *path_of(const struct ipfix_outbox *outbox, const char *name, char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%s/%s", outbox->folder, name);
    return path;
}

static const char *records_path(const struct ipfix_outbox *outbox, char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%s/records-%" PRId64, outbox->folder,
             outbox->minute_ns / NS_PER_SECOND);
    return path;
}

/* The position: "2026-03-02T14:00:00Z 1500" */

static int parse_position(struct ipfix_outbox *outbox, char *line, struct error *err)
{
    char *count = text_trim(line);
    const char *time = strsep(&count, " ");

    if (time_parse(time, &outbox->minute_ns, err) < 0 ||
        (count && number_parse(count, 0, UINT64_MAX, &outbox->delivered, err) < 0))
        return -1;
    return outbox->minute_ns % NS_PER_MINUTE ? error_set(err, "%s is no whole minute", time) : 0;
}

int ipfix_outbox_open(struct ipfix_outbox *outbox, const char *data_folder, int64_t first_ns,
                      struct error *err)
{
    char path[PATH_MAX], line[128] = "";

    *outbox = (struct ipfix_outbox){.folder = memory_printf("%s/" FOLDER, data_folder),
                                    .minute_ns = time_floor(first_ns, NS_PER_MINUTE)};

    FILE *file = fopen(path_of(outbox, POSITION, path), "re");
    if (!file)
        return errno == ENOENT ? ipfix_outbox_save(outbox, err)
                               : error_set(err, "cannot read %s: %m", path);

    const int result = fgets(line, sizeof line, file) ? parse_position(outbox, line, err)
                                                      : error_set(err, "it is empty");
    fclose(file);
    return result < 0 ? error_wrap(err, "%s is damaged (remove it, and give --ipfix-since)", path)
                      : 0;
}

void ipfix_outbox_release(struct ipfix_outbox *outbox)
{
    free(outbox->folder);
}

int ipfix_outbox_save(const struct ipfix_outbox *outbox, struct error *err)
{
    char time[TIME_TEXT_SIZE];
    char *line =
        memory_printf("%s %" PRIu64 "\n", time_format(outbox->minute_ns, time), outbox->delivered);
    const int result = file_publish(outbox->folder, POSITION, line, strlen(line), true, err);

    free(line);
    return result;
}

int ipfix_outbox_advance(struct ipfix_outbox *outbox, int64_t minute_ns, struct error *err)
{
    const struct ipfix_outbox next = {.folder = outbox->folder, .minute_ns = minute_ns};
    char path[PATH_MAX];

    if (ipfix_outbox_save(&next, err) < 0)
        return -1;
    unlink(records_path(outbox, path));
    *outbox = next;
    return 0;
}

/* The records */

bool ipfix_outbox_is_filled(const struct ipfix_outbox *outbox)
{
    char path[PATH_MAX];

    return access(records_path(outbox, path), F_OK) == 0;
}

struct filling {
    FILE *file;
    char path[PATH_MAX];
};

static int keep_record(void *context, const struct ipfix_record *record, struct error *err)
{
    const struct filling *filling = context;
    const struct entry entry = {record->template_id, record->size};

    if (fwrite(&entry, sizeof entry, 1, filling->file) != 1 ||
        fwrite(record->bytes, record->size, 1, filling->file) != 1)
        return error_set(err, "cannot write %s: %m", filling->path);
    return 0;
}

int ipfix_outbox_fill(const struct ipfix_outbox *outbox, struct catalog *catalog,
                      size_t message_size, struct error *err)
{
    const struct query query = {.range = {outbox->minute_ns, outbox->minute_ns + NS_PER_MINUTE}};
    struct filling filling;
    struct ipfix_totals totals;
    char path[PATH_MAX];

    const int fd = open(path_of(outbox, UNFINISHED, filling.path),
                        O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, FILE_MODE);
    if (fd < 0)
        return error_set(err, "cannot write %s: %m", filling.path);
    filling.file = memory_checked(fdopen(fd, "w"));

    int result = ipfix_make_records(
        catalog, &query, &(struct ipfix_sink){keep_record, &filling, message_size}, &totals, err);
    if (result == 0 && totals.records &&
        (fflush(filling.file) != 0 || fsync(fd) < 0 ||
         rename(filling.path, records_path(outbox, path)) < 0))
        result = error_set(err, "cannot write %s: %m", filling.path);
    fclose(filling.file);
    unlink(filling.path);
    return result;
}

int ipfix_outbox_read(const struct ipfix_outbox *outbox, const struct ipfix_sink *sink,
                      struct error *err)
{
    const uint64_t first = outbox->delivered; /* the sink may move it */
    struct file_content file;
    char path[PATH_MAX];
    int result = 0;

    if (file_read(records_path(outbox, path), &file, err) < 0)
        return -1;

    const uint8_t *at = file.data, *end = at + file.size;
    for (uint64_t index = 0; at < end && result == 0; index++) {
        const size_t left = (size_t)(end - at);
        struct entry entry = {0};

        memcpy(&entry, at, MIN_OF(sizeof entry, left));
        if (!entry.template_id || entry.size > RECORD_MAX || sizeof entry + entry.size > left) {
            result = error_set(err, "%s is damaged: remove it, and it is made again", path);
            break;
        }
        at += sizeof entry;
        if (index >= first)
            result = sink->take(sink->context,
                                &(struct ipfix_record){entry.template_id, entry.size, at}, err);
        at += entry.size;
    }
    file_content_release(&file);
    return result;
}
