/* A packet that is taken for a copy is in no flow, so packets that differ must never look alike. */
#include "common/timestamp.h"
#include "probe/mirror/mirror.h"
#include "probe/parse/wire.h"
#include "tests/unit/checks.h"
#include "tests/unit/frames.h"

enum { PAYLOAD_BYTES = 32 };

static const struct frame_plan plans[] = {
    {"10.1.0.1:1000", "10.2.0.1:2000", .proto = IPPROTO_TCP, .flags = SYN},
    {"10.1.0.1:1000", "10.2.0.1:2000", .proto = IPPROTO_UDP},
    {"[fd00:1::1]:1000", "[fd00:2::1]:2000", .proto = IPPROTO_TCP, .flags = SYN},
    {"[fd00:1::1]:1000", "[fd00:2::1]:2000", .proto = IPPROTO_UDP},
};

static struct mirror mirror;

static void start(void)
{
    mirror_init(&mirror, &(struct link_config){.mirror.drops_duplicates = true});
}

static bool is_kept(const struct packet *packet)
{
    struct volume copies[DIRECTION_COUNT] = {0};
    struct grouped_burst grouped;

    templates_match(&mirror.flow_templates, LINK_TYPE_ETHERNET, packet, 1, &grouped);
    return mirror_drop_copies(&mirror, &grouped, copies);
}

static bool is_kept_with_id(uint8_t *data, const struct packet *packet, uint32_t id)
{
    put_be16(data + ETHERNET_BYTES + 4, id);
    return is_kept(packet);
}

static bool is_ipv6(const struct frame_plan *plan)
{
    return *plan->from == '[';
}

static uint32_t payload_at(const struct frame_plan *plan)
{
    return ETHERNET_BYTES + (is_ipv6(plan) ? IPV6_BYTES : IPV4_BYTES);
}

static struct packet build(uint8_t data[FRAME_HEADERS_MAX], const struct frame_plan *plan)
{
    struct packet packet = frame_build(data, *plan);

    packet.captured_bytes = FRAME_HEADERS_MAX;
    return packet;
}

static void flip(uint8_t *data, uint32_t bit)
{
    data[bit / 8] ^= 1 << bit % 8;
}

/* Sparse differences, and ones that cancel out, are what a weak hash misses. */
TEST(any_one_or_two_bits_of_addresses_and_payload_tell_packets_apart)
{
    for (const struct frame_plan *plan = plans; plan < plans + COUNT_OF(plans); plan++) {
        const uint32_t first = 8 * (payload_at(plan) - (is_ipv6(plan) ? 32 : 8));
        const uint32_t end = 8 * (payload_at(plan) + PAYLOAD_BYTES);
        uint8_t data[FRAME_HEADERS_MAX];
        const struct packet packet = build(data, plan);

        start();
        assert_true(is_kept(&packet));
        assert_false(is_kept(&packet));
        for (uint32_t bit = first; bit < end; bit++) {
            flip(data, bit);
            assert_true(is_kept(&packet));
            for (uint32_t other = first; other < bit; other++) {
                flip(data, other);
                assert_true(is_kept(&packet));
                flip(data, other);
            }
            flip(data, bit);
        }
        mirror_destroy(&mirror);
    }
}

TEST(an_ip_id_alone_tells_packets_apart)
{
    uint8_t data[FRAME_HEADERS_MAX];
    const struct packet packet = build(data, &plans[1]);

    start();
    for (uint32_t id = 0; id <= UINT16_MAX; id++) {
        assert_true(is_kept_with_id(data, &packet, id));
        assert_false(is_kept(&packet));
    }
    mirror_destroy(&mirror);
}

TEST(a_retransmission_is_remembered_as_long_as_a_new_packet)
{
    enum { PACKETS = 60000, LAG = 100 };
    uint8_t data[FRAME_HEADERS_MAX], other_data[FRAME_HEADERS_MAX];
    struct packet packet = build(data, &plans[0]), other = build(other_data, &plans[1]);

    start();
    for (uint32_t id = 0; id < PACKETS; id++)
        assert_true(is_kept_with_id(data, &packet, id));
    packet.time_ns = other.time_ns = NS_PER_SECOND;
    for (uint32_t id = 0; id < PACKETS; id++) {
        assert_true(is_kept_with_id(data, &packet, id));
        assert_true(is_kept_with_id(other_data, &other, id));
        assert_false(id >= LAG && is_kept_with_id(data, &packet, id - LAG));
    }
    mirror_destroy(&mirror);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_one_or_two_bits_of_addresses_and_payload_tell_packets_apart),
        cmocka_unit_test(an_ip_id_alone_tells_packets_apart),
        cmocka_unit_test(a_retransmission_is_remembered_as_long_as_a_new_packet),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
