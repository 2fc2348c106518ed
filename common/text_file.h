/*
 * A text file as people save it, read as lines of UTF-8. Lines may end in LF, CRLF or CR. A byte
 * order mark is dropped, and UTF-16, which Notepad and PowerShell write, is converted.
 *
 * iconv converts. It is not left to choose the byte order, because it needs the mark for that, and
 * files without one are read too. libmagic takes those for binary, and ICU's detector would put
 * 35 MB of libraries on every host. Lines are found here too: getline() knows no CR and has no
 * limit, and GIO's reader, which knows every line end, takes six times as long.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

#include "common/error.h"

/* Longer lines come in pieces of about this size, so that memory stays bounded. */
enum { TEXT_PIECE_BYTES = 1 << 20 };

/* So many bytes after a line's NUL may be read, which lets a scanner take several at a time. */
enum { TEXT_SLACK_BYTES = 32 };

/* The caller may overwrite the text, which is valid until the next read. */
struct text_line {
    char *text; /* without the line's end; a NUL follows it */
    size_t size;
    size_t number; /* from 1 */
    bool whole;    /* not a piece */
    bool ends;     /* whole, or the last piece */
};

struct text_file;

/* `in` stays the caller's. */
struct text_file *text_file_new(FILE *in);
void text_file_free(struct text_file *file);

/* 1 for a line, 0 at the end, -1 if the file cannot be read further. */
int text_file_read(struct text_file *file, struct text_line *line, struct error *err);
