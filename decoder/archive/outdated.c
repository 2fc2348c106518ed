#include "decoder/archive/outdated.h"

#include <stdlib.h>

static void describe_groups(FILE *out, const struct group_config *groups, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        for (size_t k = 0; k < groups[i].users.count; k++)
            fprintf(out, "%s\t%s\n", groups[i].name, groups[i].users.words[k]);
        for (size_t k = 0; k < groups[i].namespaces.count; k++)
            fprintf(out, "%s\tnamespace\t%s\n", groups[i].name, groups[i].namespaces.words[k]);
    }
    fputc('\n', out);
}

/* All of it that a join depends on. Free it. */
static char *describe(const struct config *config)
{
    char *text, prefix[ENDPOINT_TEXT_SIZE];
    size_t size;
    FILE *out = memory_stream(&text, &size);

    for (size_t i = 0; i < config->prefix_count; i++)
        fprintf(out, "%s\t%s\n", prefix_format(&config->prefixes[i].prefix, prefix),
                config->sites[config->prefixes[i].site].name);
    for (size_t i = 0; i < config->link_count; i++)
        fprintf(out, "%s\t%s\n", config->links[i].name, config->sites[config->links[i].site].name);
    fprintf(out, "%lld\t%d\n", (long long)config->clock_skew_ns, config->host_counts);
    describe_groups(out, config->services, config->service_count);
    describe_groups(out, config->teams, config->team_count);
    fclose(out);
    return text;
}

int outdated_note_change(struct archive *archive, const struct config *old, struct error *err)
{
    char *before = describe(old), *after = describe(archive->config);
    const bool alike = !strcmp(before, after);
    struct span_set outdated = {0};

    free(before);
    free(after);
    if (alike)
        return 0;
    database_begin(archive->index);
    span_set_add(&outdated, span_round_out(archive_extent(archive), NS_PER_MINUTE));
    archive_write_times(archive, TIME_OUTDATED, &outdated);
    span_set_release(&outdated);
    return database_commit(archive->index, err);
}

void outdated_clear(struct archive *archive, struct span period)
{
    struct span_set outdated = {0};

    archive_read_times(archive, TIME_OUTDATED, &outdated);
    if (span_set_overlap(&outdated, period)) {
        span_set_remove(&outdated, period);
        archive_write_times(archive, TIME_OUTDATED, &outdated);
    }
    span_set_release(&outdated);
}

void outdated_warn(struct archive *archive, struct span range, struct warnings *warnings)
{
    struct span_set outdated = {0};
    char length[TIME_TEXT_SIZE];

    archive_read_times(archive, TIME_OUTDATED, &outdated);
    archive_subtract_times(archive, TIME_EXPIRED, &outdated);
    if (span_set_overlap(&outdated, range))
        warnings_add(warnings, WARNING_OLD_CONFIGURATION,
                     "%s of this time was attributed with earlier sites, links, services or teams: "
                     "serve --rebuild applies the present ones",
                     duration_format(span_set_overlap(&outdated, range), length));
    span_set_release(&outdated);
}
