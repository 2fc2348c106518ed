#include "proto/text/json_counters.h"

#include <jansson.h>
#include <stdlib.h>

#include "common/memory.h"
#include "proto/text/json_object.h"

enum { CELLS_MAX = 32 };

/* A row, with the texts that it points to. */
struct json_row {
    struct counter_row row;
    struct heading headings[CELLS_MAX];
    char *names[CELLS_MAX], *cells[CELLS_MAX];
};

static void add_cell(struct json_row *it, const char *name, json_t *value)
{
    const size_t at = it->row.count;
    char number[JSON_NUMBER_TEXT_SIZE];

    if (at == CELLS_MAX || !value)
        return;
    it->headings[at] = heading_parse(it->names[at] = memory_strdup(name));
    if (it->headings[at].role == HOLDS_OTHER) {
        free(it->names[at]);
        return;
    }

    const struct text_value text = text_json_value(value, number);

    it->cells[it->row.count++] = text.size ? memory_strdup(text.text) : NULL;
}

static void add_cells(struct json_row *it, json_t *object)
{
    const char *name;
    json_t *value;

    json_object_foreach(object, name, value) add_cell(it, name, value);
}

static void give_row(struct counter_table *table, struct json_row *it, size_t line)
{
    it->row = (struct counter_row){line, it->row.count, it->headings, it->cells, ',', true};
    it->row.has_one_value = !counter_row_has_both_totals(&it->row);
    counter_table_add(table, &it->row);
    for (; it->row.count; it->row.count--) {
        free(it->names[it->row.count - 1]);
        free(it->cells[it->row.count - 1]);
    }
}

/* {"fields":{"ifHCInOctets":1,...},"name":"interface","tags":{"ifName":"Et1"},"timestamp":1} */
static void add_metric(struct counter_table *table, json_t *metric, size_t line)
{
    struct json_row row = {0};

    add_cell(&row, "time", json_object_get(metric, "timestamp"));
    add_cells(&row, json_object_get(metric, "tags"));
    add_cells(&row, json_object_get(metric, "fields"));
    give_row(table, &row, line);
}

static void add_sample(struct counter_table *table, json_t *series, json_t *sample, size_t line)
{
    struct json_row row = {0};

    add_cell(&row, "time", json_array_get(sample, 0));
    add_cell(&row, "_value", json_array_get(sample, 1));
    add_cells(&row, json_object_get(series, "metric"));
    give_row(table, &row, line);
}

/*
 * {"metric":{"__name__":"ifHCInOctets","ifName":"Et1"},"values":[[1772460000,"1"],...]}
 * An instant query's has one "value" instead.
 */
static void add_series(struct counter_table *table, json_t *series, size_t line)
{
    json_t *sample = json_object_get(series, "value");
    size_t i;

    if (sample)
        add_sample(table, series, sample, line);
    json_array_foreach(json_object_get(series, "values"), i, sample)
        add_sample(table, series, sample, line);
}

/* {"tags":{"ifName":"Et1"},"columns":["time","ifHCInOctets",...],"values":[[1,2,...],...]} */
static void add_table(struct counter_table *table, json_t *series, size_t line)
{
    json_t *values, *column;
    size_t i, k;

    json_array_foreach(json_object_get(series, "values"), i, values)
    {
        struct json_row row = {0};

        add_cells(&row, json_object_get(series, "tags"));
        json_array_foreach(json_object_get(series, "columns"), k, column)
            add_cell(&row, json_string_value(column) ?: "", json_array_get(values, k));
        give_row(table, &row, line);
    }
}

/* Telegraf's metrics, and the answers of Prometheus and of InfluxQL. */
static bool add_object(struct counter_table *table, json_t *object, size_t line)
{
    json_t *metrics = json_object_get(object, "metrics");
    json_t *series = json_object_get(json_object_get(object, "data"), "result");
    json_t *results = json_object_get(object, "results"), *result, *item;
    const bool is_metric = json_is_object(json_object_get(object, "fields"));
    size_t i, k, tables = 0;

    if (is_metric)
        add_metric(table, object, line);
    json_array_foreach(metrics, i, item) add_metric(table, item, line);
    json_array_foreach(series, i, item) add_series(table, item, line);
    json_array_foreach(results, i, result)
    {
        json_array_foreach(json_object_get(result, "series"), k, item) add_table(table, item, line);
        tables += k;
    }
    return is_metric || json_array_size(metrics) || json_array_size(series) || tables;
}

bool counter_table_add_json(struct counter_table *table, const char *text, size_t size, size_t line)
{
    json_t *object = text_json_load(text, size, &(struct error){0});
    const bool known = !json_object_get(object, "type") && add_object(table, object, line);

    json_decref(object);
    return known;
}
