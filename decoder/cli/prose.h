/* Sentences for people, around the tables. */
#pragma once

#include "decoder/input/spans.h"
#include "decoder/input/warnings.h"

enum { SPAN_TEXT_SIZE = 3 * TIME_TEXT_SIZE + 8 };

/* "2026-03-02T14:00:00Z to 2026-03-02T14:05:00Z (5m)", to the millisecond. */
const char *span_format(struct span span, char text[SPAN_TEXT_SIZE]);

/* One line, made printable: it may hold users' text. */
void print_line(FILE *out, const char *format, ...) PRINTF_LIKE(2, 3);

/* The same, broken between words to fit 100 columns; later lines are indented. */
void print_paragraph(FILE *out, const char *text);

/* Says so if the answer is incomplete; the warnings themselves go to standard error. */
void print_completeness(const struct warnings *warnings, FILE *out);
