/* probe-decode review */
#include <inttypes.h>
#include <math.h>

#include "common/text.h"
#include "common/units.h"
#include "decoder/cli/command.h"
#include "decoder/cli/csv.h"
#include "decoder/cli/prose.h"
#include "decoder/cli/report_output.h"
#include "decoder/query/answer.h"
#include "decoder/query/counters.h"
#include "decoder/query/episodes.h"
#include "decoder/query/period/period.h"

struct review_options {
    double threshold;
};

/* A larger matrix would not fit a terminal, and is a list instead. */
enum { MATRIX_SITES_MAX = 8, USERS_NAMED_MAX = 4 };

static const char *group_text(const struct period_review *review, const struct compared *row,
                              size_t column, char text[VALUE_TEXT_SIZE])
{
    const struct query *query = &review->growth.query;

    return column_format(query->by[column], query_value(query, row->values, column),
                         review->catalog->names, text);
}

static void add_csv_rate(struct csv *csv, double bps)
{
    if (isnan(bps))
        csv_add_text(csv, NULL);
    else
        csv_add_number(csv, "%.0f", bps);
}

/* Who grew, and then who shrank. */
static void print_csv(const struct period_review *review, FILE *out)
{
    const struct query *query = &review->query;
    const struct compared *row;
    struct csv csv = {.out = out};
    char text[VALUE_TEXT_SIZE];

    for (size_t i = 0; i < query->by_count; i++)
        fprintf(out, "%s,", query->by[i]->name);
    fputs("unattributed,bytes,error,average_bps,previous_average_bps\n", out);
    for (int grew = 1; grew >= 0; grew--) {
        for (size_t rank = 0; (row = period_changed(review, grew, rank)); rank++) {
            for (size_t i = 0; i < query->by_count; i++)
                csv_add_text(&csv, group_text(review, row, i, text));
            csv_add_text(&csv, row->unattributed ? "yes" : "no");
            csv_add_number(&csv, "%" PRIu64, row->in[THIS_PERIOD].bytes);
            csv_add_number(&csv, "%" PRIu64, volume_error(&row->in[THIS_PERIOD]));
            add_csv_rate(&csv, period_bps(review, row->in, THIS_PERIOD));
            add_csv_rate(&csv, period_bps(review, row->in, PREVIOUS_PERIOD));
            csv_end_row(&csv);
        }
    }
}

/* `left` columns of text, and then figures. The list ends with NULL. */
static void add_columns(struct table *table, size_t left, const char *const *headings)
{
    for (size_t i = 0; headings[i]; i++)
        table_add_column(table, headings[i], i < left ? ALIGN_LEFT : ALIGN_RIGHT);
}

static void add_change(struct table *table, double now, double before)
{
    if (isnan(now) || isnan(before) || (before <= 0 && now <= 0))
        table_add_text(table, NULL);
    else if (before <= 0)
        table_add_text(table, "new");
    else
        table_add_cell(table, "%+.0f%%", 100 * (now / before - 1));
}

static const char *length_text(int64_t length_ns, char text[TIME_TEXT_SIZE])
{
    const int64_t grain_ns = length_ns >= NS_PER_HOUR ? NS_PER_MINUTE : NS_PER_SECOND;

    return duration_format(time_floor(length_ns + grain_ns / 2, grain_ns), text);
}

static void print_period(const struct period_review *review, enum which_period which, FILE *out)
{
    const struct reviewed_period *period = &review->periods[which];
    char span[SPAN_TEXT_SIZE], bytes[UNIT_TEXT_SIZE], rate[UNIT_TEXT_SIZE], length[TIME_TEXT_SIZE];

    fprintf(out, "%s %s\n          ", which == THIS_PERIOD ? "Review of" : "  against",
            local_span_format(review->query.zone, period->span, span));
    if (period->seconds <= 0) {
        fputs("No data.\n", out);
        return;
    }
    fprintf(out, "%s, at %s on average", bytes_format((double)period->volume.bytes, bytes),
            rate_format(8 * (double)period->volume.bytes / period->seconds, rate));
    if (period->seconds < (double)span_length(period->span) / NS_PER_SECOND)
        fprintf(out, " in the %s measured",
                length_text(llround(period->seconds) * NS_PER_SECOND, length));
    if (period->full.count)
        fprintf(out, ". A link was full for %s, in %zu episode%s",
                length_text(span_set_overlap(&period->full, ALL_TIME), length), period->full.count,
                period->full.count == 1 ? "" : "s");
    else if (period_knows_when_full(review, which))
        fputs(". No link was full", out);
    fputs(".\n", out);
}

static const char *way_text(uint32_t direction)
{
    return direction_name(direction) ?: "both ways";
}

static void print_links(const struct period_review *review, FILE *out)
{
    struct table table = {0};
    char length[TIME_TEXT_SIZE];

    add_columns(&table, 1,
                (const char *[]){"LINK", "SPEED", "AVERAGE", "CHANGE", "P95", "CHANGE", "FULL",
                                 "EPISODES", "FULL BEFORE", NULL});
    for (size_t i = 0; i < review->links.count; i++) {
        const struct period_link *link = map_item(&review->links, i);
        const struct link_figures *now = &link->in[THIS_PERIOD],
                                  *before = &link->in[PREVIOUS_PERIOD];
        const bool knows_full = link->speed_bps && now->seconds > 0;

        table_add_cell(&table, "%s %s", link_label(review->catalog->names, link->key.link),
                       way_text(link->key.direction));
        table_add_rate(&table, link->speed_bps ? (double)link->speed_bps : NAN);
        table_add_rate(&table, link_figures_bps(now));
        add_change(&table, link_figures_bps(now), link_figures_bps(before));
        table_add_rate(&table, now->p95_bps);
        add_change(&table, now->p95_bps, before->p95_bps);
        table_add_text(&table, knows_full ? length_text(now->full_ns, length) : NULL);
        if (knows_full)
            table_add_cell(&table, "%zu", now->episodes);
        else
            table_add_text(&table, NULL);
        table_add_text(&table, link->speed_bps && before->seconds > 0
                                   ? length_text(before->full_ns, length)
                                   : NULL);
    }
    fputc('\n', out);
    table_print(&table, out);
    fputs("\nOutlook\n", out);
    for (size_t i = 0; i < review->links.count; i++) {
        const struct period_link *link = map_item(&review->links, i);
        char *sentence = forecast_sentence(&link->forecast, review->query.zone);
        char *line = memory_printf("%s %s: %s", link_label(review->catalog->names, link->key.link),
                                   way_text(link->key.direction), sentence);

        print_paragraph(out, line);
        free(sentence);
        free(line);
    }
}

static void print_causes(const struct period_review *review, FILE *out)
{
    const struct names *names = review->catalog->names;
    struct table table = {0};
    char text[TIME_TEXT_SIZE];

    add_columns(&table, 1, (const char *[]){"USER", "FULL", "EPISODES", NULL});
    add_columns(&table, SIZE_MAX, (const char *[]){"LONGEST BEGAN", "ON", "PROGRAM", "JOB", NULL});
    for (size_t i = 0; i < query_rows_kept(&review->query, review->causes.count); i++) {
        const struct period_cause *cause = map_item(&review->causes, i);
        const struct episode *longest = cause->longest;

        if (cause->key.user)
            table_add_text(&table, names_text(names, cause->key.user));
        else if (cause->key.team)
            table_add_cell(&table, "(team %s)", names_text(names, cause->key.team));
        else
            table_add_cell(&table, "(%s)", reason_name(cause->key.reason) ?: "no one user");
        table_add_text(&table, length_text(span_set_overlap(&cause->full, ALL_TIME), text));
        table_add_cell(&table, "%zu", cause->full.count);
        table_add_text(&table, local_time_format(review->query.zone, longest->span.start_ns, text));
        table_add_cell(&table, "%s %s", link_label(names, longest->series->key.link),
                       way_text(longest->series->key.direction));
        table_add_text(&table, names_text(names, longest->causes->values[CAUSE_PROGRAM]));
        table_add_text(&table, names_text(names, longest->causes->values[CAUSE_JOB]));
    }
    fputs("\nWho filled the links\n", out);
    table_print(&table, out);
}

static void add_comparison(struct table *table, const struct period_review *review,
                           const struct compared *row)
{
    const double now_bps = period_bps(review, row->in, THIS_PERIOD),
                 before_bps = period_bps(review, row->in, PREVIOUS_PERIOD);

    table_add_bytes(table, (double)row->in[THIS_PERIOD].bytes);
    table_add_rate(table, now_bps);
    table_add_rate(table, before_bps);
    add_change(table, now_bps, before_bps);
}

static const char *const comparison_headings[] = {"BYTES", "AVERAGE", "BEFORE", "CHANGE", NULL};

static void print_changed(const struct period_review *review, bool grew, FILE *out)
{
    const struct query *query = &review->query;
    const struct compared *row;
    struct table table = {0};
    char text[VALUE_TEXT_SIZE];

    if (!period_changed(review, grew, 0))
        return;
    report_add_headings(&table, query);
    add_columns(&table, 0, comparison_headings);
    for (size_t rank = 0; (row = period_changed(review, grew, rank)); rank++) {
        for (size_t i = 0; i < query->by_count; i++) {
            const char *value = group_text(review, row, i, text);

            if (row->unattributed && i + 1 == query->by_count)
                table_add_cell(&table, "%s%s(unattributed)", value ?: "", value ? " " : "");
            else
                table_add_text(&table, value);
        }
        add_comparison(&table, review, row);
    }
    fputs(!grew                                          ? "\nWho shrank\n"
          : review->periods[PREVIOUS_PERIOD].seconds > 0 ? "\nWho grew\n"
                                                         : "\nWho moved the most\n",
          out);
    table_print(&table, out);
}

/* A row's values are its two sites. */
static const struct compared *find_pair(const struct comparison *sites, name_id from, name_id to)
{
    for (size_t i = 0; i < sites->row_count; i++)
        if (!memcmp(sites->rows[i].values, (name_id[]){from, to}, 2 * sizeof from))
            return &sites->rows[i];
    return NULL;
}

static void add_matrix(struct table *table, const struct period_review *review,
                       const name_id *sites, size_t count)
{
    const bool has_previous = review->periods[PREVIOUS_PERIOD].seconds > 0;

    table_add_column(table, "FROM \\ TO", ALIGN_LEFT);
    for (size_t to = 0; to < count; to++) {
        table_add_column(table, names_text(review->catalog->names, sites[to]) ?: "-", ALIGN_RIGHT);
        if (has_previous)
            table_add_column(table, "", ALIGN_RIGHT);
    }
    for (size_t from = 0; from < count; from++) {
        table_add_text(table, names_text(review->catalog->names, sites[from]));
        for (size_t to = 0; to < count; to++) {
            const struct compared *pair = find_pair(&review->sites, sites[from], sites[to]);

            if (pair)
                table_add_bytes(table, (double)pair->in[THIS_PERIOD].bytes);
            else
                table_add_text(table, NULL);
            if (pair && has_previous)
                add_change(table, period_bps(review, pair->in, THIS_PERIOD),
                           period_bps(review, pair->in, PREVIOUS_PERIOD));
            else if (has_previous)
                table_add_text(table, "");
        }
    }
}

static void add_pairs(struct table *table, const struct period_review *review)
{
    report_add_headings(table, &review->sites.query);
    add_columns(table, 0, comparison_headings);
    for (size_t i = 0; i < query_rows_kept(&review->query, review->sites.row_count); i++) {
        const name_id *ends = review->sites.rows[i].values;

        table_add_text(table, names_text(review->catalog->names, ends[0]));
        table_add_text(table, names_text(review->catalog->names, ends[1]));
        add_comparison(table, review, &review->sites.rows[i]);
    }
}

static void print_sites(const struct period_review *review, FILE *out)
{
    struct map sites = SET_OF(name_id);
    struct table table = {0};

    for (size_t i = 0; i < review->sites.row_count; i++)
        for (size_t end = 0; end < 2; end++)
            map_add(&sites, (const name_id *)review->sites.rows[i].values + end);
    if (sites.count > MATRIX_SITES_MAX)
        add_pairs(&table, review);
    else if (sites.count > 1)
        add_matrix(&table, review, (const name_id *)sites.items, sites.count);
    if (table.column_count) {
        fputs("\nFrom site to site\n", out);
        table_print(&table, out);
    }
    map_release(&sites);
}

static void print_copies(const struct period_review *review, FILE *out)
{
    const struct names *names = review->catalog->names;
    struct table table = {0};

    add_columns(&table, 2,
                (const char *[]){"DATASET", "TO", "COPIES", "BYTES", "BEYOND ONE COPY", NULL});
    table_add_column(&table, "USERS", ALIGN_LEFT);
    for (size_t i = 0; i < query_rows_kept(&review->query, review->repeated.count); i++) {
        const struct repeated_copy *copy = map_item(&review->repeated, i);
        char users[256] = "";

        table_add_text(&table, names_text(names, copy->key.dataset));
        table_add_text(&table, names_text(names, copy->key.dst_site));
        table_add_cell(&table, "%zu", copy->copies);
        table_add_bytes(&table, (double)copy->bytes);
        table_add_bytes(&table, (double)(copy->bytes - copy->largest_bytes));
        for (size_t k = 0; k < MIN_OF(copy->user_count, (size_t)USERS_NAMED_MAX); k++)
            text_list_add(users, sizeof users, names_text(names, copy->users[k]) ?: "-");
        if (copy->user_count > USERS_NAMED_MAX)
            table_add_cell(&table, "%s and %zu more", users, copy->user_count - USERS_NAMED_MAX);
        else
            table_add_text(&table, users);
    }
    fputs("\nDatasets copied to one site more than once\n", out);
    table_print(&table, out);
}

/* Two columns an hour, darker with the load. */
static void print_heat_map(const struct period_review *review, const struct period_link *link,
                           FILE *out)
{
    enum { LEVELS = 5 };
    static const char *const days[] = {"Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"};
    static const char *const shades[][LEVELS] = {{"..", "--", "++", "**", "##"},
                                                 {"··", "░░", "▒▒", "▓▓", "██"}};
    const char *const *shade = shades[terminal_has_unicode()];
    double most_bps = 0;
    char rate[UNIT_TEXT_SIZE];

    for (size_t hour = 0; hour < HOURS_A_WEEK; hour++)
        most_bps = fmax(most_bps, hour_of_week_bps(&link->hours[hour]));
    if (most_bps <= 0)
        return;
    fputc('\n', out);
    print_line(out, "%s %s by hour of the week (%s); %s is up to %s, %s under a fifth of that",
               link_label(review->catalog->names, link->key.link), way_text(link->key.direction),
               time_zone_name(review->query.zone), shade[LEVELS - 1], rate_format(most_bps, rate),
               shade[0]);
    fputs("     00    03    06    09    12    15    18    21\n", out);
    for (size_t day = 0; day < COUNT_OF(days); day++) {
        fprintf(out, "%s |", days[day]);
        for (size_t hour = 24 * day; hour < 24 * (day + 1); hour++) {
            const double bps = hour_of_week_bps(&link->hours[hour]);

            fputs(isnan(bps) ? "  " : shade[MIN_OF((int)(LEVELS * bps / most_bps), LEVELS - 1)],
                  out);
        }
        fputs("|\n", out);
    }
}

static void print_table(const struct period_review *review, FILE *out)
{
    print_period(review, THIS_PERIOD, out);
    print_period(review, PREVIOUS_PERIOD, out);
    if (review->links.count)
        print_links(review, out);
    if (review->causes.count)
        print_causes(review, out);
    print_changed(review, true, out);
    print_changed(review, false, out);
    print_sites(review, out);
    if (review->repeated.count)
        print_copies(review, out);
    for (size_t i = 0; i < review->links.count; i++)
        print_heat_map(review, map_item(&review->links, i), out);
    print_completeness(review->catalog->warnings, out);
}

static enum exit_status run(struct invocation *invocation, struct error *err)
{
    const struct review_options *options = invocation->options;
    FILE *out = invocation->out;
    struct period_review review;
    const int result =
        period_review_make(&review, &invocation->traffic, &invocation->query,
                           options->threshold > 0 ? options->threshold : WHY_THRESHOLD_DEFAULT,
                           invocation->groups_max, err);

    invocation->too_costly = result == PERIOD_TOO_LARGE;
    if (result == 0 && invocation->format == FORMAT_JSON)
        answer_write(period_review_json(&review), out);
    else if (result == 0 && invocation->format == FORMAT_CSV)
        print_csv(&review, out);
    else if (result == 0)
        print_table(&review, out);
    period_review_release(&review);
    return result == PERIOD_WRONG_QUERY ? EXIT_USAGE : result < 0 ? EXIT_FAILED : EXIT_DONE;
}

static const struct option_spec options[] = {
    {"threshold", "PERCENT", why_parse_threshold, offsetof(struct review_options, threshold),
     "the part of its speed at which a link is full; default: 90%"},
    {0},
};

const struct command review_command = {
    .name = "review",
    .brief = "a week or month against the one before, and when links will be full",
    .usage =
        {
            .synopsis = "probe-decode review INPUT... [OPTION]...",
            .summary = "Compares a period with the one before: hours full and their causes, who "
                       "grew, traffic\n"
                       "between sites, datasets copied more than once, load by hour of the week, "
                       "and when each\n"
                       "link's 95th percentile reaches its speed. The default is the last seven "
                       "days of data.",
            .examples = "probe-decode review data --week last --time-zone Europe/Oslo\n"
                        "probe-decode review data --month 2026-03 --by team --where link=ny-wan",
        },
    .traits = USES_ROLLUPS | READS_INPUTS | LIMITS_ROWS | TAKES_BY | NAMES_WEEK | NAMES_MONTH,
    .lookback_ns = PERIOD_MAX_NS + FORECAST_HISTORY_NS,
    .lookahead_ns = EPISODE_LOOKAHEAD_NS,
    .options = options,
    .options_size = sizeof(struct review_options),
    .run = run,
};
