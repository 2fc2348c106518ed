/* Each driver's rule, against a fake NIC that behaves as that driver's source says. */
#include <rte_eal.h>

#include "common/interface.h"
#include "dpdk/monitor.h"
#include "tests/unit/checks.h"
#include "tests/unit/fake_nic.h"

enum { JUMBO_BYTES = 9216 + 26 };

static struct port port;
static struct monitor *monitor;

/* The fake's interface is the loopback, and this stands in for the routing table. */
static enum interface_use loopback_use;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's name */
enum interface_use __wrap_interface_find_use(const char *name);
enum interface_use __wrap_interface_find_use(const char *name)
{
    return strcmp(name, "lo") == 0 ? loopback_use : INTERFACE_UNUSED;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void start(unsigned queues, unsigned mbuf_bytes)
{
    static const struct dpdk dpdk = {.ports = &port, .port_count = 1};
    struct error err;

    if (port_identify(&port, 0, queues, 1, &err) < 0 || port_start(&port, mbuf_bytes, &err) < 0)
        fail_msg("%s: %s", fake_nic.model->driver, err.message);
    monitor = monitor_new(&dpdk);
}

static void stop(void)
{
    monitor_free(monitor);
    port_close(&port);
}

static unsigned receive_burst(void)
{
    struct rte_mbuf *mbufs[BURST_MAX];
    const unsigned count = queue_receive(&port.queues[0], mbufs);

    rte_pktmbuf_free_bulk(mbufs, count);
    return count;
}

static uint64_t receive_all(void)
{
    uint64_t frames = 0;

    for (unsigned count; (count = receive_burst());)
        frames += count;
    return frames;
}

#define expect(condition)                                            \
    do {                                                             \
        if (!(condition))                                            \
            fail_msg("%s: not " #condition, fake_nic.model->driver); \
    } while (0)

TEST(an_overrun_shows_as_backlog_and_every_drop_is_counted)
{
    for (size_t i = 0; i < fake_model_count; i++) {
        uint64_t received = 0;

        fake_nic_plug(fake_models[i].driver);
        start(FAKE_QUEUES, 0);
        fake_nic_send(10000, 64);
        for (unsigned burst = 0; burst < 8; burst++)
            received += receive_burst();
        expect(port.queues[0].backlog_percent >= 85);
        received += receive_all();
        expect(port.queues[0].backlog_percent == 0);
        expect(received == 4096);
        expect(port.driver->hides_drops == fake_models[i].no_imissed); /* then the probe warns */
        expect(port.driver->hides_drops || received + monitor_check(monitor).nic_frames == 10000);
        stop();
    }
}

TEST(jumbo_frames_arrive_by_the_vector_path_whatever_the_mbuf_size)
{
    static const unsigned sizes[] = {0, 32, 1900};

    for (size_t i = 0; i < fake_model_count * COUNT_OF(sizes); i++) {
        fake_nic_plug(fake_models[i / COUNT_OF(sizes)].driver);
        start(1, sizes[i % COUNT_OF(sizes)]);
        fake_nic_send(3, JUMBO_BYTES);
        expect(receive_all() == 3);
        expect(fake_nic.vector);
        stop();
    }
}

TEST(mlx5_s_physical_discards_count_from_the_start)
{
    fake_nic_plug("mlx5_pci");
    fake_nic.phy_discards = 500;
    start(1, 0);
    fake_nic.phy_discards += 7;
    fake_nic.stats.imissed += 20;
    assert_int_equal(monitor_check(monitor).nic_frames, 27);
    assert_int_equal(monitor_check(monitor).nic_frames, 0);
    stop();
}

TEST(a_port_that_may_not_change_the_kernel_s_mtu_keeps_it)
{
    fake_nic_plug("mlx5_pci");
    fake_nic.mtu = 9000;
    fake_nic.refuses_mtu = true;
    start(1, 0);
    assert_int_equal(fake_nic.conf.rxmode.mtu, 9000);
    stop();
}

TEST(each_driver_is_asked_for_inner_rss_in_its_own_way)
{
    static const char *const rules[][2] = {
        {"mlx5_pci", "[eth ipv4 gre ipv4][eth ipv6 gre ipv4][eth ipv4 gre ipv6]"},
        {"mlx5_pci", "[eth ipv4 gre eth ipv4]"},
        {"mlx5_pci", "[eth ipv4 udp mpls ipv6]"},
        {"mlx5_auxiliary", "[eth ipv6 udp vxlan eth ipv4]"},
        {"net_ice", "[eth ipv4 udp gtpu ipv6]"},
        {"net_iavf", "[eth ipv4 gre ipv4]"},
    };

    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        fake_nic_plug(rules[i][0]);
        start(FAKE_QUEUES, 0);
        assert_contains(fake_nic.rules, rules[i][1]);
        expect(!RTE_ETH_RSS_LEVEL(fake_nic.conf.rx_adv_conf.rss_conf.rss_hf));
        stop();
    }
    fake_nic_plug("net_bnxt");
    start(FAKE_QUEUES, 0);
    assert_int_equal(RTE_ETH_RSS_LEVEL(fake_nic.conf.rx_adv_conf.rss_conf.rss_hf), 2);
    stop();
}

TEST(the_port_of_the_default_route_is_refused)
{
    struct error err;

    fake_nic_plug("mlx5_pci");
    fake_nic.if_index = 1;
    loopback_use = INTERFACE_HAS_DEFAULT_ROUTE;
    assert_int_equal(port_identify(&port, 0, 1, 1, &err), -1);
    assert_contains(err.message, "fake (lo) carries the default route");
    port_close(&port);

    loopback_use = INTERFACE_HAS_ADDRESS;
    start(1, 0);
    stop();
}

int main(void)
{
    char words[][16] = {"test", "--no-pci", "--no-huge", "--no-shconf", "--no-telemetry", "-m256"};
    char *eal[] = {words[0], words[1], words[2], words[3], words[4], words[5]};
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_overrun_shows_as_backlog_and_every_drop_is_counted),
        cmocka_unit_test(jumbo_frames_arrive_by_the_vector_path_whatever_the_mbuf_size),
        cmocka_unit_test(mlx5_s_physical_discards_count_from_the_start),
        cmocka_unit_test(a_port_that_may_not_change_the_kernel_s_mtu_keeps_it),
        cmocka_unit_test(each_driver_is_asked_for_inner_rss_in_its_own_way),
        cmocka_unit_test(the_port_of_the_default_route_is_refused),
    };

    if (rte_eal_init(COUNT_OF(eal), eal) < 0)
        return 1;

    const int failed = cmocka_run_group_tests(tests, NULL, NULL);

    rte_eal_cleanup();
    return failed;
}
