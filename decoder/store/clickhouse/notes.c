/* Notes, cut into minutes so that they share the rows' commits. */
#include "decoder/store/clickhouse/internal.h"

static const struct {
    const char *name;
    uint8_t figures;
} kinds[NOTE_KIND_COUNT] = {
    [NOTE_COVERAGE] = {"coverage", 1},
    [NOTE_GAP] = {"gap", 1},
    [NOTE_WARNING] = {"warning", 0},
    [NOTE_COUNTER] = {"counter", NOTE_FIGURES},
};

static void put_note(struct buffer *rows, const struct note *note, const struct commit *minute,
                     const struct names *names)
{
    const struct span part = span_intersect(note->span, commit_span(minute));

    buffer_put_number(rows, (uint64_t)minute->period);
    buffer_put_number(rows, (uint64_t)minute->version);
    buffer_put_text(rows, kinds[note->kind].name);
    buffer_put_text(rows, names_text(names, note->link));
    buffer_put_text(rows, names_text(names, note->name));
    buffer_put_text(rows, names_text(names, note->text));
    buffer_put(rows, &part, sizeof part);
    buffer_put(rows, &kinds[note->kind].figures, 1);
    buffer_put(rows, note->figures, kinds[note->kind].figures * sizeof *note->figures);
}

/* They lie beside the commits, so that neither is there without the other. */
int clickhouse_write_notes(struct client *client, const struct store_write *write,
                           struct error *err)
{
    struct buffer rows = {0};
    int result = 0;

    for (size_t i = 0; write->notes && i < write->notes->count; i++) {
        const struct note *note = &write->notes->items[i];
        const struct commit_list minutes =
            commits_within(&write->commits, UNIT_MINUTE, span_round_out(note->span, NS_PER_MINUTE));

        for (size_t k = 0; k < minutes.count; k++)
            put_note(&rows, note, &minutes.items[k], write->names);
    }
    if (rows.size)
        result = client_ask(client, (struct request){.rows = &rows}, err,
                            "INSERT INTO facts%s (period, version, kind, link, name, text, "
                            "start_ns, end_ns, figures) FORMAT RowBinary",
                            local_suffix(client));
    buffer_release(&rows);
    return result;
}

/* The server joins whole minutes into runs, so that an unbroken year is few rows. */
#define RUNS                                                                                \
    "SELECT a, b, link, name, text, [figure] FROM (SELECT link, name, text, figures[1] AS " \
    "figure, "                                                                              \
    "sum(end_ns - start_ns) = max(end_ns) - min(start_ns) AS whole, "                       \
    "if(whole, [min(start_ns)], groupArray(start_ns)) AS starts, "                          \
    "if(whole, [max(end_ns)], groupArray(end_ns)) AS ends",                                 \
        "GROUP BY link, name, text, figure, intDiv(period, 86400)) "                        \
        "ARRAY JOIN starts AS a, ends AS b ORDER BY a"

/* Before and after FROM and WHERE. Each gives a note's start, end, link, name, text and figures. */
static const char *const selects[NOTE_KIND_COUNT][2] = {
    [NOTE_COVERAGE] = {RUNS},
    [NOTE_GAP] = {RUNS},
    [NOTE_WARNING] = {"SELECT min(start_ns) AS a, max(end_ns), link, name, argMin(text, start_ns), "
                      "[uniqExact(text)]",
                      "GROUP BY name, link ORDER BY a, name, link"},
    [NOTE_COUNTER] = {"SELECT start_ns, end_ns, link, name, text, figures", ""},
};

static int64_t response_time(struct response *response)
{
    const uint64_t time_ns = response_number(response);

    return (int64_t)MIN_OF(time_ns, (uint64_t)TIME_MAX);
}

static struct note response_note(struct response *response, enum note_kind kind,
                                 struct names *names)
{
    struct note note = {.kind = kind};
    uint8_t count;

    note.span.start_ns = response_time(response);
    note.span.end_ns = response_time(response);
    note.link = response_name(response, names);
    note.name = response_name(response, names);
    note.text = response_name(response, names);
    response_take(response, &count, 1);
    response->cut |= count > NOTE_FIGURES;
    response_take(response, note.figures, MIN_OF(count, NOTE_FIGURES) * sizeof *note.figures);
    return note;
}

int clickhouse_read_notes(struct store *store, enum note_kind kind, struct span span,
                          const struct commit_list *commits, struct names *names,
                          struct notes *notes, struct error *err)
{
    const struct commit_list minutes =
        commits_within(commits, UNIT_MINUTE, span_round_out(span, NS_PER_MINUTE));
    struct client *client = &((struct clickhouse_store *)store)->client;
    struct selection kept = {0};

    for (size_t i = 0; i < minutes.count; i++)
        if (minutes.items[i].state != COMMIT_GONE)
            selection_add(&kept, &minutes.items[i]);
    if (!kept.versions.size)
        return 0;

    const int result = client_ask(client, (struct request){.versions = &kept.versions}, err,
                                  "%s FROM facts WHERE kind = '%s' AND end_ns > %" PRId64
                                  " AND start_ns < %" PRId64 " AND " WANTED_SQL " %s",
                                  selects[kind][0], kinds[kind].name, span.start_ns, span.end_ns,
                                  PERIODS_OF(kept.span), selects[kind][1]);

    buffer_release(&kept.versions);
    while (response_has_more(&client->response)) {
        const struct note note = response_note(&client->response, kind, names);

        notes_add(notes, &note);
    }
    return result < 0 ? -1 : client_check_response(client, err);
}
