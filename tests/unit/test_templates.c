/* The templates may decline a frame, but where they read one they agree with the general parser. */
#include "probe/meter/meter.h"
#include "tests/unit/recording.h"
#include "tests/unit/same_parse.h"
#include "tests/unit/stacks.h"

static struct parser parser;
static struct templates templates;

/* On the heap, where the sanitizer sees a read past the end. */
static struct packet copy_exactly(struct packet packet)
{
    packet.data =
        memcpy(memory_alloc(packet.captured_bytes, 1), packet.data, packet.captured_bytes);
    return packet;
}

static bool is_read_fast(struct packet packet)
{
    packet = copy_exactly(packet);

    const enum fast_reading reading = read_both_ways(&templates, LINK_TYPE_ETHERNET, &packet);

    for (uint32_t i = 0; reading == FAST_WRONG && i < packet.captured_bytes; i++)
        print_error("%02x", packet.data[i]);
    free((void *)packet.data);
    assert_int_not_equal(reading, FAST_WRONG);
    return reading == FAST_RIGHT;
}

/* Returns whether it made a template. */
static bool teach(struct packet packet)
{
    templates_init(&templates, &parser, GOAL_FLOW);
    assert_false(is_read_fast(packet));
    return templates.count;
}

TEST(no_bit_and_no_cut_misleads_a_template)
{
    unsigned taught = 0;

    for (uint64_t shape = 0; shape < 600; shape++) {
        struct draft draft;
        const struct packet packet = draft_frame(&draft, shape, DELIVERY_DIRECT);

        if (!teach(packet))
            continue;
        taught++;
        assert_true(is_read_fast(packet));
        for (uint32_t bit = 0; bit < 8U * templates.items->stack.bytes; bit++) {
            draft.bytes[draft.at + bit / 8] ^= 1 << bit % 8;
            is_read_fast(packet);
            draft.bytes[draft.at + bit / 8] ^= 1 << bit % 8;
        }
        for (uint32_t bytes = 0; bytes < packet.wire_bytes; bytes++) {
            is_read_fast((struct packet){packet.data, 0, bytes, packet.wire_bytes});
            assert_false(is_read_fast((struct packet){packet.data, 0, bytes, bytes}));
        }
    }
    assert_in_range(taught, 350, 550);
}

TEST(a_new_stack_displaces_those_that_have_gone)
{
    struct draft draft;
    unsigned fast = 0;

    templates_init(&templates, &parser, GOAL_FLOW);
    for (uint64_t shape = 0; templates.count < TEMPLATES_MAX; shape++)
        is_read_fast(draft_frame(&draft, shape, DELIVERY_VXLAN));

    uint8_t data[FRAME_HEADERS_MAX];
    const struct packet plain =
        frame_build(data, (struct frame_plan){"10.1.0.1:1", "10.2.0.1:2", .proto = IPPROTO_TCP});

    for (unsigned i = 0; i < 40000; i++)
        fast += is_read_fast(plain);
    assert_in_range(fast, 20000, 39999);
    assert_int_equal(templates.items->stack.ip.at, ETHERNET_BYTES);
}

static struct packet damage(struct draft *draft, struct packet packet)
{
    switch (random_below(12)) {
    case 0:
        for (uint64_t changes = 1 + random_below(3); changes; changes--)
            draft->bytes[draft->at + random_below(packet.captured_bytes)] = (uint8_t)random_next();
        break;
    case 1:
        packet.captured_bytes = 1 + (uint32_t)random_below(packet.captured_bytes);
        break;
    case 2:
        packet.wire_bytes = packet.captured_bytes = 1 + (uint32_t)random_below(packet.wire_bytes);
        break;
    case 3:
        packet.wire_bytes += (uint32_t)random_below(20);
        break;
    default:
        break;
    }
    return packet;
}

static void assert_same_tables(const struct interval_table *fast,
                               const struct interval_table *general)
{
    const struct flow_table *ours = &fast->flows, *theirs = &general->flows;

    assert_int_equal(fast->totals.bytes, general->totals.bytes);
    assert_memory_equal(&fast->totals.mirror, &general->totals.mirror, sizeof fast->totals.mirror);
    assert_int_equal(fast->tallies.count, general->tallies.count);
    for (uint32_t i = 0; i < fast->tallies.count; i++)
        assert_int_equal(fast->tallies.entries[i].volume.bytes,
                         general->tallies.entries[i].volume.bytes);
    assert_int_equal(ours->flow_count, theirs->flow_count);
    assert_int_equal(ours->line_count, theirs->line_count);
    assert_memory_equal(ours->lines, theirs->lines, ours->line_count * sizeof *ours->lines);
}

/* They match no frame and leave no room to learn, so the general parser reads all. */
static void fill_with_useless(struct templates *useless)
{
    useless->count = TEMPLATES_MAX;
    useless->frames = 0;
    for (unsigned i = 0; i < TEMPLATES_MAX; i++)
        useless->items[i].link_type = LINK_TYPE_NULL;
}

/*
 * One meter has the general parser alone, one has templates, and the first has AVX2 as well if the
 * processor does. Returns how many frames its templates took of late.
 */
static uint32_t meter_both_ways(struct recording *recording, const char *settings)
{
    char *text = memory_printf("[link ny-wan]\n%s\n", settings);
    struct config *config = config_of_text(text);
    struct meter_settings usual = recording->settings;
    int64_t time_ns = EPOCH_NS;
    uint32_t hits = 0;

    recording->settings.config = config;
    recording->settings.link = "ny-wan";
    recording->settings.max_flows = 1 << 16;

    struct rig rig = rig_start(recording, CLOCK_OF_WALL, 3);
    struct mirror *general = &rig.meters[1]->mirror, *scalar = &rig.meters[2]->mirror;

    general->flow_templates.use_avx2 = general->link_templates.use_avx2 = false;
    scalar->flow_templates.use_avx2 = scalar->link_templates.use_avx2 = false;
    for (unsigned round = 0; round < 400; round++) {
        /* With few shapes, groups fill several vectors. */
        const uint64_t shapes = round % 2 ? 12 : 3;
        struct burst burst = {1 + (uint32_t)random_below(BURST_MAX),
                              .link_type = LINK_TYPE_ETHERNET};

        for (uint32_t i = 0; i < burst.count; i++) {
            const uint64_t shape = random_below(shapes) + round / 25 * 3 + strlen(settings) * 100;
            struct draft draft;

            burst.packets[i] = copy_exactly(
                i && random_below(8) == 0
                    ? burst.packets[i - 1]
                    : damage(&draft, draft_frame(&draft, shape, config->links->mirror.delivery)));
            burst.packets[i].time_ns = time_ns += (int64_t)random_below(30000);
        }
        fill_with_useless(&general->flow_templates);
        fill_with_useless(&general->link_templates);
        for (unsigned i = 0; i < 3; i++)
            meter_count(rig.meters[i], &burst);
        while (burst.count)
            free((void *)burst.packets[--burst.count].data);
    }
    assert_same_tables(rig.meters[0]->current, rig.meters[1]->current);
    assert_same_tables(rig.meters[2]->current, rig.meters[1]->current);
    for (unsigned i = 0; i < rig.meters[0]->mirror.flow_templates.count; i++)
        hits += rig.meters[0]->mirror.flow_templates.items[i].hits;
    rig_finish(&rig);
    recording->settings = usual;
    config_free(config);
    free(text);
    return hits;
}

static void both_paths_give_the_same_flows_of_mixed_and_damaged_frames(void **state)
{
    static const char *const links[] = {
        "",
        "duplicates = drop",
        "router_mac = 02:00:00:00:00:01, 02:00:00:00:00:02",
        "frames_are_sliced = yes",
        "frames_are_sliced = yes\ntrailer_bytes = 16",
        "mirror = erspan\nduplicates = drop",
        "mirror = vxlan",
        "mirror = gre\nframes_have_fcs = yes",
        "mirror = tzsp",
    };

    for (size_t i = 0; i < COUNT_OF(links); i++)
        assert_in_range(meter_both_ways(*state, links[i]), 500, UINT32_MAX);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_bit_and_no_cut_misleads_a_template),
        cmocka_unit_test(a_new_stack_displaces_those_that_have_gone),
        RECORDING_TEST(both_paths_give_the_same_flows_of_mixed_and_damaged_frames),
    };

    parser_init(&parser, NULL);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
