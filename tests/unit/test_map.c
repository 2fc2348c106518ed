#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "common/map.h"

struct item {
    uint64_t key, visits;
};

static void items_keep_their_values_and_their_order_as_the_map_grows(void **state)
{
    struct map map = MAP_OF(struct item, key);

    (void)state;
    for (uint64_t i = 0; i < 30000; i++)
        ((struct item *)map_obtain(&map, &(uint64_t){i % 10000 << 32}))->visits++;
    assert_int_equal(map.count, 10000);
    for (uint64_t i = 0; i < map.count; i++) {
        const struct item *item = map_find(&map, &(uint64_t){i << 32});

        assert_ptr_equal(item, map_item(&map, i));
        assert_int_equal(item->visits, 3);
    }
    assert_null(map_find(&map, &(uint64_t){1}));

    map_clear(&map);
    assert_null(map_find(&map, &(uint64_t){0}));
    assert_int_equal(((struct item *)map_obtain(&map, &(uint64_t){0}))->visits, 0);
    map_release(&map);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(items_keep_their_values_and_their_order_as_the_map_grows),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
