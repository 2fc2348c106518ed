#include "common/prefix_file.h"

#include <stdlib.h>
#include <string.h>

#include "common/memory.h"
#include "common/text.h"
#include "common/text_file.h"

/* A list that was cut out of JSON or a spreadsheet keeps its quotes and commas. */
static int add_line(struct loader *loader, const struct text_line *line, size_t *count,
                    struct error *err)
{
    char *rest = line->text;

    if (!line->whole || strlen(rest) < line->size)
        return error_set(err, "this is not a text file with a prefix on each line");
    rest[strcspn(rest, "#;")] = '\0';
    for (const char *word; (word = strsep(&rest, " \t,\"'"));) {
        if (*word && loader_add_prefix(loader, word, err) < 0)
            return -1;
        *count += *word != '\0';
    }
    return 0;
}

static int add_lines(struct loader *loader, FILE *in, const char *path, struct error *err)
{
    struct text_file *file = text_file_new(in);
    struct text_line line = {0};
    size_t count = 0;
    int status;

    while ((status = text_file_read(file, &line, err)) > 0 &&
           (status = add_line(loader, &line, &count, err)) == 0) {
    }
    text_file_free(file);
    if (status < 0)
        return error_wrap(err, "%s:%zu", path, line.number);
    /* As a download that failed leaves it. */
    return count ? 0 : error_set(err, "%s holds no prefix", path);
}

static char *list_prefixes(const struct config *config, size_t first)
{
    char *line, prefix[ENDPOINT_TEXT_SIZE];
    size_t size;
    FILE *out = memory_stream(&line, &size);

    fputs("prefixes =", out);
    for (size_t i = first; i < config->prefix_count; i++)
        fprintf(out, " %s", prefix_format(&config->prefixes[i].prefix, prefix));
    fclose(out);
    return line;
}

int loader_add_prefix_file(struct loader *loader, const char *name, struct error *err)
{
    char *path = loader_resolve_path(loader, name);
    const size_t first = loader->config->prefix_count;
    FILE *in = fopen(path, "re");
    const int result =
        in ? add_lines(loader, in, path, err) : error_set(err, "cannot open %s: %m", path);

    if (in)
        fclose(in);
    free(path);
    loader_replace_line(loader, list_prefixes(loader->config, first));
    return result;
}
