#include "decoder/input/checkup.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/text.h"
#include "decoder/input/folder.h"

/* The configuration */

size_t site_prefix_count(const struct config *config, size_t site)
{
    size_t count = 0;

    for (size_t i = 0; i < config->prefix_count; i++)
        count += config->prefixes[i].site == site;
    return count;
}

static void review_groups(struct checkup *checkup, const char *kind,
                          const struct group_config *groups, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!groups[i].users.count && !groups[i].namespaces.count)
            word_list_add(&checkup->advice,
                          memory_printf("[%s %s] has no users", kind, groups[i].name));
}

void checkup_review_config(struct checkup *checkup)
{
    const struct config *config = checkup->config;

    if (!config->site_map)
        word_list_add(&checkup->advice,
                      memory_strdup("there is no [site], so no traffic has a site or direction"));
    else if (!config->link_count)
        word_list_add(&checkup->advice,
                      memory_strdup("there is no [link], so no traffic has a direction"));
    for (size_t site = SITE_EXTERNAL + 1; site < config->site_count; site++)
        if (!site_prefix_count(config, site))
            word_list_add(&checkup->advice,
                          memory_printf("[site %s] has no prefixes", config->sites[site].name));
    for (size_t i = 0; i < config->link_count; i++)
        if (!config->links[i].speed_bps)
            word_list_add(&checkup->advice,
                          memory_printf("[link %s] has no speed, so nothing can say how full it is",
                                        config->links[i].name));
    for (size_t i = 0; i < config->ignored.count; i++)
        word_list_add(&checkup->advice, memory_strdup(config->ignored.words[i]));
    review_groups(checkup, "service", config->services, config->service_count);
    review_groups(checkup, "team", config->teams, config->team_count);
}

/* Files */

static void load_batches(struct checked_file *file, struct catalog *catalog)
{
    for (size_t i = 0; i < catalog->batch_count; i++) {
        struct stored_batch *batch = &catalog->batches[i];
        const struct batch_header *header = &batch->header;
        const struct batch_counts *counts = &batch->counts;

        if (!catalog_load(catalog, batch))
            continue;
        if (file->kind == INPUT_CAPTURE) {
            file->rows += header->frames;
            if (header->frames)
                file->span = span_hull(
                    file->span, span_of_record(header->first_frame_ns, header->last_frame_ns));
        } else {
            file->batches++;
            file->rows += (uint64_t)counts->flows + counts->tallies + counts->sockets +
                          counts->usage + counts->counters;
            file->span = span_hull(file->span, batch_span(batch));
        }
    }
}

static void judge(struct checkup *checkup, struct checked_file *file, const struct warnings *found)
{
    for (size_t i = 0; i < found->count; i++) {
        const char *message = found->items[i].message;
        const size_t path_size = strlen(file->path);
        const bool named = !strncmp(message, file->path, path_size) && message[path_size] == ':';

        if (found->items[i].kind == WARNING_DAMAGED_INPUT) {
            file->status = FILE_DAMAGED;
            warnings_add(checkup->warnings, WARNING_DAMAGED_INPUT, "%s", message);
        } else if (found->items[i].kind == WARNING_IGNORED_FILE) {
            file->status = FILE_IGNORED;
        } else {
            continue;
        }
        if (!file->problem)
            file->problem = memory_strdup(named ? message + path_size + strlen(": ") : message);
    }
}

static void add_file(struct checkup *checkup, const struct checked_file *file)
{
    checkup->files = memory_reserve(checkup->files, &checkup->file_capacity,
                                    checkup->file_count + 1, sizeof *file);
    checkup->files[checkup->file_count++] = *file;
}

void checkup_add_damage(struct checkup *checkup, const char *path, const char *problem)
{
    warnings_add(checkup->warnings, WARNING_DAMAGED_INPUT, "%s: %s", path, problem);
    add_file(checkup,
             &(struct checked_file){memory_strdup(path), checkup->operand_count,
                                    .status = FILE_DAMAGED, .problem = text_printable(problem)});
}

/* A shipper or a collector may take a file away while its folder is walked. */
static bool is_worth_listing(const struct checkup *checkup, const char *path,
                             const struct warnings *found)
{
    if (found->of_kind[WARNING_IGNORED_FILE])
        return !checkup->is_no_input(path);
    return !found->of_kind[WARNING_DAMAGED_INPUT] || access(path, F_OK) == 0 || errno != ENOENT;
}

static void check_file(struct checkup *checkup, const char *path, bool in_folder, int cause)
{
    struct checked_file file = {memory_strdup(path), checkup->operand_count,
                                .in_folder = in_folder};
    struct input_content content = {0};
    const struct inputs inputs = {
        .operands = &path,
        .count = 1,
        .interval_ns = 10 * NS_PER_SECOND,
        .in_folder = in_folder,
        .content = &content,
    };
    struct names *names = names_new();
    struct warnings found = {0};
    struct catalog *catalog = catalog_new(checkup->config, names, &found);
    struct error err;

    if (cause)
        warnings_add(&found, WARNING_DAMAGED_INPUT, "%s: %s", path, strerror(cause));
    else if (gather_inputs(catalog, &inputs, &err) < 0)
        warnings_add(&found, WARNING_DAMAGED_INPUT, "%s", err.message);
    file.kind = content.kind;
    file.rows = content.records;
    file.span = content.record_span;
    load_batches(&file, catalog);
    if (!in_folder || is_worth_listing(checkup, path, &found)) {
        judge(checkup, &file, &found);
        add_file(checkup, &file);
    } else {
        free(file.path);
    }
    catalog_free(catalog);
    warnings_release(&found);
    names_free(names);
}

static void check_entry(void *context, const char *path, int cause)
{
    check_file(context, path, true, cause);
}

void checkup_add_operand(struct checkup *checkup, const char *operand)
{
    struct stat status;
    struct error err;

    if (stat(operand, &status) < 0 || !S_ISDIR(status.st_mode))
        check_file(checkup, operand, false, 0);
    else if (folder_walk(operand, check_entry, checkup, &err) < 0)
        warnings_add(checkup->warnings, WARNING_DAMAGED_INPUT, "%s: %s", operand, err.message);
    checkup->operand_count++;
}

/* Gaps */

static bool can_be_read_again(const char *path)
{
    struct stat status;

    return strcmp(path, "-") != 0 && stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

static void copy_gaps(struct checkup *checkup, const struct catalog *catalog,
                      const struct feed *feed)
{
    for (size_t i = 0; i < feed->gaps.count; i++) {
        checkup->gaps = memory_reserve(checkup->gaps, &checkup->gap_capacity,
                                       checkup->gap_count + 1, sizeof *checkup->gaps);

        struct checked_gap *gap = &checkup->gaps[checkup->gap_count++];
        feed_describe(catalog, &feed->key, gap->source);
        gap->span = feed->gaps.spans[i];
    }
}

int checkup_find_gaps(struct checkup *checkup, struct error *err)
{
    const char **paths = memory_alloc(checkup->file_count, sizeof *paths);
    struct inputs inputs = {.operands = paths};
    struct names *names = names_new();
    struct warnings told_before = {0};
    struct catalog *catalog = catalog_new(checkup->config, names, &told_before);

    for (size_t i = 0; i < checkup->file_count; i++)
        if (checkup->files[i].kind == INPUT_BATCHES && can_be_read_again(checkup->files[i].path))
            paths[inputs.count++] = checkup->files[i].path;

    const int result = gather_inputs(catalog, &inputs, err) < 0 ? -1 : catalog_settle(catalog, err);

    /* A batch whose rows are damaged becomes a gap only when it is loaded. */
    if (result == 0 && checkup->warnings->of_kind[WARNING_DAMAGED_INPUT])
        for (size_t i = 0; i < catalog->batch_count; i++)
            catalog_load(catalog, &catalog->batches[i]);
    for (size_t i = 0; i < catalog->feeds.count; i++)
        copy_gaps(checkup, catalog, map_item(&catalog->feeds, i));
    catalog_free(catalog);
    warnings_release(&told_before);
    names_free(names);
    free(paths);
    return result;
}

void checkup_release(struct checkup *checkup)
{
    for (size_t i = 0; i < checkup->file_count; i++) {
        free(checkup->files[i].path);
        free(checkup->files[i].problem);
    }
    word_list_release(&checkup->advice);
    free(checkup->files);
    free(checkup->gaps);
}
