/*
 * Any text as each kind of option value, as what the agent reads out of a process, and as rows
 * from ClickHouse. A value that is accepted must come back the same from the way we print it.
 */
#include <stdlib.h>

#include "agent/labels.h"
#include "common/collector_client.h"
#include "common/options.h"
#include "common/text.h"
#include "common/units.h"
#include "decoder/export/ipfix_output.h"
#include "decoder/facts/query.h"
#include "decoder/store/clickhouse/client.h"
#include "tests/fuzz/fuzz.h"

static void try_times(const char *text)
{
    char printed[TIME_TEXT_SIZE];
    int64_t value, again;
    struct error err;

    if (time_parse(text, &value, &err) == 0) {
        REQUIRE(value >= 0 && value <= TIME_MAX);
        REQUIRE(time_parse(time_format(value, printed), &again, &err) == 0 && again == value);
    }
    if (duration_parse(text, &value, &err) == 0) {
        REQUIRE(value >= 0 && value <= DURATION_MAX);
        REQUIRE(duration_parse(duration_format(value, printed), &again, &err) == 0);
        REQUIRE(again == value);
    }
    if (query_parse_time(NULL, text, &value, &err) == 0)
        REQUIRE(value >= 0 && value <= TIME_MAX);
    if (option_interval(text, &value, &err) == 0)
        REQUIRE(value > 0 && NS_PER_DAY % value == 0);
}

static void try_local_times(const char *text)
{
    static struct time_zone *zone;
    char printed[TIME_TEXT_SIZE];
    int64_t value, again;
    struct span period;
    struct error err;

    zone = zone ?: time_zone_open("America/Santiago", &err);
    REQUIRE(zone);
    if (query_parse_time(zone, text, &value, &err) == 0) {
        REQUIRE(time_parse(local_time_format(zone, value, printed), &again, &err) == 0);
        REQUIRE(again == value);
    }
    for (enum calendar_unit unit = CALENDAR_WEEK; unit <= CALENDAR_MONTH; unit++)
        if (calendar_parse_period(zone, unit, text, &period, &err) == 0)
            REQUIRE(period.start_ns >= 0 && period.end_ns <= TIME_MAX);
}

static void try_quantities(const char *text)
{
    char printed[UNIT_TEXT_SIZE];
    struct error err;
    uint64_t value;

    if (speed_parse(text, &value, &err) == 0)
        rate_format((double)value, printed);
    if (size_parse(text, &value, &err) == 0)
        bytes_format((double)value, printed);
    if (number_parse(text, 1, UINT16_MAX, &value, &err) == 0)
        REQUIRE(value >= 1 && value <= UINT16_MAX);
    if (amount_parse(text, &value, &err) == 0) {
        uint64_t again;

        REQUIRE(amount_parse(amount_format(value, printed), &again, &err) == 0 && again == value);
    }
    boolean_parse(text, &(bool){false}, &err);
    protocol_parse(text, &(uint8_t){0}, &err);
}

static void try_addresses(const char *text)
{
    char printed[ENDPOINT_TEXT_SIZE];
    struct prefix first, again;
    uint16_t port, port_again;
    struct error err;

    if (endpoint_parse(text, &first.addr, &port, &err) == 0) {
        endpoint_format(&first.addr, port, printed);
        REQUIRE(endpoint_parse(printed, &again.addr, &port_again, &err) == 0);
        REQUIRE(addr_equal(&first.addr, &again.addr) && port == port_again);
    }
    if (prefix_parse(text, &first, &err) == 0) {
        REQUIRE(prefix_parse(prefix_format(&first, printed), &again, &err) == 0);
        REQUIRE(addr_equal(&first.addr, &again.addr) && first.length == again.length);
    }
}

static void try_query(const char *text)
{
    struct names *names = names_new();
    struct query query = QUERY_DEFAULTS;
    struct error err;

    query_add_dimensions(&query, text, &err);
    query_add_condition(&query, text, names, &err);
    query_release(&query);
    names_free(names);
}

static void try_urls(const char *text)
{
    struct collector_url collector = {0};
    struct store_url store = {0};
    struct error err;

    if (collector_url_parse(text, &collector, &err) == 0)
        free(collector.base);
    if (store_url_parse(text, &store, &err) == 0) {
        REQUIRE(store.server_count > 0 && *store.database);
        REQUIRE(!strpbrk(store.database, "'\"`\\&; ") && !strpbrk(store.cluster, "'\"`\\&; "));
    }
    store_url_release(&store);
    ipfix_output_parse_target(text, &(struct ipfix_output_target){0}, &err);
}

static void try_response(const uint8_t *data, size_t size)
{
    struct names *names = names_new();
    struct response response = {0};

    buffer_put(&response.body, data, size);
    while (response_has_more(&response)) {
        response_name(&response, names);
        response_number(&response);
    }
    REQUIRE(response.at == size);
    buffer_release(&response.body);
    names_free(names);
}

static void check_label(const char *label)
{
    REQUIRE(!label || strlen(label) < LABEL_SIZE);
}

/* The text is the program's name, and the arguments follow its NUL. They need not end in one. */
static void try_labels(const char *text, const char *data, size_t size)
{
    const size_t skipped = MIN_OF(strlen(text) + 1, size);
    char label[LABEL_SIZE];

    check_label(label_script(text, data + skipped, size - skipped, label));
    check_label(label_job(data, size, label));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = memory_checked(strndup((const char *)data, size));
    char *printable = text_printable(text);

    REQUIRE(!strpbrk(printable, "\n\r\x1b"));
    text_width(printable);
    try_times(text);
    try_local_times(text);
    try_quantities(text);
    try_addresses(text);
    try_query(text);
    try_urls(text);
    try_response(data, size);
    try_labels(text, (const char *)data, size);
    free(printable);
    free(text);
    return 0;
}
