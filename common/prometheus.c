#include "common/prometheus.h"

#include <stdlib.h>
#include <string.h>

#include "common/memory.h"
#include "common/text.h"

static void write_escaped(FILE *out, const char *text, const char *special)
{
    for (; *text; text++) {
        if (strchr(special, *text))
            fputc('\\', out);
        fputc(*text == '\n' ? 'n' : *text, out);
    }
}

/*
 * Control characters and invalid UTF-8 become \xNN: the first reach terminals, and for the second
 * Prometheus refuses the whole page. A name that spells out such an escape has its backslash
 * written as one, so that two names never make one series. The format has its own for a newline.
 */
static void write_label_value(FILE *out, const char *text)
{
    while (*text) {
        const size_t size = strcspn(text, "\\\n");
        char *const part = memory_printf("%.*s", (int)size, text), *const printable =
                                                                       text_printable(part);

        write_escaped(out, printable, "\\\"");
        free(printable);
        free(part);
        text += size;
        if (*text == '\n')
            fputs("\\n", out);
        else if (*text)
            fputs(text[1] == 'x' && strspn(text + 2, "0123456789abcdef") >= 2 ? "\\\\x5c" : "\\\\",
                  out);
        text += *text != '\0';
    }
}

void prometheus_write_heading(FILE *out, const struct metric *metric)
{
    fprintf(out, "# HELP %s ", metric->name);
    write_escaped(out, metric->help, "\\\n");
    fprintf(out, "\n# TYPE %s %s\n", metric->name,
            metric->type == METRIC_COUNTER ? "counter" : "gauge");
}

void prometheus_write_sample(FILE *out, const struct metric *metric, struct label_values values,
                             double value)
{
    fputs(metric->name, out);
    for (size_t i = 0; i < METRIC_LABELS_MAX && metric->labels[i]; i++) {
        fprintf(out, "%c%s=\"", i ? ',' : '{', metric->labels[i]);
        write_label_value(out, values.texts[i] ? values.texts[i] : "");
        fputc('"', out);
    }
    fprintf(out, "%s %.15g\n", metric->labels[0] ? "}" : "", value);
}
