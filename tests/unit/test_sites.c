#include "common/sites.h"
#include "tests/unit/checks.h"

/* From few bits, so that prefixes nest. */
static struct addr random_address(void)
{
    const struct addr addr = {
        .words = {random_next() & 0x0100000000810001, random_next() & 0x8100010000000000}};

    return random_below(2) ? addr : addr_from_ipv4(&(uint32_t){random_next() & 0x81818181});
}

TEST(the_map_agrees_with_a_plain_search)
{
    struct site_prefix prefixes[200];

    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        struct prefix prefix = {.addr = random_address()};

        prefix.length = (uint8_t)(128 - random_below(addr_is_ipv4(&prefix.addr) ? 33 : 129));
        for (unsigned bit = prefix.length; bit < 128; bit++)
            prefix.addr.bytes[bit / 8] &= (uint8_t) ~(0x80 >> bit % 8);
        prefixes[i] = (struct site_prefix){prefix, (site_id)(i + 1)};
    }

    struct site_map *map = site_map_new(prefixes, COUNT_OF(prefixes));
    for (int round = 0; round < 2000; round++) {
        const struct addr addr = random_address();
        struct site_prefix best = {0};

        for (size_t i = 0; i < COUNT_OF(prefixes); i++)
            if (prefix_contains(&prefixes[i].prefix, &addr) &&
                prefixes[i].prefix.length >= best.prefix.length)
                best = prefixes[i];
        assert_int_equal(site_map_find(map, &addr), best.site);
    }
    site_map_free(map);
}

TEST(a_tunnel_between_sites_decides)
{
    const struct addr ny = addr_from_ipv4("\12\1\0\0"), chi = addr_from_ipv4("\12\2\0\0");
    const struct site_prefix prefixes[] = {{{ny, 112}, 1}, {{chi, 112}, 2}};
    struct site_map *map = site_map_new(prefixes, 2);
    site_id sites[2];

    site_map_find_pair(map, (struct addr[]){ny, ny}, (struct addr[]){ny, chi}, sites);
    assert_int_equal(sites[1], 2);
    site_map_find_pair(map, (struct addr[]){ny, chi}, (struct addr[]){ny, ny}, sites);
    assert_int_equal(sites[1], 2);
    site_map_free(map);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_map_agrees_with_a_plain_search),
        cmocka_unit_test(a_tunnel_between_sites_decides),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
