#include "decoder/cli/csv.h"

#include <csv.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "common/memory.h"
#include "common/text.h"

static void start_field(struct csv *csv)
{
    if (csv->in_row)
        fputc(',', csv->out);
    csv->in_row = true;
}

void csv_add_text(struct csv *csv, const char *text)
{
    start_field(csv);
    if (!text || !*text)
        return;

    char *printable = text_printable(text);
    const char first = printable[strspn(printable, " ")];
    char *field = memory_printf("%s%s", first && strchr("=+-@", first) ? "'" : "", printable);

    /* Where the locale's separator is a semicolon, a spreadsheet splits at those too. */
    if (strpbrk(field, ",;\" "))
        csv_fwrite(csv->out, field, strlen(field));
    else
        fputs(field, csv->out);
    free(field);
    free(printable);
}

void csv_add_number(struct csv *csv, const char *format, ...)
{
    va_list args;

    start_field(csv);
    va_start(args, format);
    vfprintf(csv->out, format, args);
    va_end(args);
}

void csv_end_row(struct csv *csv)
{
    fputc('\n', csv->out);
    csv->in_row = false;
}
