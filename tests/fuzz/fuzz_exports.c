/*
 * Any bytes as one router's datagrams, each after two bytes of length and one of seconds passed; or
 * as the saved state. Every batch can be encoded, and what is saved can be restored.
 */
#include <stdlib.h>

#include "common/memory.h"
#include "probe/exports/receiver.h"
#include "probe/parse/bytes.h"
#include "tests/fuzz/fuzz.h"

#define START_NS (INT64_C(1772460000) * NS_PER_SECOND)

static int check_batch(void *context, const struct batch_header *header, const void *frames,
                       size_t size, struct error *err)
{
    (void)context, (void)frames, (void)size, (void)err;
    REQUIRE(header->measured_by == MEASURED_BY_EXPORT && header->start_ns < header->end_ns);
    REQUIRE(header->frames || !header->bytes);
    return 0;
}

static const struct config *router_config(void)
{
    static const char text[] =
        "[site ny]\nprefixes = 10.1.0.0/16\n"
        "[link a]\nsite = ny\nexporter = 10.1.0.254\nexporter_interface = 7\n"
        "[link b]\nsite = ny\nexporter = 10.1.0.254\n";
    static const struct config *config;

    return config = config ?: fuzz_load_config(text, sizeof text - 1, &(struct error){0});
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct meter_settings settings = {
        .config = router_config(), .source = "h", .interval_ns = NS_PER_HOUR, .max_flows = 50};
    struct datagram datagram = {.source = addr_from_ipv4("\x0a\x01\x00\xfe"),
                                .arrived_ns = START_NS};
    struct error err;
    struct receiver *receiver = receiver_new(&settings, (const char *[]){"a", "b"}, 2, 0,
                                             (struct batch_sink){check_batch, NULL}, &err);

    if (size && *data == '{')
        receiver_restore(receiver, (const char *)data, size, START_NS, &err);
    for (size_t at = 0; at + 3 < size; at += 3 + datagram.size) {
        datagram.size = MIN_OF(load_be16(data + at), size - at - 3);
        datagram.arrived_ns += data[at + 2] * NS_PER_SECOND;

        /* A copy, so that the sanitizer sees a read past its end. */
        uint8_t *copy = memcpy(memory_alloc(datagram.size, 1), data + at + 3, datagram.size);

        datagram.data = copy;
        receiver_take(receiver, &datagram);
        free(copy);
    }

    char *saved = receiver_save(receiver);

    REQUIRE(receiver_restore(receiver, saved, strlen(saved), START_NS, &err) == 0);
    free(saved);
    REQUIRE(receiver_finish(receiver, INT64_MAX, &err) == 0);
    return 0;
}
