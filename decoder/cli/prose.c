#include "decoder/cli/prose.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "common/text.h"

void print_line(FILE *out, const char *format, ...)
{
    char text[4096];
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);

    char *printable = text_printable(text);
    fprintf(out, "%s\n", printable);
    free(printable);
}

void print_paragraph(FILE *out, const char *text)
{
    enum { COLUMNS = 100 };
    char *printable = text_printable(text), *rest = printable;
    size_t column = 0;

    for (const char *word; (word = strsep(&rest, " "));) {
        const bool fits = !column || column + 1 + text_width(word) <= COLUMNS;

        fprintf(out, "%s%s", !fits ? "\n  " : column ? " " : "", word);
        column = (fits ? column + !!column : 2) + text_width(word);
    }
    fputc('\n', out);
    free(printable);
}

void print_completeness(const struct warnings *warnings, FILE *out)
{
    if (!warnings_leave_complete(warnings))
        fputs("This answer is incomplete: see the warnings.\n", out);
}
