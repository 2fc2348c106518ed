/*
 * inih parses keys and values. It is fed one line at a time, because it gives its handler no line
 * numbers, passes over empty sections, cuts long headings short, and takes an indented key for the
 * rest of the value above. Of twelve ways in which such a file is written, inih by itself misreads
 * or refuses four, and GLib's GKeyFile seven.
 */
#include "common/ini_file.h"

#include <ctype.h>
#include <ini.h>
#include <stdlib.h>
#include <string.h>

#include "common/memory.h"
#include "common/text.h"
#include "common/text_file.h"

enum { FILE_BYTES_MAX = 16 << 20 };

struct ini_reading {
    const struct ini_visitor *visitor;
    struct error *err;
    size_t line_number;
    char *key;        /* the one that a line may continue */
    bool after_comma; /* its value so far ends in one */
    bool failed;
};

static int visit_value(struct ini_reading *reading, const char *value)
{
    const struct ini_visitor *visitor = reading->visitor;
    char *copy = memory_strdup(value);

    reading->after_comma = *value && value[strlen(value) - 1] == ',';
    reading->failed = visitor->key(visitor->context, reading->key, text_trim(copy),
                                   reading->line_number, reading->err) < 0;
    free(copy);
    return reading->failed ? -1 : 0;
}

static int on_key(void *context, const char *section, const char *key, const char *value)
{
    struct ini_reading *reading = context;

    (void)section;
    free(reading->key);
    reading->key = memory_strdup(key);
    return visit_value(reading, value) == 0;
}

static int parse_key(struct ini_reading *reading, const char *line)
{
    ini_use_stack = false;
    ini_max_line = ini_initial_alloc = (int)(strlen(line) + sizeof "\r\n");
    if (ini_parse_string(line, on_key, reading) == 0)
        return 0;
    if (reading->failed)
        return -1;
    return error_set(reading->err, "'%.80s' is not a [section], a key = value or a # comment",
                     line);
}

static int parse_heading(struct ini_reading *reading, char *line)
{
    char *last = line + strlen(line) - 1;

    if (strchr(line, ']') != last)
        return error_set(reading->err, "'%.80s' must end at its first ]", line);
    *last = '\0';
    free(reading->key);
    reading->key = NULL;
    return reading->visitor->section(reading->visitor->context, text_trim(line + 1),
                                     reading->line_number, reading->err);
}

static char *without_comment(char *line)
{
    for (char *at = line; (at = strpbrk(at, "#;")); at++) {
        if (at == line || isspace((unsigned char)at[-1]) || at[-1] == ']') {
            *at = '\0';
            break;
        }
    }
    return text_trim(line);
}

static int parse_line(struct ini_reading *reading, char *line)
{
    const char *const start = line;

    line = without_comment(line);
    if (*line == '\0')
        return 0;
    if (*line == '[')
        return parse_heading(reading, line);

    /* "key: value" has a space after its colon, which an IPv6 address has not. */
    const bool has_key = strchr(line, '=') || strstr(line, ": ");
    if (!has_key && reading->key && (line != start || reading->after_comma))
        return visit_value(reading, line);
    return parse_key(reading, line);
}

static int parse_lines(struct ini_reading *reading, struct text_file *file)
{
    size_t capacity = 0, size = 0, file_size = 0;
    struct text_line piece;
    char *line = NULL;
    int status;

    while ((status = text_file_read(file, &piece, reading->err)) > 0) {
        reading->line_number = piece.number;
        file_size += piece.size + 1;
        if (file_size > FILE_BYTES_MAX)
            status = error_set(reading->err, "a configuration may hold at most 16 MiB");
        else if (memchr(piece.text, '\0', piece.size))
            status = error_set(reading->err, "this is not a text file");
        if (status < 0)
            break;
        line = memory_reserve(line, &capacity, size + piece.size + 1, 1);
        memcpy(line + size, piece.text, piece.size + 1);
        size = piece.ends ? 0 : size + piece.size;
        if (piece.ends && (status = parse_line(reading, line)) < 0)
            break;
    }
    free(line);
    return status;
}

int ini_file_load(const char *path, char **text, size_t *size, struct error *err)
{
    FILE *in = fopen(path, "re");
    size_t capacity = 0;

    *text = NULL;
    *size = 0;
    if (!in)
        return error_set(err, "cannot open the configuration %s: %m", path);

    /* Past the limit even as UTF-16, so that parsing says what is wrong with an endless file. */
    while (!feof(in) && !ferror(in) && *size <= (size_t)3 * FILE_BYTES_MAX) {
        *text = memory_reserve(*text, &capacity, *size + BUFSIZ, 1);
        *size += fread(*text + *size, 1, BUFSIZ, in);
    }

    const int result = ferror(in) ? error_set(err, "%s: cannot read: %m", path) : 0;
    fclose(in);
    return result;
}

int ini_file_parse(const char *path, char *text, size_t size, const struct ini_visitor *visitor,
                   struct error *err)
{
    struct ini_reading reading = {.visitor = visitor, .err = err};
    FILE *in = memory_checked(fmemopen(text, size, "r"));
    struct text_file *file = text_file_new(in);
    const int status = parse_lines(&reading, file);

    text_file_free(file);
    fclose(in);
    free(reading.key);
    if (status == 0)
        return 0;
    if (reading.line_number == 0)
        return error_wrap(err, "%s", path);
    return error_wrap(err, "%s:%zu", path, reading.line_number);
}
