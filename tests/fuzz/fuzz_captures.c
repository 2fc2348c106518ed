/* Any bytes as a capture file, compressed or not: every packet given lies in readable memory. */
#include "common/timestamp.h"
#include "probe/file/capture.h"
#include "tests/fuzz/fuzz.h"

/* A few compressed bytes may hold millions of packets, which show nothing new. */
enum { BURSTS_MAX = 100 };

static void check_packet(const struct packet *packet)
{
    const volatile uint8_t *bytes = packet->data;

    REQUIRE(packet->time_ns >= 0 && packet->time_ns <= TIME_MAX);
    if (packet->captured_bytes)
        (void)bytes[packet->captured_bytes - 1];
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct capture *capture = capture_open(byte_stream_of_memory(data, size));
    struct error err = {0};
    struct burst burst;
    int status = 0;

    capture_recognise(capture);
    for (int n = 0; n < BURSTS_MAX && (status = capture_read(capture, &burst, &err)) > 0; n++) {
        REQUIRE(burst.count > 0 && burst.count <= BURST_MAX);
        for (uint32_t i = 0; i < burst.count; i++)
            check_packet(&burst.packets[i]);
    }
    REQUIRE(status >= 0 || *err.message);
    capture_close(capture);
    return 0;
}
