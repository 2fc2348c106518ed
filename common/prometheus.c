#include "common/prometheus.h"

#include <string.h>

static void write_escaped(FILE *out, const char *text, const char *special)
{
    for (; *text; text++) {
        if (strchr(special, *text))
            fputc('\\', out);
        fputc(*text == '\n' ? 'n' : *text, out);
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
        write_escaped(out, values.texts[i] ? values.texts[i] : "", "\\\n\"");
        fputc('"', out);
    }
    fprintf(out, "%s %.15g\n", metric->labels[0] ? "}" : "", value);
}
