#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "common/hash.h"
#include "decoder/input/spans.h"

enum { LENGTH = 200 };

static struct span draw_span(uint64_t *seed)
{
    const uint64_t bits = hash_mix(++*seed, 0);
    const int64_t start_ns = (int64_t)(bits % (LENGTH - 12));

    return (struct span){start_ns, start_ns + (int64_t)((bits >> 32) % 12)};
}

static void a_set_holds_what_a_bitmap_would(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 20000;) {
        struct span_set set = {0};
        bool held[LENGTH] = {0};

        for (int step = 0; step < 50; step++) {
            const struct span added = draw_span(&seed), asked = draw_span(&seed);
            int64_t expected_ns = 0;
            const bool removes = step % 4 == 3;

            (removes ? span_set_remove : span_set_add)(&set, added);
            for (int64_t time_ns = 0; time_ns < LENGTH; time_ns++) {
                if (span_holds(added, time_ns))
                    held[time_ns] = !removes;
                expected_ns += held[time_ns] && span_holds(asked, time_ns);
            }
            assert_int_equal(span_set_overlap(&set, asked), expected_ns);
            for (size_t i = 1; i < set.count; i++)
                assert_true(set.spans[i - 1].end_ns < set.spans[i].start_ns);
        }
        span_set_release(&set);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_set_holds_what_a_bitmap_would)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
