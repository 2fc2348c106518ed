/* Any bytes as JSON or CSV records. The fast path for flat objects must agree with jansson. */
#include <stdlib.h>

#include "common/memory.h"
#include "common/timestamp.h"
#include "proto/text/json_object.h"
#include "tests/fuzz/fuzz.h"

static void check_span(int64_t start_ns, int64_t end_ns)
{
    REQUIRE(0 <= start_ns && start_ns <= end_ns && end_ns <= TIME_MAX);
}

static void check_record(void *context, const struct text_record *record)
{
    (void)context;
    if (record->type == RECORD_SOCKET)
        check_span(record->socket.start_ns, record->socket.end_ns);
    else if (record->type == RECORD_USAGE)
        check_span(record->usage.start_ns, record->usage.end_ns);
    else
        check_span(record->counter.time_ns, record->counter.time_ns);
}

static void check_message(void *context, const char *message)
{
    (void)context;
    REQUIRE(strncmp(message, "line ", strlen("line ")) == 0);
}

/* A record's id is a hash of all its values. */
static void compare_paths(struct json_scanner *scanner, const uint8_t *data, size_t size,
                          struct names *names)
{
    char *text = memcpy(memory_alloc(size + 1 + TEXT_SLACK_BYTES, 1), data, size);
    struct text_record general, chosen;
    struct error err;

    if (text_json_parse_general(text, size, names, &general, &err) == TEXT_GOOD) {
        REQUIRE(text_json_parse(scanner, text, size, names, &chosen, &err) == TEXT_GOOD);
        REQUIRE(chosen.type == general.type && chosen.id == general.id);
    }
    free(text);
}

/* What the scanner remembers of one line must not change how it reads the next. */
static void compare_lines(const uint8_t *data, size_t size, struct names *names)
{
    struct json_scanner scanner = {0};

    compare_paths(&scanner, data, size, names);
    for (const uint8_t *end; (end = memchr(data, '\n', size)); data = end + 1) {
        compare_paths(&scanner, data, (size_t)(end - data), names);
        size -= (size_t)(end + 1 - data);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;

    struct names *names = names_new();
    FILE *in = memory_checked(fmemopen((void *)data, size, "r"));

    text_records_recognise(data, size);
    struct link_config link = {.name = (char *)"l", .switch_interface = (char *)"Et1"};
    const struct config config = {.links = &link, .link_count = 1};

    text_records_read(in, names,
                      &(struct text_visitor){check_record, check_message, .config = &config});
    compare_lines(data, size, names);
    fclose(in);
    names_free(names);
    return 0;
}
