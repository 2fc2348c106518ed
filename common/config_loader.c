#include "common/config_loader.h"

#include <stdlib.h>
#include <string.h>

#include "common/memory.h"
#include "common/text_file.h"

enum { PREFIXES_MAX = 100000 };

const struct claim *loader_claim(struct loader *loader, const char *kind, const char *thing)
{
    const size_t known = names_count(loader->claims);
    char *text = memory_printf("%s %s", kind, thing);
    const name_id id = names_add(loader->claims, text);

    free(text);
    if (id < known)
        return &loader->claimed[id];
    loader->claimed =
        memory_reserve(loader->claimed, &loader->claimed_capacity, id + 1, sizeof *loader->claimed);
    loader->claimed[id] = (struct claim){loader->section_name, loader->line};
    return NULL;
}

int loader_claim_member(struct loader *loader, const char *member, struct error *err)
{
    const struct claim *first = loader_claim(loader, loader->section->kind, member);

    if (!first || first->section_name == loader->section_name)
        return !first;
    return error_set(err, "%.80s is already in [%s %s], on line %zu; it can be in only one %s",
                     member, loader->section->kind, first->section_name, first->line,
                     loader->section->kind);
}

int loader_add_prefix(struct loader *loader, const char *text, struct error *err)
{
    struct config *config = loader->config;
    struct site_prefix entry = {.site = (site_id)(config->site_count - 1)};
    char canonical[ENDPOINT_TEXT_SIZE];

    if (prefix_parse(text, &entry.prefix, err) < 0)
        return -1;
    if (config->prefix_count == PREFIXES_MAX)
        return error_set(err, "there may be at most %d prefixes", PREFIXES_MAX);

    const int is_new = loader_claim_member(loader, prefix_format(&entry.prefix, canonical), err);
    if (is_new <= 0)
        return is_new;
    config->prefixes = memory_reserve(config->prefixes, &loader->prefix_capacity,
                                      config->prefix_count + 1, sizeof *config->prefixes);
    config->prefixes[config->prefix_count++] = entry;
    return 0;
}

char *loader_resolve_path(const struct loader *loader, const char *name)
{
    const char *path = loader->config->path, *slash = strrchr(path, '/');

    if (*name == '/' || !slash)
        return memory_strdup(name);
    return memory_printf("%.*s/%s", (int)(slash - path), path, name);
}

void loader_replace_line(struct loader *loader, char *text)
{
    loader->replaced =
        memory_resize(loader->replaced, loader->replaced_count + 1, sizeof *loader->replaced);
    loader->replaced[loader->replaced_count++] = (struct replaced_line){loader->line, text};
}

static void write_with_replacements(const struct loader *loader, FILE *out)
{
    const struct config *config = loader->config;
    const struct replaced_line *it = loader->replaced, *end = it + loader->replaced_count;
    FILE *in = memory_checked(fmemopen(config->given_text, config->given_size, "r"));
    struct text_file *file = text_file_new(in);
    struct text_line line;

    while (text_file_read(file, &line, &(struct error){0}) > 0) {
        if (it == end || it->line != line.number)
            fprintf(out, "%s%s", line.text, line.ends ? "\n" : "");
        for (; line.ends && it < end && it->line == line.number; it++)
            fprintf(out, "%s\n", it->text);
    }
    text_file_free(file);
    fclose(in);
}

void loader_write_text(const struct loader *loader)
{
    struct config *config = loader->config;
    FILE *out = memory_stream(&config->text, &config->text_size);

    if (loader->replaced_count)
        write_with_replacements(loader, out);
    else
        fwrite(config->given_text, 1, config->given_size, out);
    fclose(out);
}
