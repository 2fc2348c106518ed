#include <zstd.h>

#include "common/timestamp.h"
#include "proto/reader.h"
#include "proto/writer.h"
#include "tests/unit/checks.h"

#define START (1772460000 * NS_PER_SECOND)

static struct names *names;
static struct batch_reader *reader;
static struct error err;
static uint8_t file[16 << 20], plain[1 << 16];
static size_t file_size, place_count, damage_count;
static struct batch_place places[16];
static bool sink_fails;
static const struct batch_header header = {.kind = SOURCE_PROBE,
                                           .start_ns = START,
                                           .end_ns = START + NS_PER_MINUTE,
                                           .interval_ns = NS_PER_MINUTE,
                                           .frames = 7};

static int append(void *context, const struct batch_header *first, const void *frames, size_t size,
                  struct error *cause)
{
    (void)context, (void)first;
    if (sink_fails)
        return error_set(cause, "disk full");
    memcpy(file + file_size, frames, size);
    file_size += size;
    return 0;
}

static void on_found(void *context, const struct batch_header *found,
                     const struct batch_counts *counts, struct batch_place place)
{
    (void)context, (void)found, (void)counts;
    places[place_count++] = place;
}

static void on_damaged(void *context, const char *message)
{
    (void)context;
    error_format(&err, "%s", message);
    damage_count++;
}

static void scan(void)
{
    place_count = damage_count = 0;
    batch_reader_scan(reader, file, file_size, &(struct batch_visitor){on_found, on_damaged, NULL});
}

static const struct loaded_batch *load(size_t index)
{
    return batch_reader_load(reader, file + places[index].offset, places[index], &err);
}

static void read_sample(void)
{
    FILE *in = fopen(SAMPLES "/version1.pb.zst", "r");

    assert_non_null(in);
    file_size = fread(file, 1, sizeof file, in);
    fclose(in);
}

/* As `zstd -dc | zstd` does: one frame that does not state its size. */
static void repack(const void *content, size_t size)
{
    ZSTD_CCtx *zstd = ZSTD_createCCtx();

    ZSTD_CCtx_setParameter(zstd, ZSTD_c_contentSizeFlag, 0);
    file_size = ZSTD_compress2(zstd, file, sizeof file, content, size);
    ZSTD_freeCCtx(zstd);
}

static void make_random_flow(struct flow *flow, uint32_t number)
{
    flow->addr[0] = addr_from_ipv4(&number);
    flow->addr[1].words[random_below(2)] = random_below(50);
    flow->port[0] = (uint16_t)random_next();
    flow->port[1] = (uint16_t)random_below(3);
    flow->proto = (uint8_t)random_below(2);
    flow->opening = (uint8_t)random_below(3);
    flow->encrypted = random_below(2);
    for (struct flow_side *side = flow->side; side < flow->side + 2; side++) {
        if (random_below(4) == 0)
            continue;
        side->volume = (struct volume){random_next() >> random_below(64), random_below(9999),
                                       1 + random_below(99), (double)random_below(3)};
        side->first_ms = (uint32_t)random_below(60000);
        side->last_ms = side->first_ms + (uint32_t)random_below(60000 - side->first_ms);
        side->tcp_flags = (uint8_t)random_next();
    }
}

TEST(random_flows_come_back_exactly_in_parts)
{
    enum { COUNT = BATCH_ROWS_MAX + 1000 };
    struct flow *flows = memory_alloc(COUNT, sizeof *flows), flow;
    struct batch_writer *writer = batch_writer_new((struct batch_sink){append, NULL});
    const struct batch_rows rows = {.flows = flows,
                                    .flow_count = COUNT,
                                    .paths = &(struct flow_path){.vlan = VLAN_NONE},
                                    .path_count = 1};
    uint32_t seen = 0, number;

    file_size = 0;
    memset(&flow, 0, sizeof flow);
    for (uint32_t i = 0; i < COUNT; i++)
        make_random_flow(&flows[i], i);
    assert_int_equal(batch_writer_write(writer, names, &header, &rows, &err), 0);
    scan();
    assert_int_equal(place_count, 2);
    for (size_t part = 0; part < 2; part++) {
        assert_int_equal(load(part)->header.frames, part == 0 ? 7 : 0);
        for (; batch_reader_flows(reader, &flow, 1); seen++) {
            memcpy(&number, flow.addr[0].bytes + 12, sizeof number);
            assert_memory_equal(&flow, &flows[number], sizeof flow);
            flows[number].proto = UINT8_MAX; /* so that it cannot match twice */
        }
    }
    assert_int_equal(seen, COUNT);
    batch_writer_free(writer);
    free(flows);
}

TEST(a_failed_write_leaves_a_gap_and_is_counted)
{
    struct batch_writer *writer = batch_writer_new((struct batch_sink){append, NULL});

    file_size = 0;
    for (int i = 0; i < 4; i++) {
        sink_fails = i < 2;
        assert_int_equal(batch_writer_write(writer, names, &header, &(struct batch_rows){0}, &err),
                         -sink_fails);
    }
    scan();
    assert_int_equal(load(0)->header.sequence, 2);
    assert_int_equal(load(0)->header.loss.batches, 2);
    assert_int_equal(load(1)->header.loss.batches, 0);
    batch_writer_free(writer);
}

/* The sample was made by protoc and zstd from version1.txtpb. It never changes. */
TEST(version_1_reads_as_it_always_did)
{
    char text[ENDPOINT_TEXT_SIZE];
    struct socket_record socket;
    struct flow flows[2];

    read_sample();
    assert_true(batch_reader_recognise(reader, file, file_size));
    scan();

    const struct loaded_batch *batch = load(0);
    assert_string_equal(names_text(names, batch->header.link), "ny-wan");
    assert_int_equal(batch->header.loss.nic_frames, 3);
    assert_int_equal(batch->paths[0].vlan, 100);
    assert_int_equal(batch->tallies[0].volume.bytes, 120);
    assert_int_equal(batch_reader_flows(reader, flows, 2), 2);
    assert_string_equal(endpoint_format(&flows[0].addr[0], flows[0].port[0], text),
                        "10.2.0.7:40112");
    assert_string_equal(endpoint_format(&flows[1].addr[0], flows[1].port[0], text),
                        "[fd00:2::7]:5353");
    assert_string_equal(endpoint_format(&flows[1].addr[1], flows[1].port[1], text),
                        "[fd00:1::9]:53");
    assert_int_equal(flows[0].side[1].volume.bytes, 15140);
    assert_int_equal(flows[0].side[1].volume.ip_bytes, 15000);
    assert_int_equal(flows[0].side[0].last_ms, 9988);
    assert_int_equal(flows[0].side[1].first_ms, 120);
    assert_int_equal(flows[0].side[1].last_ms, 9990);
    assert_int_equal(flows[1].side[0].volume.ip_bytes, 62);
    assert_true(flows[1].side[0].volume.variance == 2.5);
    assert_int_equal(batch_reader_sockets(reader, &socket, 1), 1);
    assert_string_equal(names_text(names, socket.user), "quant1");
    assert_int_equal(socket.end_ns, START + 9991 * NS_PER_MS);
    assert_int_equal(socket.received, 14600);
    assert_int_equal(batch->usage[0].id, 77);
    assert_int_equal(batch->usage[0].end_ns, START + NS_PER_MINUTE);
    assert_int_equal(batch->counters[0].out_octets, UINT64_MAX);
}

TEST(other_rows_come_back_exactly)
{
    static struct socket_record sockets[300], read_back[300];
    struct batch_writer *writer = batch_writer_new((struct batch_sink){append, NULL});

    read_sample();
    scan();

    const struct loaded_batch *batch = load(0);
    const struct usage_record usage = batch->usage[0];
    const struct counter_record counter = batch->counters[0];
    for (size_t i = 0; i < COUNT_OF(sockets); i++) {
        sockets[i].local.words[1] = sockets[i].sent = random_next();
        sockets[i].start_ns = START + (int64_t)random_below(9999) * NS_PER_MS;
        sockets[i].end_ns = i % 2 ? TIME_MAX : sockets[i].start_ns;
        sockets[i].user = names_add(names, i % 3 ? "quant2" : NULL);
    }

    const struct batch_rows rows = {.sockets = sockets,
                                    .socket_count = COUNT_OF(sockets),
                                    .usage = &usage,
                                    .usage_count = 1,
                                    .counters = &counter,
                                    .counter_count = 1};
    file_size = 0;
    assert_int_equal(batch_writer_write(writer, names, &header, &rows, &err), 0);
    scan();
    batch = load(0);
    assert_int_equal(batch_reader_sockets(reader, read_back, 300), 300);
    assert_memory_equal(read_back, sockets, sizeof sockets);
    assert_memory_equal(batch->usage, &usage, offsetof(struct usage_record, dataset));
    assert_memory_equal(batch->counters, &counter, offsetof(struct counter_record, flags));
    batch_writer_free(writer);
}

TEST(a_frame_cut_anywhere_costs_only_itself)
{
    read_sample();

    const size_t size = file_size;
    memcpy(plain, file, size);
    for (size_t cut = 1; cut < size; cut++) {
        memcpy(file + cut, plain, size);
        file_size = cut + size;
        scan();
        assert_true(damage_count > 0);
        assert_int_equal(place_count, 1);
        assert_int_equal(places[0].offset, cut);
        memcpy(file, plain, size);
    }
}

TEST(frames_of_many_batches_load_in_any_order)
{
    read_sample();

    const size_t size = ZSTD_decompress(plain, sizeof plain, file, file_size);
    memcpy(plain + size, plain, size);
    repack(plain, 2 * size);
    scan();
    assert_int_equal(place_count, 2);
    assert_int_equal(load(1)->counts.flows, 2);
    assert_int_equal(load(0)->counts.flows, 2);
}

TEST(changed_bytes_are_refused_or_give_checked_rows)
{
    size_t refused = 0;

    read_sample();

    const size_t size = ZSTD_decompress(plain, sizeof plain, file, file_size);
    for (int round = 0; round < 3000; round++) {
        const size_t at = random_below(size);
        const uint8_t before = plain[at];
        struct flow flow;

        plain[at] = (uint8_t)random_next();
        file_size = ZSTD_compress(file, sizeof file, plain, size, 1);
        plain[at] = before;
        scan();

        const struct loaded_batch *batch = place_count ? load(0) : NULL;
        refused += !batch;
        while (batch && batch_reader_flows(reader, &flow, 1))
            assert_true(flow.path < batch->path_count &&
                        flow.side[0].first_ms <= flow.side[0].last_ms);
    }
    assert_in_range(refused, 500, 2900);
}

TEST(absurd_and_newer_batches_are_refused_by_name)
{
    static const char *const cases[][2] = {
        {"\x0a\x08\x0a\x06\x08\x03\x10\x01\x38\x01", "format version 3"},
        {"\x0a\xff\xff\xff\xff\x7f\x0a\x02\x08\x01", "the limit is 64 MiB"},
        {"\x0a\x10\x0a\x0e\x08\x01\x10\x01\x38\x01\x58\x01\x62\x04\x10\xff\xff\x7f",
         "the limit is 65536"},
        {"some other text", "does not hold wanprobe batches"}};

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        repack(cases[i][0], strlen(cases[i][0]));
        scan();
        assert_int_equal(place_count, 0);
        assert_contains(err.message, cases[i][1]);
    }
    assert_false(batch_reader_recognise(reader, file, file_size));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_flows_come_back_exactly_in_parts),
        cmocka_unit_test(a_failed_write_leaves_a_gap_and_is_counted),
        cmocka_unit_test(version_1_reads_as_it_always_did),
        cmocka_unit_test(other_rows_come_back_exactly),
        cmocka_unit_test(a_frame_cut_anywhere_costs_only_itself),
        cmocka_unit_test(frames_of_many_batches_load_in_any_order),
        cmocka_unit_test(changed_bytes_are_refused_or_give_checked_rows),
        cmocka_unit_test(absurd_and_newer_batches_are_refused_by_name),
    };

    names = names_new();
    reader = batch_reader_new(names);

    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    batch_reader_free(reader);
    names_free(names);
    return failures;
}
