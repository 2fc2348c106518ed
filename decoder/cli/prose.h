/* Sentences for people, around the tables. */
#pragma once

#include "decoder/input/spans.h"
#include "decoder/input/warnings.h"

/* One line, made printable: it may hold users' text. */
void print_line(FILE *out, const char *format, ...) PRINTF_LIKE(2, 3);

/* The same, broken between words to fit 100 columns; later lines are indented. */
void print_paragraph(FILE *out, const char *text);

/* Says so if the answer is incomplete; the warnings themselves go to standard error. */
void print_completeness(const struct warnings *warnings, FILE *out);
