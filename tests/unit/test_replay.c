/* Capture files: their formats, their damage, and the order and runs in which they are played. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>

#include <cmocka.h>

#include "common/hash.h"
#include "common/memory.h"
#include "probe/file/capture.h"
#include "probe/file/replay.h"
#include "tests/unit/recording.h"

#define MICROSECONDS 0xa1b2c3d4
#define NANOSECONDS 0xa1b23c4d

enum { RECORD_BYTES = 16 + 4 };

struct file {
    uint8_t *bytes;
    size_t size, capacity;
    bool big_endian;
};

static void put(struct file *file, uint64_t value, unsigned size)
{
    file->bytes = memory_reserve(file->bytes, &file->capacity, file->size + size, 1);
    for (unsigned i = 0; i < size; i++)
        file->bytes[file->size++] = (uint8_t)(value >> 8 * (file->big_endian ? size - 1 - i : i));
}

static void put_words(struct file *file, const uint32_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        put(file, words[i], 4);
}

#define PUT_WORDS(file, ...) \
    put_words(file, (uint32_t[]){__VA_ARGS__}, sizeof((uint32_t[]){__VA_ARGS__}) / 4)

/* A packet of 60 bytes, 4 of them captured, 5 ticks into each second from `first_second`. */
static struct file make_pcap(uint32_t magic, bool big_endian, uint32_t first_second, uint32_t count)
{
    struct file file = {.big_endian = big_endian};

    put(&file, magic, 4);
    put(&file, 2, 2);
    put(&file, 4, 2);
    PUT_WORDS(&file, 0, 0, 65535, LINK_TYPE_ETHERNET);
    for (uint32_t i = 0; i < count; i++)
        PUT_WORDS(&file, first_second + i, 5, 4, 60, i);
    return file;
}

static void put_section(struct file *file, bool big_endian)
{
    file->big_endian = big_endian;
    PUT_WORDS(file, 0x0a0d0d0a, 28, 0x1a2b3c4d, big_endian ? 1 << 16 : 1, ~0U, ~0U, 28);
}

static void put_interface(struct file *file, uint32_t link_type, uint8_t resolution, int64_t offset)
{
    const unsigned first = file->big_endian ? 16 : 0, second = 16 - first;

    PUT_WORDS(file, 1, 40, link_type << first, 0, 9U << first | 1U << second,
              (uint32_t)resolution << (file->big_endian ? 24 : 0), 14U << first | 8U << second);
    put(file, (uint64_t)offset, 8);
    put(file, 40, 4);
}

static struct file make_pcapng(void)
{
    struct file file = {0};

    put_section(&file, false);
    put_interface(&file, 1, 3, 0);
    put_interface(&file, 113, 0x8a, 100);
    PUT_WORDS(&file, 6, 36, 0, 0, 1500, 4, 60, 0, 36);
    PUT_WORDS(&file, 0xbad, 16, 0, 16);
    PUT_WORDS(&file, 6, 36, 1, 0, 512, 4, 60, 0, 36);
    put_section(&file, true);
    put_interface(&file, 101, 12, 0);
    PUT_WORDS(&file, 6, 36, 0, 0, 7000, 3, 60, 0, 36);
    PUT_WORDS(&file, 3, 20, 4, 0, 20);
    return file;
}

struct reading {
    int result;
    size_t count;
    uint64_t data_hash;
    int64_t times_ns[4];
    uint32_t link_types[4];
    struct error err;
};

/* From an exact copy, where the sanitizer sees a read past the end. */
static struct reading read_all(const void *bytes, size_t size)
{
    void *copy = memcpy(memory_alloc(size, 1), bytes, size);
    struct capture *capture = capture_open(byte_stream_of_memory(copy, size));
    struct reading reading = {0};
    struct burst burst;

    while ((reading.result = capture_read(capture, &burst, &reading.err)) > 0) {
        for (uint32_t i = 0; i < burst.count; i++, reading.count++) {
            const struct packet *packet = &burst.packets[i];

            assert_in_range(packet->time_ns, 0, TIME_MAX);
            assert_true(packet->captured_bytes <= packet->wire_bytes);
            reading.data_hash = hash_bytes(packet->data, packet->captured_bytes, reading.data_hash);
            reading.times_ns[reading.count % 4] = packet->time_ns;
            reading.link_types[reading.count % 4] = burst.link_type;
        }
    }
    capture_close(capture);
    free(copy);
    return reading;
}

static void reads_pcap_in_both_orders_and_precisions(void **state)
{
    (void)state;
    for (unsigned i = 0; i < 4; i++) {
        struct file file = make_pcap(i / 2 ? NANOSECONDS : MICROSECONDS, i % 2, 3000000000, 2);
        const struct reading reading = read_all(file.bytes, file.size);

        assert_int_equal(reading.result, 0);
        assert_int_equal(reading.count, 2);
        assert_int_equal(reading.times_ns[1], 3000000001 * NS_PER_SECOND + (i / 2 ? 5 : 5000));
        free(file.bytes);
    }
}

static void reads_pcapng_sections_interfaces_and_clocks(void **state)
{
    struct file file = make_pcapng();
    const struct reading reading = read_all(file.bytes, file.size);
    const int64_t times_ns[] = {1500 * NS_PER_MS, 100500 * NS_PER_MS, 7, 7};
    const uint32_t link_types[] = {1, 113, 101, 101};

    (void)state;
    assert_int_equal(reading.result, 0);
    assert_int_equal(reading.count, 4);
    assert_memory_equal(reading.times_ns, times_ns, sizeof times_ns);
    assert_memory_equal(reading.link_types, link_types, sizeof link_types);
    free(file.bytes);
}

static void an_impossible_time_costs_no_packet(void **state)
{
    struct file file = make_pcapng();

    (void)state;
    put_interface(&file, 1, 0, 0);
    PUT_WORDS(&file, 6, 36, 1, ~0U, 0, 4, 60, 0, 36);

    const struct reading reading = read_all(file.bytes, file.size);

    assert_int_equal(reading.result, 0);
    assert_int_equal(reading.count, 5);
    assert_int_equal(reading.times_ns[0], 7);
    free(file.bytes);
}

static void a_cut_names_its_offset_and_keeps_what_came_before(void **state)
{
    struct file file = make_pcap(MICROSECONDS, false, 1, 70);

    (void)state;
    for (size_t size = 24; size < file.size; size++) {
        const struct reading reading = read_all(file.bytes, size);
        const size_t whole = (size - 24) / RECORD_BYTES;
        char place[40];

        snprintf(place, sizeof place, "offset %zu: cut short", 24 + whole * RECORD_BYTES);
        assert_int_equal(reading.count, whole);
        assert_int_equal(reading.result, (size - 24) % RECORD_BYTES ? -1 : 0);
        assert_true(!reading.result || strstr(reading.err.message, place));
    }
    free(file.bytes);
}

static void any_changed_byte_is_survived(void **state)
{
    struct file files[] = {make_pcap(MICROSECONDS, true, 1, 5), make_pcapng()};

    (void)state;
    for (struct file *file = files; file < files + COUNT_OF(files); file++) {
        for (size_t i = 0; i < 256 * file->size; i++) {
            file->bytes[i / 256]++;

            const struct reading reading = read_all(file->bytes, file->size);

            assert_true(!reading.result || !strncmp(reading.err.message, "offset ", 7));
        }
        free(file->bytes);
    }
}

static size_t append_gzip(uint8_t *out, size_t room, uint8_t *in, size_t size)
{
    z_stream stream = {.avail_in = (uInt)size, .avail_out = (uInt)room};

    stream.next_in = in;
    stream.next_out = out;
    deflateInit2(&stream, 1, Z_DEFLATED, 16 + MAX_WBITS, 8, Z_DEFAULT_STRATEGY);
    deflate(&stream, Z_FINISH);
    deflateEnd(&stream);
    return stream.total_out;
}

static void reads_compressed_members_up_to_a_cut(void **state)
{
    struct file file = make_pcap(MICROSECONDS, false, 1, 100000);
    uint8_t *packed = memory_alloc(file.size, 1);

    (void)state;
    for (unsigned zstd = 0; zstd < 2; zstd++) {
        const size_t half = file.size / 2;
        size_t size = 0;

        for (uint8_t *part = file.bytes; part < file.bytes + file.size; part += half)
            size += zstd ? ZSTD_compress(packed + size, half, part, half, 1)
                         : append_gzip(packed + size, half, part, half);
        assert_true(replay_recognise(packed, MIN_OF(size, REPLAY_RECOGNISE_BYTES)));
        assert_int_equal(read_all(packed, size).result, 0);
        assert_int_equal(read_all(packed, size).count, 100000);
        assert_int_equal(read_all(packed, size).data_hash,
                         read_all(file.bytes, file.size).data_hash);

        const struct reading cut = read_all(packed, size * 3 / 4);

        assert_in_range(cut.count, 60000, 90000);
        assert_non_null(strstr(cut.err.message, "data is cut short"));
    }
    assert_false(replay_recognise(packed, ZSTD_compress(packed, 99, "not a capture", 13, 1)));
    free(packed);
    free(file.bytes);
}

static void keep_message(void *context, const char *message)
{
    error_format(context, "%s", message);
}

struct span {
    uint32_t first_second, count, bytes_cut;
};

/* Replays a folder with a file for each span. Returns the last report of damage. */
static struct error replay_spans(struct recording *recording, const struct span *spans,
                                 size_t count, int64_t duration_ns)
{
    char folder[] = "/tmp/wanprobe-replay-XXXXXX", path[64];
    struct error damage = {""}, err;
    const struct replay replay = {(const char *[]){mkdtemp(folder)}, 1, duration_ns, keep_message,
                                  &damage};

    for (size_t i = 0; i < count; i++) {
        struct file file = make_pcap(MICROSECONDS, false, spans[i].first_second, spans[i].count);

        snprintf(path, sizeof path, "%s/%zu.pcap", folder, i);

        FILE *out = fopen(path, "w");

        fwrite(file.bytes, 1, file.size - spans[i].bytes_cut, out);
        fclose(out);
        free(file.bytes);
    }
    assert_int_equal(replay_run(&replay, &recording->settings, recording->sink, &err), 0);
    for (size_t i = 0; i < count; i++) {
        snprintf(path, sizeof path, "%s/%zu.pcap", folder, i);
        unlink(path);
    }
    rmdir(folder);
    return damage;
}

static void two_copies_of_a_rotated_set_make_two_whole_runs(void **state)
{
    const struct span spans[] = {{13, 4, 0}, {10, 4, 0}, {10, 4, 0}, {13, 4, 0}};
    struct recording *recording = *state;

    assert_string_equal(replay_spans(recording, spans, 4, 0).message, "");
    assert_int_equal(recording->count, 2);
    assert_int_equal(recording->batches[0].header.frames, 8);
    assert_int_equal(recording->batches[1].header.frames, 8);
    assert_int_not_equal(recording->batches[0].header.run, recording->batches[1].header.run);
}

static void a_copy_of_one_packet_is_no_continuation(void **state)
{
    struct recording *recording = *state;

    replay_spans(recording, (struct span[]){{10, 1, 0}, {10, 1, 0}}, 2, 0);
    assert_int_equal(recording->count, 2);
}

static void a_cut_file_of_several_windows_is_named_and_the_next_is_read(void **state)
{
    struct recording *recording = *state;

    recording->settings.interval_ns = NS_PER_DAY;

    const struct error damage =
        replay_spans(recording, (struct span[]){{1, 1000000, 3}, {2000000, 5, 0}}, 2, 0);

    assert_non_null(strstr(damage.message, "/0.pcap: offset 20000004: cut short"));
    assert_recorded_frames(recording, 999999 + 5);
}

static void a_duration_counts_from_the_first_packet(void **state)
{
    replay_spans(*state, (struct span[]){{200, 9, 0}, {15, 9, 0}, {10, 5, 0}}, 3,
                 7 * NS_PER_SECOND);
    assert_recorded_frames(*state, 7);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_pcap_in_both_orders_and_precisions),
        cmocka_unit_test(reads_pcapng_sections_interfaces_and_clocks),
        cmocka_unit_test(an_impossible_time_costs_no_packet),
        cmocka_unit_test(a_cut_names_its_offset_and_keeps_what_came_before),
        cmocka_unit_test(any_changed_byte_is_survived),
        cmocka_unit_test(reads_compressed_members_up_to_a_cut),
        RECORDING_TEST(two_copies_of_a_rotated_set_make_two_whole_runs),
        RECORDING_TEST(a_copy_of_one_packet_is_no_continuation),
        RECORDING_TEST(a_cut_file_of_several_windows_is_named_and_the_next_is_read),
        RECORDING_TEST(a_duration_counts_from_the_first_packet),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
