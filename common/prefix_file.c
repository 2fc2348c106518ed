#include "common/prefix_file.h"

#include <stdlib.h>
#include <string.h>

#include "common/memory.h"
#include "common/text.h"
#include "common/text_file.h"

static char *resolve(const char *config_path, const char *name)
{
    const char *slash = strrchr(config_path, '/');

    if (*name == '/' || !slash)
        return memory_strdup(name);
    return memory_printf("%.*s/%s", (int)(slash - config_path), config_path, name);
}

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

int loader_add_prefix_file(struct loader *loader, const char *name, struct error *err)
{
    char *path = resolve(loader->config->path, name);
    const size_t first = loader->config->prefix_count;
    FILE *in = fopen(path, "re");
    const int result =
        in ? add_lines(loader, in, path, err) : error_set(err, "cannot open %s: %m", path);

    if (in)
        fclose(in);
    free(path);
    loader->prefix_files = memory_resize(loader->prefix_files, loader->prefix_file_count + 1,
                                         sizeof *loader->prefix_files);
    loader->prefix_files[loader->prefix_file_count++] =
        (struct prefix_file){loader->line, first, loader->config->prefix_count};
    return result;
}

void loader_inline_prefix_files(struct loader *loader)
{
    if (!loader->prefix_file_count)
        return;

    struct config *config = loader->config;
    const struct prefix_file *it = loader->prefix_files, *end = it + loader->prefix_file_count;
    char *const original = config->text, prefix[ENDPOINT_TEXT_SIZE];
    FILE *in = memory_checked(fmemopen(original, config->text_size, "r"));
    FILE *out = memory_stream(&config->text, &config->text_size);
    struct text_file *file = text_file_new(in);
    struct text_line line;

    while (text_file_read(file, &line, &(struct error){0}) > 0) {
        if (it == end || it->line != line.number) {
            fprintf(out, "%s%s", line.text, line.ends ? "\n" : "");
        } else if (line.ends) {
            fputs("prefixes =", out);
            for (; it < end && it->line == line.number; it++)
                for (size_t i = it->first; i < it->after; i++)
                    fprintf(out, " %s", prefix_format(&config->prefixes[i].prefix, prefix));
            fputc('\n', out);
        }
    }
    text_file_free(file);
    fclose(in);
    fclose(out);
    free(original);
}
