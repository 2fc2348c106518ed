#include "common/text_file.h"

#include <errno.h>
#include <iconv.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "common/memory.h"

/* A chunk stays in cache while it is parsed. As UTF-8, it takes at most twice the room. */
enum { CHUNK_BYTES = 1 << 16, BUFFER_BYTES = TEXT_PIECE_BYTES + 2 * CHUNK_BYTES + 1 };

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct text_file {
    FILE *in;
    bool started, ended, utf16;
    iconv_t converter;
    char unconverted[CHUNK_BYTES];
    size_t unconverted_size;

    size_t line_number;
    bool within_line, after_cr;
    bool has_cr;       /* somewhere in the file so far: until then, lines need one search */
    size_t start, end; /* of the unread text */
    char buffer[BUFFER_BYTES + TEXT_SLACK_BYTES];
};

struct text_file *text_file_new(FILE *in)
{
    struct text_file *file = memory_alloc(1, sizeof *file);

    file->in = in;
    return file;
}

void text_file_free(struct text_file *file)
{
    if (file && file->utf16)
        iconv_close(file->converter);
    free(file);
}

/* Without a mark, UTF-16 still shows: our files start with ASCII, whose other byte is zero. */
static const char *utf16_name(const char *text, size_t size)
{
    if (size < 2)
        return NULL;
    if (memcmp(text, "\xff\xfe", 2) == 0 ||
        (size >= 4 && text[0] && !text[1] && text[2] && !text[3]))
        return "UTF-16LE";
    if (memcmp(text, "\xfe\xff", 2) == 0 ||
        (size >= 4 && !text[0] && text[1] && !text[2] && text[3]))
        return "UTF-16BE";
    return NULL;
}

/* Replaces the chunk just read, of *size bytes, by its UTF-8. */
static int convert_chunk(struct text_file *file, char *chunk, size_t *size, struct error *err)
{
    char *in = file->unconverted, *out = chunk;
    size_t room = (size_t)2 * CHUNK_BYTES;

    memcpy(in + file->unconverted_size, chunk, *size);
    file->unconverted_size += *size;
    if (iconv(file->converter, &in, &file->unconverted_size, &out, &room) == (size_t)-1 &&
        out == chunk && (errno != EINVAL || file->ended))
        return error_set(err, "the UTF-16 text is broken or cut short; save the file as UTF-8");
    memmove(file->unconverted, in, file->unconverted_size);
    *size = (size_t)(out - chunk);
    return 0;
}

static int read_chunk(struct text_file *file, struct error *err)
{
    file->end -= file->start;
    memmove(file->buffer, file->buffer + file->start, file->end);
    file->start = 0;

    char *chunk = file->buffer + file->end;
    size_t size = fread(chunk, 1, CHUNK_BYTES - file->unconverted_size, file->in);
    if (size == 0 && ferror(file->in))
        return error_set(err, "cannot read: %m");
    file->ended = size == 0;

    const char *encoding = file->started ? NULL : utf16_name(chunk, size);
    file->started = true;
    if (encoding) {
        file->converter = iconv_open("UTF-8", encoding);
        file->utf16 = (intptr_t)file->converter != -1;
        if (!file->utf16)
            return error_set(err, "cannot convert from UTF-16; save the file as UTF-8");
    }
    if (file->utf16 && convert_chunk(file, chunk, &size, err) < 0)
        return -1;
    file->has_cr = file->has_cr || memchr(chunk, '\r', size);
    file->end += size;
    return 0;
}

static char *find_line_end(struct text_file *file)
{
    if (file->after_cr && file->start < file->end) {
        file->start += file->buffer[file->start] == '\n';
        file->after_cr = false;
    }

    char *text = file->buffer + file->start;
    const size_t size = file->end - file->start;
    char *lf = memchr(text, '\n', size);
    char *cr = file->has_cr ? memchr(text, '\r', lf ? (size_t)(lf - text) : size) : NULL;
    return cr ? cr : lf;
}

int text_file_read(struct text_file *file, struct text_line *line, struct error *err)
{
    char *end;

    while (!(end = find_line_end(file)) && !file->ended &&
           file->end - file->start < TEXT_PIECE_BYTES)
        if (read_chunk(file, err) < 0)
            return -1;
    if (file->start == file->end && !file->within_line)
        return 0;

    line->text = file->buffer + file->start;
    line->size = end ? (size_t)(end - line->text) : file->end - file->start;
    line->ends = end || file->ended;
    line->whole = line->ends && !file->within_line;
    file->after_cr = end && *end == '\r';
    file->start += line->size + (end != NULL);
    line->text[line->size] = '\0';

    /* Files that were joined with cat have marks on later lines too. */
    if (!file->within_line && line->size >= 3 && memcmp(line->text, BYTE_ORDER_MARK, 3) == 0) {
        line->text += 3;
        line->size -= 3;
    }
    file->line_number += !file->within_line;
    file->within_line = !line->ends;
    line->number = file->line_number;
    return 1;
}
