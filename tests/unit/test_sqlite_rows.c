#include <unistd.h>

#include "decoder/archive/database_file.h"
#include "decoder/store/sqlite/sqlite_store.h"
#include "tests/unit/checks.h"

#define START (20514 * NS_PER_DAY)

enum { PERIODS = 3, ROWS = 200, TEXTS = 5 };

static const char *const texts[TEXTS] = {NULL, "quant1", "it's", "\"; --", "été"};

/* Often what the row before had, and otherwise near either end of the column's range. */
static void change_value(const struct column *column, struct names *names, struct fact *fact)
{
    const uint64_t words[2] = {random_next() >> random_below(64) ^ -random_below(2), random_next()};

    if (column->type == COLUMN_NAME)
        column_set_value(column, fact, &(name_id){names_add(names, texts[random_below(TEXTS)])});
    else if (column->type == COLUMN_WORD)
        column_set_value(column, fact, &(uint32_t){(uint32_t)random_below(column->word_count)});
    else if (column->type == COLUMN_FLAG)
        column_set_value(column, fact, &(bool){words[1] & 1});
    else if (column->type == COLUMN_REAL)
        column_set_value(column, fact, &(double){(double)words[0] / 7});
    else
        column_set_value(column, fact, words);
}

static void make_rows(enum unit unit, enum shape shape, struct names *names, struct rollup *rows)
{
    const column_set kept = tier_columns(unit, shape);
    struct fact fact = fact_of_interval(NAME_NONE, 0);

    rollup_init(rows, kept, kept & SHARE_COLUMN(time_ns) ? 0 : unit_ns(unit));
    for (int i = 0; i < ROWS; i++) {
        FOR_EACH_COLUMN (column, kept)
            if (!random_below(3))
                change_value(column, names, &fact);
        fact.share.time_ns = START + (int64_t)random_below(PERIODS * (uint64_t)unit_ns(unit));
        rollup_add(rows, &fact);
    }
    rollup_sort(rows);
}

static void add_row(void *rows, struct fact *fact)
{
    rollup_add(rows, fact);
}

static void write_and_read(struct store *store, enum unit unit, enum shape shape)
{
    struct commit items[PERIODS];
    const struct commit *commits[PERIODS];
    struct rollup rows[SHAPE_COUNT] = {0}, read;
    struct names *names = names_new();
    struct error err;

    for (int i = 0; i < PERIODS; i++) {
        items[i] = (struct commit){unit, (START + i * unit_ns(unit)) / NS_PER_SECOND,
                                   .shapes = SHAPE(shape)};
        commits[i] = &items[i];
    }
    make_rows(unit, shape, names, &rows[shape]);
    rollup_init(&read, tier_columns(unit, shape), 0);

    const struct store_write write = {{items, PERIODS}, rows, NULL, names};
    const struct row_request request = {
        unit,     shape,          commits,        PERIODS,         tier_columns(unit, shape),
        ALL_TIME, .names = names, .row = add_row, .context = &read};

    assert_int_equal(store->ops->write(store, &write, &err), 0);
    assert_int_equal(store->ops->read_rows(store, &request, &err), 0);
    assert_int_equal(read.rows.count, rows[shape].rows.count);
    for (size_t i = 0; i < read.rows.count; i++) {
        const void *row = map_item(&read.rows, i), *written = map_find(&rows[shape].rows, row);

        assert_non_null(written);
        assert_memory_equal(row, written, read.rows.item_size);
    }
    rollup_release(&rows[shape]);
    rollup_release(&read);
    names_free(names);
}

TEST(every_tier_gives_back_any_value_of_each_column)
{
    char folder[] = "/tmp/wanprobe-rows-XXXXXX";
    struct store *store = sqlite_store_open(mkdtemp(folder), true, &(struct error){0});
    char *path = memory_printf("%s/" ARCHIVE_ROLLUPS, folder);

    assert_non_null(store);
    for (enum unit unit = 0; unit < UNIT_COUNT; unit++)
        for (enum shape shape = 0; shape < SHAPE_COUNT; shape++)
            if (unit_shapes(unit) & store->ops->shapes & SHAPE(shape))
                write_and_read(store, unit, shape);
    store_close(store);
    database_remove(path);
    free(path);
    assert_int_equal(rmdir(folder), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_tier_gives_back_any_value_of_each_column),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
