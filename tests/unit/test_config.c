#include <unistd.h>

#include "common/config.h"
#include "common/timestamp.h"
#include "tests/unit/checks.h"

static struct error err;

static struct config *load(const char *text, size_t size)
{
    char path[] = "/tmp/wanprobe-config-XXXXXX";
    const int fd = mkstemp(path);

    assert_int_equal(write(fd, text, size), size);
    close(fd);

    struct config *config = config_load(path, &err);
    unlink(path);
    return config;
}

static void check_means_the_same(const char *text, size_t size)
{
    struct config *config = load(text, size);
    const struct addr addr = addr_from_ipv4("\12\1\2\3");

    assert_string_equal(config ? "" : err.message, "");
    assert_int_equal(config->prefix_count, 2);
    assert_string_equal(config->sites[site_map_find(config->site_map, &addr)].name, "ny");
    assert_int_equal(config_find_link(config, "wan")->site, 1);
    assert_int_equal(config_find_link(config, "wan")->speed_bps, 1000000000);
    assert_int_equal(config->team_count, 1);
    config_free(config);
}

TEST(every_way_to_save_it_means_the_same)
{
    static const char *const cases[] = {
        "[site ny]\nprefixes = 10.1.0.0/16, fd00:1::/32\n[link wan]\nsite = ny\nspeed = 1G\n[team "
        "t]\n",
        "\xef\xbb\xbf# hello\r\n[ LINK \"wan\" ] ; x\r\n  Site=ny # x\r\n  SPEED: \"1 "
        "Gbit/s\"\r\n[Team t]\r\n"
        "[site ny]\r\nprefixes =\r\n\t10.1.0.0/16 ; x\r\n\r\n\tfd00:1::/32",
        "[site ny]\rprefixes=10.1.0.0/16,\rfd00:1::/32\rprefixes=FD00:1:0::/32\r[team t]\r[link "
        "wan]\rsite=ny\rspeed=1g"};
    char wide[512] = "\xff\xfe";

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        check_means_the_same(cases[i], strlen(cases[i]));
    for (size_t i = 0; cases[0][i]; i++)
        wide[2 + 2 * i] = cases[0][i];
    check_means_the_same(wide, 2 + 2 * strlen(cases[0]));

    char *long_line = memory_printf("%susers = a,%3000000s\n", cases[0], "b");
    check_means_the_same(long_line, strlen(long_line));
    free(long_line);
}

TEST(mistakes_give_the_line_and_what_is_allowed)
{
    static const char *const cases[][2] = {
        {"[site a]\nprefix = 10.0.0.0/8", ":2: unknown key 'prefix'; [site] takes prefixes"},
        {"\n[sight a]", ":2: unknown section 'sight'; the sections are site, link"},
        {"[team a]\n[TEAM a]", ":2: [team a] is already on line 1"},
        {"[site a]\nprefixes=::/8\n[site b]\nprefixes=0::/8",
         ":4: prefixes: ::/8 is already in [site a], on line 2"},
        {"[team a]\nusers=x\n[team b]\nusers=y x", ":4: users: x is already in [team a]"},
        {"[link l]\nsite=b\n[site a]", ":2: unknown site 'b'; the sites are a"},
        {"[link l]\nspeed=1G\nspeed=2G", ":3: speed takes one value"},
        {"[link l]\nspeed=10000", "needs a unit"},
        {"speed=1G", ":1: 'speed' must follow a section"},
        {"[site a]\nwords", ":2: 'words' is not a [section]"}};

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_null(load(cases[i][0], strlen(cases[i][0])));
        assert_contains(err.message, cases[i][1]);
    }
}

TEST(every_key_keeps_its_meaning)
{
    struct config *config = config_load(SAMPLES "/every-key.conf", &err);
    char text[ENDPOINT_TEXT_SIZE];

    assert_non_null(config);
    assert_int_equal(config->prefix_count, 5);
    assert_string_equal(prefix_format(&config->prefixes[4].prefix, text), "198.51.100.0/24");
    assert_string_equal(prefix_format(&config->prefixes[3].prefix, text), "fd00:2::/32");
    assert_string_equal(config->sites[config->prefixes[3].site].name, "chi");

    const struct link_config *link = config_find_link(config, "ny-wan");
    assert_string_equal(config->sites[link->site].name, "ny");
    assert_int_equal(link->speed_bps, 100000000000);
    assert_int_equal(link->line_overhead_bytes, 38);
    assert_false(link->switch_counts_fcs);
    assert_int_equal(link->mirror.delivery, DELIVERY_ERSPAN);
    assert_true(link->mirror.frames_have_fcs);
    assert_true(link->mirror.frames_are_sliced);
    assert_int_equal(link->mirror.trailer_bytes, 12);
    assert_true(link->mirror.drops_duplicates);
    assert_int_equal(link->mirror.router_macs.count, 2);
    assert_memory_equal(link->mirror.router_macs.macs[1], "\x00\x1c\x73\xaa\xbb\x02", MAC_BYTES);
    assert_int_equal(link->mirror.vxlan_ports.ports[1], 8472);
    assert_int_equal(link->mirror.geneve_ports.ports[0], 6082);
    assert_string_equal(link->switch_address, "ny-edge1.example:1161");
    assert_string_equal(link->switch_interface, "Ethernet49/1");
    assert_string_equal(link->switch_secrets, "/etc/wanprobe/edge.secrets");
    assert_true(link->switch_is_far);

    assert_string_equal(config->services[0].name, "replicator");
    assert_string_equal(config->services[0].users.words[0], "svc-replica");
    assert_string_equal(config->teams[0].name, "research");
    assert_string_equal(config->teams[0].users.words[1], "quant2");
    assert_int_equal(config->clock_skew_ns, 1500 * NS_PER_MS);
    assert_int_equal(config->keep_batches_ns, 3 * NS_PER_DAY);
    assert_int_equal(config->keep_minutes_ns, 30 * NS_PER_DAY);
    assert_int_equal(config->keep_hours_ns, 365 * NS_PER_DAY);
    assert_int_equal(config->max_size_bytes, UINT64_C(500) << 30);
    config_free(config);
}

TEST(a_bare_retention_under_an_hour_leaves_the_default)
{
    static const char text[] =
        "[collector]\nkeep_batches = 7\nkeep_minutes = 8s\nkeep_hours = 3600";
    struct config *config = load(text, sizeof text - 1);

    assert_int_equal(config->keep_batches_ns, 7 * NS_PER_DAY);
    assert_int_equal(config->keep_minutes_ns, 8 * NS_PER_SECOND);
    assert_int_equal(config->keep_hours_ns, NS_PER_HOUR);
    assert_int_equal(config->ignored.count, 1);
    config_free(config);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_way_to_save_it_means_the_same),
        cmocka_unit_test(mistakes_give_the_line_and_what_is_allowed),
        cmocka_unit_test(every_key_keeps_its_meaning),
        cmocka_unit_test(a_bare_retention_under_an_hour_leaves_the_default),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
