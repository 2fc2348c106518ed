#include "proto/text/json_object.h"
#include "proto/text/output.h"
#include "tests/unit/checks.h"

#define SOCKET                                                                                    \
    "{\"type\":\"socket\",\"host\":\"h\",\"proto\":6,\"local\":\"10.2.0.7:40112\",\"remote\":\"[" \
    "fd00::9]:873\",\"start\":1772460000.25,\"uid\":1207,\"job\":null,\"nfs\":true,\"sent\":912}"
#define COUNTER                                                                              \
    "{\"type\":\"counter\",\"link\":\"l\",\"time\":60,\"in_octets\":1234567,\"out_octets\":" \
    "18446744073709551615}"
#define USAGE                                                                                \
    "{\"type\":\"usage\",\"service\":\"s\",\"start\":0,\"end\":60,\"src_site\":\"a\",\"dst_" \
    "site\":\"b\",\"user\":\"u\",\"bytes\":5}"

static struct names *names;
static struct error err;
static struct text_record last;
static size_t found_count, damage_count;

static void on_found(void *context, const struct text_record *record)
{
    (void)context;
    last = *record;
    found_count++;
}

static void on_damaged(void *context, const char *message)
{
    (void)context;
    error_format(&err, "%s", message);
    damage_count++;
}

/* Gives the id of the last record. */
static uint64_t read_text(const char *text, size_t records, size_t damaged)
{
    FILE *in = fmemopen((void *)text, strlen(text), "r");

    found_count = damage_count = 0;
    assert_true(text_records_recognise(text, strlen(text)));
    text_records_read(in, names, &(struct text_visitor){.found = on_found, .damaged = on_damaged});
    fclose(in);
    if (found_count != records || damage_count != damaged)
        fail_msg("%.300s: %zu records, %zu errors: %s", text, found_count, damage_count,
                 err.message);
    return last.id;
}

TEST(layout_and_spelling_do_not_change_a_record)
{
    static const char *const cases[] = {
        "\xef\xbb\xbf# a comment\r\n\r\n" SOCKET "\r\n" COUNTER, "[" SOCKET "," COUNTER "]",
        SOCKET COUNTER,
        "[\n" SOCKET
        ",\n {\n \"Link\": \"\\u006c\",\n \"x\": [{\"y\": \"}\\\"\"}], \"type\": \"Counter\",\n"
        "\"out_octets\": 18446744073709551615, \"in_octets\": \"1234567\", \"time\": \"1970-01-01 "
        "01:01+01\"\n}\n]",
        "Port counters;;\n;;\nOut Octets;LINK;note;time;in_octets\n1;k;;0;1\n;;;\n"
        "18446744073709551615; l ;\"a;\nb\";60;\"1.234.567,00\"\n"};
    const uint64_t id = read_text(COUNTER, 1, 0);

    assert_int_equal(last.counter.out_octets, UINT64_MAX);
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(read_text(cases[i], 2, 0), id);

    char *long_line = memory_printf("[%s,%*s]", SOCKET, (1 << 20) - 100, COUNTER);
    assert_int_equal(read_text(long_line, 2, 0), id);
    free(long_line);
}

TEST(damage_is_named_and_costs_one_record)
{
    static const char *const cases[][2] = {
        {"{\"type\":\"soc\n" COUNTER, "line 1: the record is cut short"},
        {"{\"type\":\n" COUNTER, "line 1: the record is cut short"},
        {"[" COUNTER ",", "no closing ]"},
        {COUNTER "\n{\"type\":\"sock\"}", "line 2: unknown type 'sock'"},
        {COUNTER "\n{\"type\":\"usage\"}", "needs \"end\""},
        {"{\"type\":\"batch\"}\n{\"type\":\"flow\"}\n" COUNTER, "not input"},
        {"time,link,in_octets,out_octets\n0,l,1.2E+13,1\n0,l,1,1",
         "line 2: in_octets: '1.2E+13' has lost digits"},
        {"time,link,in_octets,out_octets\n0,l,1,234,1\n0,l,1,1", "line 2: the row has 5 cells"}};

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        read_text(cases[i][0], 1, 1);
        assert_contains(err.message, cases[i][1]);
    }
    assert_false(text_records_recognise("[site ny]\n", 10));
}

static void check_reads_back(json_t *object)
{
    const uint64_t id = last.id;
    char *text = json_dumps(object, 0);

    assert_int_equal(read_text(text, 1, 0), id);
    free(text);
    json_decref(object);
}

TEST(printed_records_read_back_with_their_id)
{
    read_text(SOCKET, 1, 0);
    assert_string_equal(names_text(names, last.socket.user), "1207");
    assert_int_equal(last.socket.start_ns, 1772460000250000000);
    assert_int_equal(last.socket.flags, SOCKET_HAS_SENT | SOCKET_HAS_UID | SOCKET_NFS);
    check_reads_back(socket_record_json(&last.socket, names));
    read_text(USAGE, 1, 0);
    check_reads_back(usage_record_json(&last.usage, names));
    read_text(COUNTER, 1, 0);
    check_reads_back(counter_record_json(&last.counter, names));
}

TEST(the_fast_path_agrees_with_jansson)
{
    static const char *const lines[] = {SOCKET, COUNTER, USAGE};
    static const char alphabet[] = "0019.eE-\"\\,:{}[] \tnT\x01\xc3";
    struct json_scanner scanner = {0}; /* remembers each line when it meets the next */
    size_t compared = 0;

    for (int round = 0; round < 30000; round++) {
        const char *line = lines[random_below(COUNT_OF(lines))];
        const size_t size = strlen(line);
        char *text = memcpy(memory_alloc(size + 1 + TEXT_SLACK_BYTES, 1), line, size);
        struct text_record general, fast;

        for (uint64_t changes = 1 + random_below(2); changes > 0; changes--)
            text[random_below(size)] = alphabet[random_below(sizeof alphabet - 1)];

        const enum text_status status = text_json_parse_general(text, size, names, &general, &err);
        if (text_json_scan_flat(&scanner, text, size)) {
            assert_int_equal(text_fields_parse(&scanner.fields, names, &fast, &err), status);
            if (status == TEXT_GOOD)
                assert_memory_equal(&fast, &general, sizeof fast);
            compared += status == TEXT_GOOD;
        }
        free(text);
    }
    assert_true(compared > 500);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(layout_and_spelling_do_not_change_a_record),
        cmocka_unit_test(damage_is_named_and_costs_one_record),
        cmocka_unit_test(printed_records_read_back_with_their_id),
        cmocka_unit_test(the_fast_path_agrees_with_jansson),
    };

    names = names_new();

    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    names_free(names);
    return failures;
}
