/* probe-decode check */
#include <inttypes.h>
#include <stdlib.h>

#include "common/text.h"
#include "common/units.h"
#include "decoder/archive/backup.h"
#include "decoder/cli/command.h"
#include "decoder/cli/csv.h"
#include "decoder/cli/prose.h"
#include "decoder/cli/table.h"
#include "decoder/collector/audit.h"
#include "decoder/input/checkup.h"
#include "decoder/query/answer.h"

static const char *const kind_names[] = {[INPUT_UNKNOWN] = NULL,
                                         [INPUT_BATCHES] = "batches",
                                         [INPUT_CAPTURE] = "capture",
                                         [INPUT_RECORDS] = "records"};
static const char *const status_names[FILE_STATUS_COUNT] = {"ok", "damaged", "ignored"};

struct findings {
    struct checkup checkup;
    const char *config_path;  /* NULL if none was given */
    const char *config_error; /* NULL if it is valid */
};

static const char *link_site(const struct config *config, const struct link_config *link)
{
    return config->site_map ? config->sites[link->site].name : NULL;
}

/* JSON */

static json_t *append_object(json_t *array)
{
    json_t *object = json_object();

    json_array_append_new(array, object);
    return object;
}

static json_t *put_array(json_t *object, const char *key)
{
    json_t *array = json_array();

    json_object_set_new(object, key, array);
    return array;
}

/* A path or a configuration may hold any bytes, and JSON only UTF-8. */
static void put_printable(json_t *object, const char *key, const char *text)
{
    char *printable = text ? text_printable(text) : NULL;

    answer_put_text(object, key, printable);
    free(printable);
}

static json_t *config_json(const struct findings *findings)
{
    const struct config *config = findings->checkup.config;
    json_t *object = json_object();

    put_printable(object, "path", findings->config_path);
    put_printable(object, "error", findings->config_error);

    json_t *sites = put_array(object, "sites"), *links = put_array(object, "links");
    for (size_t i = SITE_EXTERNAL + 1; i < config->site_count; i++) {
        json_t *site = append_object(sites);

        put_printable(site, "name", config->sites[i].name);
        answer_put_number(site, "prefixes", site_prefix_count(config, i));
    }
    for (size_t i = 0; i < config->link_count; i++) {
        const uint64_t speed_bps = config->links[i].speed_bps;
        json_t *link = append_object(links);

        put_printable(link, "name", config->links[i].name);
        put_printable(link, "site", link_site(config, &config->links[i]));
        json_object_set_new(link, "speed",
                            speed_bps ? json_integer((json_int_t)speed_bps) : json_null());
    }
    answer_put_number(object, "services", config->service_count);
    answer_put_number(object, "teams", config->team_count);

    json_t *advice = put_array(object, "advice");
    for (size_t i = 0; i < findings->checkup.advice.count; i++)
        put_printable(append_object(advice), "message", findings->checkup.advice.words[i]);
    return object;
}

static void print_json(const struct findings *findings)
{
    const struct checkup *checkup = &findings->checkup;
    const bool ok = !findings->config_error && !checkup->warnings->of_kind[WARNING_DAMAGED_INPUT];
    json_t *answer = json_pack("{sb so}", "ok", ok, "config",
                               findings->config_path ? config_json(findings) : json_null());
    json_t *files = put_array(answer, "files"), *gaps = put_array(answer, "gaps");

    for (size_t i = 0; i < checkup->file_count; i++) {
        const struct checked_file *file = &checkup->files[i];
        json_t *object = append_object(files);

        put_printable(object, "path", file->path);
        answer_put_text(object, "kind", kind_names[file->kind]);
        answer_put_text(object, "status", status_names[file->status]);
        answer_put_number(object, "batches", file->batches);
        answer_put_number(object, "rows", file->rows);
        answer_put_span(object, file->span);
        answer_put_text(object, "problem", file->problem);
    }
    for (size_t i = 0; i < checkup->gap_count; i++) {
        json_t *object = append_object(gaps);

        put_printable(object, "source", checkup->gaps[i].source);
        answer_put_span(object, checkup->gaps[i].span);
    }
    answer_write(answer, stdout);
}

/* CSV */

static const char *edge_format(struct span span, int64_t time_ns, char text[TIME_TEXT_SIZE])
{
    return span_length(span) ? time_format(time_ns, text) : NULL;
}

/* Only a file has counts. */
static void print_csv_row(const char *name, const char *kind, const char *status,
                          const struct checked_file *file, struct span span, const char *problem)
{
    struct csv csv = {.out = stdout};
    char time[TIME_TEXT_SIZE];

    csv_add_text(&csv, name);
    csv_add_text(&csv, kind);
    csv_add_text(&csv, status);
    if (file) {
        csv_add_number(&csv, "%" PRIu64, file->batches);
        csv_add_number(&csv, "%" PRIu64, file->rows);
    } else {
        csv_add_text(&csv, NULL);
        csv_add_text(&csv, NULL);
    }
    csv_add_text(&csv, edge_format(span, span.start_ns, time));
    csv_add_text(&csv, edge_format(span, span.end_ns, time));
    csv_add_text(&csv, problem);
    csv_end_row(&csv);
}

static void print_csv(const struct findings *findings)
{
    const struct checkup *checkup = &findings->checkup;
    const struct span never = {0};

    puts("name,kind,status,batches,rows,start,end,problem");
    if (findings->config_path)
        print_csv_row(findings->config_path, "config", findings->config_error ? "invalid" : "ok",
                      NULL, never, findings->config_error);
    for (size_t i = 0; i < checkup->advice.count; i++)
        print_csv_row(findings->config_path, "config", "advice", NULL, never,
                      checkup->advice.words[i]);
    for (size_t i = 0; i < checkup->file_count; i++) {
        const struct checked_file *file = &checkup->files[i];

        print_csv_row(file->path, kind_names[file->kind], status_names[file->status], file,
                      file->span, file->problem);
    }
    for (size_t i = 0; i < checkup->gap_count; i++)
        print_csv_row(checkup->gaps[i].source, "gap", "missing", NULL, checkup->gaps[i].span, NULL);
}

/* Table */

static const char *plural(size_t count)
{
    return count == 1 ? "" : "s";
}

static void print_config(const struct findings *findings)
{
    const struct config *config = findings->checkup.config;

    print_line(stdout, "%s is valid, with %zu service%s and %zu team%s.", findings->config_path,
               config->service_count, plural(config->service_count), config->team_count,
               plural(config->team_count));
    for (size_t i = SITE_EXTERNAL + 1; i < config->site_count; i++) {
        const size_t count = site_prefix_count(config, i);

        print_line(stdout, "  site %s: %zu prefix%s", config->sites[i].name, count,
                   count == 1 ? "" : "es");
    }
    for (size_t i = 0; i < config->link_count; i++) {
        const struct link_config *link = &config->links[i];
        char speed[UNIT_TEXT_SIZE];

        print_line(stdout, "  link %s: at %s, %s", link->name, link_site(config, link) ?: "no site",
                   link->speed_bps ? rate_format((double)link->speed_bps, speed) : "no speed");
    }
    for (size_t i = 0; i < findings->checkup.advice.count; i++)
        print_line(stdout, "Likely a mistake: %s.", findings->checkup.advice.words[i]);
}

static void add_row(struct table *table, const char *status, const char *kind,
                    const struct checked_file *file, const char *path)
{
    const struct span seconds = {time_floor(file->span.start_ns, NS_PER_SECOND),
                                 time_floor(file->span.end_ns + NS_PER_SECOND - 1, NS_PER_SECOND)};
    char time[TIME_TEXT_SIZE];

    table_add_text(table, status);
    table_add_text(table, kind);
    table_add_cell(table, "%" PRIu64, file->rows);
    table_add_text(table, edge_format(seconds, seconds.start_ns, time));
    table_add_text(table, edge_format(seconds, seconds.end_ns, time));
    table_add_text(table, path);
}

/* A spool has thousands of files, so a folder's sound ones share a row. */
static void print_files(const struct checkup *checkup, const struct argument_list *operands)
{
    static const char *const headings[] = {"STATUS", "KIND", "ROWS", "FROM", "TO", "INPUT"};
    const struct checked_file *file = checkup->files;
    struct table table = {0};

    for (size_t i = 0; i < COUNT_OF(headings); i++)
        table_add_column(&table, headings[i], i == 2 ? ALIGN_RIGHT : ALIGN_LEFT);
    for (size_t operand = 0, left = checkup->file_count; operand < operands->count; operand++) {
        struct checked_file sum = {0};
        size_t sound = 0, listed = 0;
        char kind[32];

        for (; left && file->operand == operand; left--, file++) {
            if (file->in_folder && file->status == FILE_OK) {
                sound++;
                sum.rows += file->rows;
                sum.span = span_hull(sum.span, file->span);
            } else {
                listed++;
                add_row(&table, status_names[file->status], kind_names[file->kind], file,
                        file->path);
            }
        }
        snprintf(kind, sizeof kind, "%zu file%s", sound, plural(sound));
        if (sound || !listed)
            add_row(&table, sound ? "ok" : "empty", kind, &sum, operands->items[operand]);
    }
    table_print(&table, stdout);
}

static void print_table(const struct findings *findings, const struct argument_list *operands)
{
    const struct checkup *checkup = &findings->checkup;
    const bool has_config = findings->config_path && !findings->config_error;
    char span[SPAN_TEXT_SIZE];

    if (has_config)
        print_config(findings);
    if (has_config && operands->count)
        putchar('\n');
    if (operands->count)
        print_files(checkup, operands);
    if (checkup->gap_count)
        putchar('\n');
    for (size_t i = 0; i < checkup->gap_count; i++)
        print_line(stdout, "Gap: %s lacks %s.", checkup->gaps[i].source,
                   span_format(checkup->gaps[i].span, span));
}

/* A data folder brings its collector's, which --config overrides. Free it. */
static char *choose_config(const struct invocation *invocation)
{
    for (size_t i = 0; !invocation->config_path && i < invocation->operands.count; i++)
        if (view_recognise(invocation->operands.items[i]))
            return memory_printf("%s/" ARCHIVE_CONFIG, invocation->operands.items[i]);
    return invocation->config_path ? memory_strdup(invocation->config_path) : NULL;
}

static void on_damage(void *checkup, const char *path, const char *problem)
{
    checkup_add_damage(checkup, path, problem);
}

static void add_lost_time(struct checkup *checkup, const struct span_set *lost)
{
    for (size_t i = 0; i < lost->count; i++) {
        checkup->gaps = memory_reserve(checkup->gaps, &checkup->gap_capacity,
                                       checkup->gap_count + 1, sizeof *checkup->gaps);
        checkup->gaps[checkup->gap_count++] = (struct checked_gap){ARCHIVE_ROLLUPS, lost->spans[i]};
    }
}

static int check_operands(struct checkup *checkup, const struct argument_list *operands,
                          struct error *err)
{
    struct archive *archives = memory_alloc(operands->count, sizeof *archives);

    for (size_t i = 0; i < operands->count; i++) {
        if (backup_check_finished(operands->items[i], err) < 0)
            checkup_add_damage(checkup, operands->items[i], err->message);
        else if (view_recognise(operands->items[i]))
            audit_data_folder(&archives[i], operands->items[i], on_damage, checkup);
        checkup_add_operand(checkup, operands->items[i]);
    }

    const int result = checkup_find_gaps(checkup, err);
    for (size_t i = 0; i < operands->count; i++) {
        add_lost_time(checkup, &archives[i].lost);
        archive_close(&archives[i]);
    }
    free(archives);
    return result;
}

static enum exit_status run(struct invocation *invocation, struct error *err)
{
    if (!invocation->config_path && !invocation->operands.count) {
        error_format(err, "nothing to check: give --config FILE, an INPUT, or both");
        return EXIT_USAGE;
    }

    char *config_path = choose_config(invocation);
    struct findings findings = {.config_path = config_path};
    struct checkup *checkup = &findings.checkup;
    struct error mistake;

    if (!(invocation->config = config_load(config_path, &mistake))) {
        findings.config_error = mistake.message;
        invocation->config = config_load(NULL, err);
    }
    *checkup = (struct checkup){.config = invocation->config,
                                .warnings = &invocation->warnings,
                                .is_no_input = audit_is_bookkeeping};
    if (findings.config_path && !findings.config_error)
        checkup_review_config(checkup);

    int result = check_operands(checkup, &invocation->operands, err);
    if (result == 0 && invocation->format == FORMAT_JSON)
        print_json(&findings);
    else if (result == 0 && invocation->format == FORMAT_CSV)
        print_csv(&findings);
    else if (result == 0)
        print_table(&findings, &invocation->operands);
    if (findings.config_error)
        result = error_set(err, "%s", mistake.message);
    checkup_release(checkup);
    free(config_path);
    return result < 0 ? EXIT_FAILED : EXIT_DONE;
}

const struct command check_command = {
    .name = "check",
    .brief = "whether a configuration is valid, and files are sound",
    .usage =
        {
            .synopsis = "probe-decode check [--config FILE] [INPUT]... [OPTION]...",
            .summary =
                "Validates the configuration and points out likely mistakes. Reads every byte of\n"
                "each INPUT (a folder, batch file, capture or file of records), and lists damage\n"
                "and gaps. In a data folder it also compares the batches, the index and the\n"
                "rollups. Exits with 1 for damage or an invalid configuration.",
            .examples = "probe-decode check --config wanprobe.conf\n"
                        "probe-decode check /var/spool/wanprobe sockets.jsonl.gz",
        },
    .traits = JUDGES_FILES,
    .run = run,
};
