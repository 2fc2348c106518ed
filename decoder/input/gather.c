#include "decoder/input/gather.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "decoder/input/folder.h"
#include "probe/file/byte_stream.h"
#include "probe/file/replay.h"

enum { PIPE_BYTES = 1 << 20 }; /* room for REPLAY_RECOGNISE_BYTES, even from small writes */
enum { FD_PATH_SIZE = 32 };

/* The captures of one link are metered together, as `probe-capture --read` would. */
struct link_captures {
    name_id link; /* as the operand named it */
    char **paths;
    size_t count, capacity;
};

struct gatherer {
    struct catalog *catalog;
    struct map captures;
    name_id link;     /* of the current operand */
    const char *path; /* of the current file */
    bool in_folder;
    const struct inputs *inputs;
    struct input_content content;
};

static void warn_of_damage(void *context, const char *message)
{
    const struct gatherer *gatherer = context;

    warnings_add(gatherer->catalog->warnings, WARNING_DAMAGED_INPUT, "%s: %s", gatherer->path,
                 message);
}

/* A socket that is still open has no end to show. */
static struct span stated_span(const struct text_record *record)
{
    if (record->type == RECORD_COUNTER)
        return span_of_record(record->counter.time_ns, 0);
    if (record->type == RECORD_USAGE)
        return span_of_record(record->usage.start_ns, record->usage.end_ns);
    return span_of_record(record->socket.start_ns,
                          record->socket.end_ns == TIME_MAX ? 0 : record->socket.end_ns);
}

static void on_record(void *context, const struct text_record *record)
{
    struct gatherer *gatherer = context;

    gatherer->content.records++;
    gatherer->content.record_span = span_hull(gatherer->content.record_span, stated_span(record));
}

static void note_capture(struct gatherer *gatherer, const char *path)
{
    struct link_captures *captures = map_obtain(&gatherer->captures, &gatherer->link);

    gatherer->content.kind = INPUT_CAPTURE;
    captures->paths = memory_reserve(captures->paths, &captures->capacity, captures->count + 1,
                                     sizeof *captures->paths);
    captures->paths[captures->count++] = memory_strdup(path);
}

/* A path to a nameless file, which lasts as long as the program. */
static const char *keep_open(int fd, char path[FD_PATH_SIZE])
{
    snprintf(path, FD_PATH_SIZE, "/proc/self/fd/%d", fcntl(fd, F_DUPFD_CLOEXEC, 0));
    return path;
}

/* `path` opens the same bytes again, or is "-" for a standard input that is a file, or NULL. */
static int gather_regular(struct gatherer *gatherer, int fd, const char *path, uint64_t size,
                          struct error *err)
{
    struct catalog *catalog = gatherer->catalog;
    struct input input;
    char kept[FD_PATH_SIZE];

    if (input_open(&input, gatherer->path, fd, size, catalog->reader, err) < 0)
        return -1;
    gatherer->content.kind = input.kind;
    input.link = names_text(catalog->names, gatherer->link) ?: gatherer->inputs->link;
    input.local_time = gatherer->inputs->local_time;
    if (input.kind == INPUT_CAPTURE)
        note_capture(gatherer, path ?: keep_open(fd, kept));
    else if (input_has_batches(&input))
        catalog_add_input(catalog, &input, path && strcmp(path, "-") != 0, on_record, gatherer);
    else if (!size)
        warnings_add(catalog->warnings, WARNING_IGNORED_FILE, "%s: the file is empty", input.name);
    else
        warnings_add(catalog->warnings,
                     gatherer->in_folder ? WARNING_IGNORED_FILE : WARNING_DAMAGED_INPUT,
                     "%s: offset 0: not a batch file, a pcap or pcapng capture, or text records, "
                     "plain or in " BYTE_STREAM_COMPRESSIONS
                     "; counters as CSV need the columns " TEXT_COUNTER_COLUMNS,
                     input.name);
    input_release(&input);
    return 0;
}

/* Copies the start of a pipe without taking it out. */
static size_t peek(int fd, char *start, size_t wanted)
{
    int copy[2];

    if (pipe2(copy, O_CLOEXEC) < 0)
        return 0;
    fcntl(copy[1], F_SETPIPE_SZ, PIPE_BYTES);

    ssize_t size = tee(fd, copy[1], wanted, 0);

    if (size > 0)
        size = read(copy[0], start, (size_t)size);
    close(copy[0]);
    close(copy[1]);
    return (size_t)MAX_OF(size, 0);
}

/*
 * A capture in a pipe may be endless, so it is looked at without being taken out. A compressed one
 * shows only after its first block, which is waited for until the writer ends or stalls.
 * If that block is too long for a pipe, as bzip2's and lz4's are, the whole is copied to a file.
 */
static bool pipe_holds_capture(int fd, struct batch_reader *reader)
{
    enum { LOOK_EVERY_MS = 10, STALLED_LOOKS = 500 };
    char *start = memory_alloc(REPLAY_RECOGNISE_BYTES, 1);
    enum input_kind kind = INPUT_UNKNOWN;
    bool ended = false;
    size_t size = 0;

    fcntl(fd, F_SETPIPE_SZ, PIPE_BYTES);
    for (unsigned idle_looks = 0; idle_looks < STALLED_LOOKS;) {
        const size_t before = size;

        size = peek(fd, start, REPLAY_RECOGNISE_BYTES);
        kind = input_of_bytes("", (struct bytes){(uint8_t *)start, size}, reader).kind;
        if (kind != INPUT_UNKNOWN || ended || !size || size == REPLAY_RECOGNISE_BYTES)
            break;
        ended = poll(&(struct pollfd){.fd = fd}, 1, LOOK_EVERY_MS) > 0;
        idle_looks = size == before ? idle_looks + 1 : 0;
    }
    free(start);
    return kind == INPUT_CAPTURE;
}

static int gather_stream(struct gatherer *gatherer, int fd, struct error *err)
{
    struct scratch copy = {0};
    char block[65536];
    ssize_t size;

    while ((size = read(fd, block, sizeof block)) > 0 && !copy.failure)
        scratch_append(&copy, block, (size_t)size);

    int result = size < 0 ? error_set(err, "cannot be read: %m") : scratch_check(&copy, err);
    if (result == 0)
        result = gather_regular(gatherer, copy.fd, NULL, copy.size, err);
    scratch_release(&copy);
    return result;
}

static int gather_file(struct gatherer *gatherer, const char *path, struct error *err)
{
    const bool standard_input = !strcmp(path, "-");
    const int fd = standard_input ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    int result = 0;

    gatherer->path = standard_input ? "standard input" : path;
    if (fd < 0 || fstat(fd, &status) < 0)
        result = error_set(err, "cannot be opened: %m");
    else if (S_ISREG(status.st_mode))
        result = gather_regular(gatherer, fd, path, (uint64_t)status.st_size, err);
    else if (pipe_holds_capture(fd, gatherer->catalog->reader)) {
        note_capture(gatherer, path);
        return 0; /* closing a named pipe's only reader would throw away what is in it */
    } else
        result = gather_stream(gatherer, fd, err);
    if (fd >= 0)
        close(fd);
    return result;
}

static bool is_too_old(const struct gatherer *gatherer, const char *path)
{
    const time_t since = gatherer->inputs->written_since_ns / NS_PER_SECOND;
    struct stat status;

    return since && input_is_named_as_batches(path) && stat(path, &status) == 0 &&
           status.st_mtime < since;
}

static void gather_entry(void *context, const char *path, int cause)
{
    struct gatherer *gatherer = context;
    struct error err;

    gatherer->path = path;
    if (cause)
        warn_of_damage(gatherer, strerror(cause));
    else if (!is_too_old(gatherer, path) && gather_file(gatherer, path, &err) < 0)
        warn_of_damage(gatherer, err.message);
}

static int gather_operand(struct gatherer *gatherer, const char *operand, struct error *err)
{
    const char *equals = strchr(operand, '='), *path = operand;
    struct stat status;

    /* A file may have "=" in its own name. */
    gatherer->link = NAME_NONE;
    if (equals && equals > operand && access(operand, F_OK) < 0) {
        gatherer->link =
            names_add_sized(gatherer->catalog->names, operand, (size_t)(equals - operand));
        path = equals + 1;
    }

    const bool is_folder = stat(path, &status) == 0 && S_ISDIR(status.st_mode);
    gatherer->in_folder = is_folder || gatherer->inputs->in_folder;
    if ((is_folder ? folder_walk(path, gather_entry, gatherer, err)
                   : gather_file(gatherer, path, err)) < 0)
        return error_wrap(err, "%s", path);
    return 0;
}

static int on_metered(void *context, const struct batch_header *header, const void *frames,
                      size_t size, struct error *err)
{
    struct catalog *catalog = context;

    (void)header;
    catalog_add_batch_bytes(catalog, "a metered capture", frames, size);
    return catalog_check(catalog, err);
}

/* The recorder's thread has the catalog during a replay, so the replay's warnings wait apart. */
static void on_capture_damage(void *context, const char *message)
{
    warnings_add(context, WARNING_DAMAGED_INPUT, "%s", message);
}

/* Cuts an operand's "LINK@POINT" in two, unless a link has that very name. Returns the point. */
static const char *split_point(const struct config *config, char *label)
{
    char *at = config_find_link(config, label) ? NULL : strrchr(label, '@');

    if (!at)
        return NULL;
    *at = '\0';
    return at + 1;
}

static int meter_captures(struct catalog *catalog, const struct link_captures *captures,
                          const struct inputs *inputs, struct error *err)
{
    char *label = memory_strdup(captures->link ? names_text(catalog->names, captures->link) : "");
    const char *point = split_point(catalog->config, label);
    const char *link = *label ? label : inputs->link;
    struct warnings damage = {0};
    struct meter_settings settings = {
        .config = catalog->config,
        .source = "probe-decode",
        .interval_ns = inputs->interval_ns,
        .point = point,
        .sample = 1,
        .quiet = true,
    };
    const struct replay replay = {
        .paths = (const char *const *)captures->paths,
        .path_count = captures->count,
        .damaged = on_capture_damage,
        .context = &damage,
    };

    int result = config_choose_link(catalog->config, link, &settings.link, err);

    if (result == 0)
        result = replay_run(&replay, &settings, (struct batch_sink){on_metered, catalog}, err);
    free(label);
    for (size_t i = 0; i < damage.count; i++)
        warnings_add(catalog->warnings, WARNING_DAMAGED_INPUT, "%s", damage.items[i].message);
    warnings_release(&damage);
    return result;
}

int gather_inputs(struct catalog *catalog, const struct inputs *inputs, struct error *err)
{
    struct gatherer gatherer = {
        .catalog = catalog,
        .captures = MAP_OF(struct link_captures, link),
        .inputs = inputs,
    };
    int result = 0;

    for (size_t i = 0; i < inputs->count && result == 0; i++)
        result = gather_operand(&gatherer, inputs->operands[i], err);

    for (size_t i = 0; i < gatherer.captures.count; i++) {
        struct link_captures *captures = map_item(&gatherer.captures, i);

        if (result == 0)
            result = meter_captures(catalog, captures, inputs, err);
        for (size_t k = 0; k < captures->count; k++)
            free(captures->paths[k]);
        free(captures->paths);
    }
    map_release(&gatherer.captures);
    if (inputs->content)
        *inputs->content = gatherer.content;
    return result;
}
