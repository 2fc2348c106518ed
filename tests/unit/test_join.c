#include <netinet/in.h>

#include "decoder/facts/rollup.h"
#include "decoder/join/join.h"
#include "proto/writer.h"
#include "tests/unit/checks.h"

#define START (1772460000 * NS_PER_SECOND)
#define INTERVAL_NS (10 * NS_PER_SECOND)

/* Even hosts are at ny, and odd ones at chi. */
enum { CLIENT, SERVER, SITES = 2, HOSTS = 6, FLOWS_MAX = 40 };

static struct config *config;
static struct names *names;
static struct warnings warnings;
static struct catalog *catalog;
static struct batch_writer *probes[SITES], *agents[HOSTS];
static struct rollup facts[FACT_KIND_COUNT];
static struct unmatched unmatched;
static struct error err;

/* The input */

static name_id name(const char *text)
{
    return names_add(names, text);
}

static name_id site(int index)
{
    return name(index % SITES ? "chi" : "ny");
}

static name_id host_name(int host)
{
    return name((char[]){'h', (char)('0' + host), '\0'});
}

static struct addr address(int host)
{
    return addr_from_ipv4((uint8_t[]){10, (uint8_t)(1 + host % SITES), 0, (uint8_t)host});
}

static struct flow_side side(uint64_t bytes)
{
    return (struct flow_side){{bytes, bytes - 14, 1, 0}, 1000, 8999, 0x12};
}

static struct flow flow(int client, int server, uint16_t port, uint64_t bytes)
{
    return (struct flow){.addr = {address(client), address(server)},
                         .port = {port, 873},
                         .path = (uint32_t)client % SITES,
                         .proto = IPPROTO_TCP,
                         .opening = OPENING_HANDSHAKE,
                         .side = {side(bytes), side(100)}};
}

static struct socket_record record(const struct flow *of, int end, int interval, const char *user)
{
    return (struct socket_record){.local = of->addr[end],
                                  .remote = of->addr[!end],
                                  .local_port = of->port[end],
                                  .remote_port = of->port[!end],
                                  .start_ns = START + interval * INTERVAL_NS + NS_PER_SECOND,
                                  .end_ns = START + interval * INTERVAL_NS + 9 * NS_PER_SECOND,
                                  .sent = 1000,
                                  .user = name(user),
                                  .proto = IPPROTO_TCP,
                                  .role = end ? ROLE_SERVER : ROLE_CLIENT,
                                  .flags = SOCKET_HAS_SENT | SOCKET_HAS_RECEIVED};
}

static int add_to_catalog(void *context, const struct batch_header *header, const void *frames,
                          size_t size, struct error *cause)
{
    (void)context, (void)header, (void)cause;
    catalog_add_batch_bytes(catalog, "memory", frames, size);
    return 0;
}

static void send_batch(struct batch_writer **writer, int interval, struct batch_header header,
                       struct batch_rows rows)
{
    *writer = *writer ?: batch_writer_new((struct batch_sink){add_to_catalog, NULL});
    header.start_ns = START + interval * INTERVAL_NS;
    header.end_ns = header.start_ns + INTERVAL_NS;
    header.interval_ns = INTERVAL_NS;
    assert_int_equal(batch_writer_write(*writer, names, &header, &rows, &err), 0);
}

/* Beside the flows, each batch has 60 bytes that are not IP. Gives its total. */
static uint64_t send_flows(int at, int interval, const struct flow *flows, size_t count)
{
    const struct flow_path paths[] = {{.site = {site(0), site(1)}, .vlan = VLAN_NONE},
                                      {.site = {site(1), site(0)}, .vlan = VLAN_NONE}};
    const struct tally arp = {{60, 0, 1, 0}, name("arp"), .kind = TALLY_NON_IP};
    struct batch_header header = {.kind = SOURCE_PROBE,
                                  .source = site(at),
                                  .link = site(at),
                                  .site = site(at),
                                  .frames = 2 * count + 1,
                                  .bytes = arp.volume.bytes,
                                  .sample_max = 1};

    for (size_t i = 0; i < count; i++)
        header.bytes += flows[i].side[0].volume.bytes + flows[i].side[1].volume.bytes;
    send_batch(&probes[at], interval, header,
               (struct batch_rows){flows, count, paths, SITES, &arp, .tally_count = 1});
    return header.bytes;
}

static void send_records(int host, int interval, struct socket_record *records, size_t count)
{
    const struct addr own = address(host);

    for (size_t i = 0; i < count; i++)
        records[i].host = host_name(host);
    send_batch(
        &agents[host], interval,
        (struct batch_header){SOURCE_AGENT, host_name(host), .addresses = &own, .address_count = 1},
        (struct batch_rows){.sockets = records, .socket_count = count});
}

/* The last host has no agent, the others miss some sockets, and each probe misses some traffic. */
static uint64_t send_random_interval(int interval)
{
    static const char *const users[] = {"ann", "bob", "cy"};
    const size_t count = 1 + random_below(FLOWS_MAX);
    struct socket_record records[HOSTS][FLOWS_MAX];
    struct flow flows[FLOWS_MAX];
    size_t counts[HOSTS] = {0};
    uint64_t bytes = 0;

    for (size_t i = 0; i < count; i++) {
        const int client = (int)random_below(HOSTS);
        const int ends[] = {client, (client + 1 + SITES * (int)random_below(HOSTS)) % HOSTS};

        flows[i] = flow(client, ends[SERVER], (uint16_t)(40000 + i), 100 + random_below(9000));
        for (int end = 0; end < 2; end++)
            if (random_below(4))
                records[ends[end]][counts[ends[end]]++] =
                    record(&flows[i], end, interval, users[random_below(COUNT_OF(users))]);
    }
    for (int host = 0; host < HOSTS - 1; host++)
        send_records(host, interval, records[host], counts[host]);
    for (int at = 0; at < SITES; at++)
        bytes += send_flows(at, interval, flows, random_below(3) ? count : 0);
    return bytes;
}

/* The output */

static void on_fact(void *context, enum fact_kind kind, const struct fact *fact)
{
    rollup_add(&((struct rollup *)context)[kind], fact);
}

static void on_shares(void *context, const struct share *shares, size_t count)
{
    for (size_t i = 0; i < count; i++)
        on_fact(context, FACT_SHARE, &(struct fact){.share = shares[i]});
}

static void init_facts(struct rollup *rollups)
{
    for (enum fact_kind kind = 0; kind < FACT_KIND_COUNT; kind++)
        rollup_init(&rollups[kind],
                    shape_columns(kind == FACT_SHARE ? SHAPE_FLOWS : fact_shape(kind)), 0);
}

static void release_facts(struct rollup *rollups)
{
    for (enum fact_kind kind = 0; kind < FACT_KIND_COUNT; kind++)
        rollup_release(&rollups[kind]);
}

static void join(int from, int to, struct rollup *into)
{
    const struct scan scan = {.range = {START + from * INTERVAL_NS, START + to * INTERVAL_NS},
                              .wanted = WANT(FACT_KIND_COUNT) - 1,
                              .scope = SCOPE_BOTH,
                              .needed = shape_columns(SHAPE_FLOWS),
                              .shares = on_shares,
                              .facts = on_fact,
                              .context = into};

    assert_int_equal(join_run(catalog, &scan, &unmatched, &err), 0);
}

static void join_all(int intervals)
{
    assert_int_equal(catalog_settle(catalog, &err), 0);
    join(0, intervals, facts);
}

/* The bytes of the facts of a kind, each called `it`, for which the condition holds. */
#define BYTES(kind, condition)                                      \
    ({                                                              \
        uint64_t sum = 0;                                           \
        struct fact it = fact_of_interval(NAME_NONE, 0);            \
                                                                    \
        for (size_t row = 0; row < facts[kind].rows.count; row++) { \
            rollup_get(&facts[kind], row, &it);                     \
            sum += (condition) ? it.share.volume.bytes : 0;         \
        }                                                           \
        sum;                                                        \
    })

static bool is_unmatched(struct addr addr)
{
    return map_find(&unmatched.hashes, &(uint32_t){unmatched_hash(&addr)});
}

static int set_up(void **state)
{
    (void)state;
    config = config_load(NULL, &err);
    names = names_new();
    catalog = catalog_new(config, names, &warnings);
    unmatched = UNMATCHED_NONE;
    init_facts(facts);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    for (int i = 0; i < SITES + HOSTS; i++) {
        struct batch_writer **writer = i < SITES ? &probes[i] : &agents[i - SITES];

        batch_writer_free(*writer);
        *writer = NULL;
    }
    release_facts(facts);
    map_release(&unmatched.hashes);
    catalog_free(catalog);
    warnings_release(&warnings);
    warnings = (struct warnings){0};
    names_free(names);
    config_free(config);
    return 0;
}

TEST(the_client_pays_both_ways_and_once)
{
    const struct flow copy = flow(0, 1, 40000, 5000);

    send_flows(0, 0, &copy, 1);
    send_flows(1, 0, &copy, 1);
    send_records(0, 0, (struct socket_record[]){record(&copy, CLIENT, 0, "ann")}, 1);
    send_records(1, 0, (struct socket_record[]){record(&copy, SERVER, 0, "root")}, 1);
    join_all(1);
    assert_int_equal(BYTES(FACT_SHARE, it.share.user == name("ann") &&
                                           it.share.peer_user == name("root") &&
                                           it.share.basis == BASIS_CLIENT),
                     2 * 5100);
    assert_int_equal(BYTES(FACT_SHARE, it.share.counted && it.share.link == site(0)), 5000);
    assert_int_equal(BYTES(FACT_SHARE, it.share.counted && it.share.link == site(1)), 100);
    assert_int_equal(BYTES(FACT_MOVER, it.role == MOVER_HOST && it.share.host == host_name(0)),
                     2 * 5100);
    assert_int_equal(facts[FACT_SUSPECT].rows.count, 0);
    assert_int_equal(facts[FACT_HEALTH].rows.count, 4);
    assert_int_equal(unmatched.hashes.count, 0);
    assert_int_equal(warnings.count, 0);
}

TEST(bytes_without_an_owner_have_a_reason_and_a_suspect)
{
    const struct flow flows[] = {flow(0, 1, 40000, 900), flow(2, 1, 40000, 1900)};
    const struct addr stranger = address(2);

    send_flows(0, 0, flows, 2);
    send_flows(0, 1, flows, 1);
    send_records(0, 0, NULL, 0);
    join_all(2);
    assert_int_equal(BYTES(FACT_SHARE, it.share.reason == REASON_NO_SOCKET), 1000);
    assert_int_equal(BYTES(FACT_SHARE, it.share.reason == REASON_PENDING), 1000);
    assert_int_equal(BYTES(FACT_SHARE, it.share.reason == REASON_NO_AGENT), 2000);
    assert_int_equal(BYTES(FACT_SUSPECT, it.share.host == host_name(0)), 2000);
    assert_int_equal(BYTES(FACT_SUSPECT, addr_equal(&it.address, &stranger)), 2000);
}

TEST(an_end_is_unmatched_without_a_record_of_the_same_moment)
{
    const struct flow flows[] = {flow(0, 1, 40000, 900), flow(2, 1, 40000, 1900)};
    struct socket_record skewed = record(&flows[1], CLIENT, 0, "bob");

    skewed.start_ns = START;
    skewed.end_ns = START + NS_PER_SECOND / 2;
    send_flows(0, 0, flows, 2);
    send_records(0, 0, (struct socket_record[]){record(&flows[0], CLIENT, 0, "ann")}, 1);
    send_records(2, 0, &skewed, 1);
    join_all(1);
    assert_int_equal(BYTES(FACT_SHARE, it.share.user == name("bob")), 2000);
    assert_true(is_unmatched(address(1)) && is_unmatched(address(2)));
    assert_int_equal(unmatched.hashes.count, 2);
}

TEST(a_blind_probe_makes_the_neighbouring_intervals_matter)
{
    const struct flow copy = flow(0, 1, 40000, 5000);

    send_flows(0, 0, NULL, 0);
    send_flows(1, 0, &copy, 1);
    join_all(1);
    assert_int_equal(BYTES(FACT_SHARE, it.share.counted), 5100);
    assert_true(is_unmatched(UNMATCHED_PROBES));
}

TEST(every_kind_of_fact_sums_to_the_batches)
{
    enum { INTERVALS = 12, NON_IP = INTERVALS * SITES * 60 };
    uint64_t seen = 0;

    for (int i = 0; i < INTERVALS; i++)
        seen += send_random_interval(i);

    /* The switch's readings cut tallies into pieces. */
    for (int64_t at_ns = START; at_ns < START + INTERVALS * INTERVAL_NS; at_ns += 3333 * NS_PER_MS)
        catalog_add_counter(catalog, &(struct counter_record){at_ns, .link = site(0)});
    join_all(INTERVALS);

    const uint64_t unowned = BYTES(FACT_SHARE, it.share.reason);

    assert_true(0 < unowned && unowned < seen - NON_IP);
    assert_true(BYTES(FACT_TALLY, span_length(it.share.active) < INTERVAL_NS) > 0);
    assert_int_equal(BYTES(FACT_TALLY, it.part == PART_SEEN), seen);
    assert_int_equal(BYTES(FACT_TALLY, it.part < PART_COUNT), seen);
    assert_int_equal(BYTES(FACT_TALLY, it.part == PART_NON_IP), NON_IP);
    assert_int_equal(BYTES(FACT_TALLY, it.part == PART_UNATTRIBUTED), unowned);
    assert_int_equal(BYTES(FACT_SUSPECT, it.share.reason), unowned);
    assert_int_equal(BYTES(FACT_SUSPECT, !it.share.reason),
                     BYTES(FACT_SHARE, it.share.basis == BASIS_SERVER));
    assert_int_equal(BYTES(FACT_SHARE, true), seen - NON_IP);
    assert_int_equal(BYTES(FACT_LOAD, true), seen - NON_IP);
    for (enum mover_role role = MOVER_WHOLE; role <= MOVER_PEER; role++)
        assert_int_equal(BYTES(FACT_MOVER, it.role == role), seen - NON_IP);
}

TEST(joining_in_pieces_equals_joining_whole)
{
    enum { INTERVALS = 30 };

    for (int i = 0; i < INTERVALS; i++)
        send_random_interval(i);
    join_all(INTERVALS);
    for (int longest = 1; longest <= 7; longest++) {
        struct rollup pieces[FACT_KIND_COUNT];

        init_facts(pieces);
        for (int to = INTERVALS, from; to > 0; to = from) {
            from = to - 1 - (int)random_below((uint64_t)MIN_OF(longest, to));
            join(from, to, pieces);
        }
        for (enum fact_kind kind = 0; kind < FACT_KIND_COUNT; kind++) {
            const struct map *whole = &facts[kind].rows;

            assert_true(whole->count > 0);
            assert_int_equal(pieces[kind].rows.count, whole->count);
            for (size_t i = 0; i < whole->count; i++) {
                const void *found = map_find(&pieces[kind].rows, map_item(whole, i));

                assert_non_null(found);
                assert_memory_equal(found, map_item(whole, i), whole->item_size);
            }
        }
        release_facts(pieces);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(the_client_pays_both_ways_and_once, set_up, tear_down),
        cmocka_unit_test_setup_teardown(bytes_without_an_owner_have_a_reason_and_a_suspect, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(an_end_is_unmatched_without_a_record_of_the_same_moment,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_blind_probe_makes_the_neighbouring_intervals_matter,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(every_kind_of_fact_sums_to_the_batches, set_up, tear_down),
        cmocka_unit_test_setup_teardown(joining_in_pieces_equals_joining_whole, set_up, tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
