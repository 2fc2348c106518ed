#include "proto/text/json_stream.h"

#include <stdlib.h>

#include "common/memory.h"
#include "proto/text/json_counters.h"
#include "proto/text/json_object.h"

enum { OBJECT_BYTES_MAX = 16 << 20 };

/* With the record separator of RFC 7464, and the end-of-file mark of DOS. */
#define SPACES " \t\x1e\x1a"

struct json_stream {
    struct names *names;
    const struct text_visitor *visitor;
    struct json_scanner scanner;
    struct counter_table *counters; /* of other programs' objects */
    bool told_not_input;
    bool skips_line;   /* the rest of this line is a comment, or was reported */
    bool skips_debris; /* what remains of a broken object needs no more messages */
    size_t array_line; /* where the open array began, or 0 */

    /* The open object, if depth is above 0. */
    size_t depth, first_line;
    bool in_string, after_backslash;
    char last; /* its last character outside strings, other than a space */
    char *object;
    size_t size, capacity;
};

bool text_json_starts(const char *line)
{
    line += strspn(line, SPACES);
    if (*line != '[')
        return *line == '{';
    line += 1 + strspn(line + 1, SPACES);
    return *line == '{' || *line == ']' || *line == '\0';
}

static void deliver(struct json_stream *stream, enum text_status status,
                    const struct text_record *record, size_t line, const struct error *err)
{
    if (status == TEXT_GOOD)
        stream->visitor->found(stream->visitor->context, record);
    else if (status == TEXT_WRONG || (status == TEXT_NOT_INPUT && !stream->told_not_input))
        text_report(stream->visitor, line, "%s", err->message);
    stream->told_not_input |= status == TEXT_NOT_INPUT;
    stream->skips_debris = false;
}

static bool read_flat_line(struct json_stream *stream, struct text_line *line)
{
    struct text_record record;
    struct error err;

    if (!text_json_scan_flat(&stream->scanner, line->text, line->size))
        return false;
    deliver(stream, text_fields_parse(&stream->scanner.fields, stream->names, &record, &err),
            &record, line->number, &err);
    return true;
}

/* Past the limit, it only counts. */
static void gather(struct json_stream *stream, const char *text, size_t size)
{
    if (stream->size + size <= OBJECT_BYTES_MAX) {
        stream->object = memory_reserve(stream->object, &stream->capacity,
                                        stream->size + size + 1 + TEXT_SLACK_BYTES, 1);
        *(char *)mempcpy(stream->object + stream->size, text, size) = '\0';
    }
    stream->size += size;
}

static void close_object(struct json_stream *stream)
{
    struct text_record record;
    struct error err;
    const enum text_status status =
        stream->size > OBJECT_BYTES_MAX
            ? error_set(&err, "a record may have at most %d MiB", OBJECT_BYTES_MAX >> 20)
            : text_json_parse(&stream->scanner, stream->object, stream->size, stream->names,
                              &record, &err);

    if (status == TEXT_WRONG && stream->size <= OBJECT_BYTES_MAX &&
        counter_table_add_json(stream->counters, stream->object, stream->size, stream->first_line))
        return;
    deliver(stream, status, &record, stream->first_line, &err);
}

static void abandon_object(struct json_stream *stream)
{
    text_report(stream->visitor, stream->first_line,
                "the record is cut short, or lacks a closing %s",
                stream->in_string ? "quote" : "brace");
    stream->depth = 0;
    stream->in_string = stream->after_backslash = false;
}

/* Follows the open object as far as it goes on this line, and gives the text after that. */
static const char *follow_object(struct json_stream *stream, const char *start, const char *end)
{
    const char *at = start;

    while (at < end) {
        const char c = *at++;

        if (stream->in_string) {
            stream->in_string = c != '"' || stream->after_backslash;
            stream->after_backslash = c == '\\' && !stream->after_backslash;
        } else if (c != ' ' && c != '\t') {
            stream->last = c;
            stream->in_string = c == '"';
            stream->depth += c == '{' || c == '[';
            if ((c == '}' || c == ']') && --stream->depth == 0)
                break;
        }
    }
    gather(stream, start, (size_t)(at - start));
    if (stream->depth == 0)
        close_object(stream);
    return at;
}

static void read_between_objects(struct json_stream *stream, const char *at, size_t line)
{
    if (*at == '[' && !stream->array_line && text_json_starts(at)) {
        stream->array_line = line;
    } else if (*at == ']' && stream->array_line) {
        stream->array_line = 0;
    } else if (*at == '\0' || !strchr(SPACES ",", *at)) {
        if (!text_is_comment(at) && !stream->skips_debris)
            text_report(stream->visitor, line, "'%.40s' is not a JSON object", at);
        stream->skips_line = true;
    }
}

/* A brace that cannot belong to the open object, or that stands at the margin, starts the next. */
static bool starts_next_object(const struct json_stream *stream, const char *line)
{
    return line[0] == '{' ||
           (line[strspn(line, SPACES)] == '{' && stream->depth == 1 && stream->last != ':');
}

static void read_piece(struct json_stream *stream, const struct text_line *line)
{
    const char *const end = line->text + line->size;

    for (const char *at = line->text; at < end && !stream->skips_line;) {
        if (stream->depth == 0 && *at != '{') {
            read_between_objects(stream, at++, line->number);
            continue;
        }
        if (stream->depth == 0) {
            stream->first_line = line->number;
            stream->size = 0;
        }
        at = follow_object(stream, at, end);
    }
    if (!line->ends)
        return;
    stream->skips_line = false;
    if (stream->in_string) {
        abandon_object(stream);
        stream->skips_debris = stream->first_line < line->number;
    } else if (stream->depth > 0) {
        gather(stream, "\n", 1);
    }
}

int text_json_read(struct text_file *file, struct text_line *line, struct names *names,
                   const struct text_visitor *visitor, struct error *err)
{
    struct json_stream stream = {
        .names = names, .visitor = visitor, .counters = counter_table_new(names, visitor)};
    int status;

    do {
        if (stream.depth > 0 && line->whole && text_is_comment(line->text))
            continue;
        if (stream.depth > 0 && line->whole && starts_next_object(&stream, line->text))
            abandon_object(&stream);
        if (stream.depth > 0 || !line->whole || !read_flat_line(&stream, line))
            read_piece(&stream, line);
    } while ((status = text_file_read(file, line, err)) > 0);

    if (stream.depth > 0)
        abandon_object(&stream);
    else if (stream.array_line)
        text_report(visitor, stream.array_line, "the array is cut short: it has no closing ]");
    counter_table_finish(stream.counters);
    free(stream.object);
    return status;
}
