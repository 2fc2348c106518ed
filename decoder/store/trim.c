#include "decoder/store/trim.h"

#include "decoder/facts/handshakes.h"
#include "decoder/facts/readings.h"

/*
 * Of a link and direction, the largest few rows are kept, and all that have a thousandth of its
 * bytes. An episode lists only those whose rate changed by five times that.
 */
enum { LARGEST_KEPT = 32, SMALLEST_PART = 1000 };

/*
 * Their hosts, and likewise their peers, have so many places to share by bytes, and so many to
 * share equally. A mover whose part is less than a few has none: a list that short would mislead.
 */
enum { ENDS_BY_BYTES = 1024, ENDS_EQUALLY = 512, ENDS_MIN = 4 };

struct facts {
    struct fact *items;
    size_t count, capacity;
};

struct order {
    column_set group; /* beside time; names and words alone */
    column_set rest;
    const struct names *names;
};

static void facts_add(struct facts *facts, const struct fact *fact)
{
    facts->items = memory_reserve(facts->items, &facts->capacity, facts->count + 1, sizeof *fact);
    facts->items[facts->count++] = *fact;
}

/* Any order keeps a group together, and ids are quicker to compare than text. */
static int compare_groups(const struct fact *a, const struct fact *b, column_set group)
{
    if (a->share.time_ns != b->share.time_ns)
        return COMPARE(a->share.time_ns, b->share.time_ns);
    FOR_EACH_COLUMN (column, group) {
        const uint32_t *left = column_value(column, a), *right = column_value(column, b);

        if (*left != *right)
            return COMPARE(*left, *right);
    }
    return 0;
}

/* The largest of a group first, and never by the order of the input. */
static int compare_facts(const void *left, const void *right, void *context)
{
    const struct fact *a = *(const struct fact *const *)left,
                      *b = *(const struct fact *const *)right;
    const struct order *by = context;
    int order = compare_groups(a, b, by->group);

    order = order ? order : COMPARE(b->share.volume.bytes, a->share.volume.bytes);
    return order ? order : columns_compare(by->rest, a, b, by->names);
}

static struct fact **sort_facts(const struct facts *facts, struct order order)
{
    struct fact **sorted = memory_alloc(facts->count, sizeof(void *));

    for (size_t i = 0; i < facts->count; i++)
        sorted[i] = &facts->items[i];
    qsort_r(sorted, facts->count, sizeof(void *), compare_facts, &order);
    return sorted;
}

static size_t group_end(struct fact *const *sorted, size_t first, size_t count, column_set group)
{
    size_t after = first + 1;

    while (after < count && !compare_groups(sorted[first], sorted[after], group))
        after++;
    return after;
}

enum { MOVER_COLUMNS_MAX = 12 };

/* A mover whose ends are kept. */
struct kept_mover {
    struct kept_key {
        int64_t time_ns;
        uint32_t values[MOVER_COLUMNS_MAX];
    } key;
    size_t ends_max;
};

static struct kept_key key_of(const struct fact *fact, column_set of_movers)
{
    struct kept_key key = {.time_ns = fact->share.time_ns};
    size_t at = 0;

    FOR_EACH_COLUMN (column, of_movers)
        memcpy(&key.values[at++], column_value(column, fact), sizeof(uint32_t));
    return key;
}

static int compare_waits(const void *left, const void *right)
{
    struct fact *const *a = *(struct fact *const *const *)left;
    struct fact *const *b = *(struct fact *const *const *)right;
    const int order =
        COMPARE((*b)->share.tcp.wait_us[TCP_NETWORK], (*a)->share.tcp.wait_us[TCP_NETWORK]);

    return order ? order : COMPARE(a, b);
}

/* A full link's worst victims move next to nothing. `small` is in order, which settles ties. */
static void keep_longest_held(struct fact *const *small, size_t count, struct facts *kept)
{
    struct fact *const **held = memory_alloc(count, sizeof(void *));
    size_t held_count = 0;

    for (size_t i = 0; i < count; i++)
        if (tcp_was_held(&small[i]->share.tcp))
            held[held_count++] = &small[i];
    qsort(held, held_count, sizeof(void *), compare_waits);
    for (size_t i = 0; i < MIN_OF(held_count, LARGEST_KEPT); i++)
        facts_add(kept, *held[i]);
    free(held);
}

/* Adds the largest of each time, link and direction to `kept`, and notes them in `movers`. */
static void keep_largest(const struct facts *all, enum shape shape, const struct names *names,
                         struct facts *kept, struct map *movers)
{
    const column_set group = SHARE_COLUMN(link) | SHARE_COLUMN(direction) |
                             (shape == SHAPE_SUSPECTS ? SHARE_COLUMN(basis) : 0);
    const column_set of_movers = mover_columns();
    struct fact **sorted =
        sort_facts(all, (struct order){group, shape_columns(shape) & ~measure_columns(), names});

    for (size_t first = 0, after; first < all->count; first = after) {
        uint64_t total = 0;

        after = group_end(sorted, first, all->count, group);
        for (size_t i = first; i < after; i++)
            total += sorted[i]->share.volume.bytes;
        for (size_t i = first; i < after; i++) {
            const uint64_t bytes = sorted[i]->share.volume.bytes;
            const struct kept_key key = key_of(sorted[i], of_movers);

            if (i - first >= LARGEST_KEPT && bytes <= total / SMALLEST_PART) {
                keep_longest_held(sorted + i, after - i, kept);
                break;
            }
            facts_add(kept, sorted[i]);
            const size_t ends_max =
                ENDS_EQUALLY / (after - first) +
                (size_t)(ENDS_BY_BYTES * (double)bytes / (double)MAX_OF(total, 1));

            if (ends_max >= ENDS_MIN)
                ((struct kept_mover *)map_obtain(movers, &key))->ends_max = ends_max;
        }
    }
    free(sorted);
}

static void keep_ends(const struct rollup *from, const struct map *movers,
                      const struct names *names, struct facts *kept)
{
    const column_set of_movers = mover_columns();
    const column_set group = of_movers | FACT_COLUMN(role);
    struct fact fact = fact_of_interval(NAME_NONE, 0);
    struct facts ends = {0};

    for (size_t i = 0; movers->count && i < from->rows.count; i++) {
        rollup_get(from, i, &fact);

        const struct kept_key key = key_of(&fact, of_movers);

        if (fact.role != MOVER_WHOLE && map_find(movers, &key))
            facts_add(&ends, &fact);
    }

    struct fact **sorted = sort_facts(
        &ends, (struct order){group, shape_columns(SHAPE_MOVERS) & ~measure_columns(), names});

    for (size_t first = 0, after; first < ends.count; first = after) {
        const struct kept_key key = key_of(sorted[first], of_movers);
        const struct kept_mover *mover = map_find(movers, &key);

        after = group_end(sorted, first, ends.count, group);
        for (size_t i = first; i < MIN_OF(after, first + mover->ends_max); i++)
            facts_add(kept, sorted[i]);
    }
    free(sorted);
    free(ends.items);
}

struct minute_handshakes {
    int64_t start_ns;
    struct handshakes handshakes;
};

static void on_handshake(void *kept, enum fact_kind kind, const struct fact *fact)
{
    (void)kind;
    facts_add(kept, fact);
}

/* Of each minute, or longer period. */
static void keep_latest(const struct facts *all, struct facts *kept)
{
    struct map minutes = MAP_OF(struct minute_handshakes, start_ns);

    for (const struct fact *it = all->items; it < all->items + all->count; it++) {
        struct minute_handshakes *minute =
            map_obtain(&minutes, &(int64_t){time_floor(it->share.time_ns, NS_PER_MINUTE)});

        if (!minute->handshakes.by_link)
            handshakes_init(&minute->handshakes, true);
        handshakes_add(&minute->handshakes, it);
    }
    for (size_t i = 0; i < minutes.count; i++) {
        struct minute_handshakes *minute = map_item(&minutes, i);

        handshakes_flush(&minute->handshakes, (struct fact_sink){on_handshake, kept});
        handshakes_release(&minute->handshakes);
    }
    map_release(&minutes);
}

static struct facts list_all_but_ends(const struct rollup *rows)
{
    struct fact fact = fact_of_interval(NAME_NONE, 0);
    struct facts all = {0};

    for (size_t i = 0; i < rows->rows.count; i++) {
        rollup_get(rows, i, &fact);
        if (fact.role == MOVER_WHOLE)
            facts_add(&all, &fact);
    }
    return all;
}

void largest_choose(struct largest *largest, const struct rollup *movers, const struct names *names)
{
    struct facts all = list_all_but_ends(movers), kept = {0};

    largest_release(largest);
    *largest = (struct largest){MAP_OF(struct kept_mover, key), mover_columns()};
    keep_largest(&all, SHAPE_MOVERS, names, &kept, &largest->movers);
    free(all.items);
    free(kept.items);
}

bool largest_has_ends(const struct largest *largest, const struct fact *mover)
{
    const struct kept_key key = key_of(mover, largest->columns);

    return map_find(&largest->movers, &key);
}

void largest_release(struct largest *largest)
{
    map_release(&largest->movers);
}

void trim_rows(enum shape shape, struct rollup *from, struct rollup *into,
               const struct names *names)
{
    if (shape != SHAPE_MOVERS && shape != SHAPE_SUSPECTS && shape != SHAPE_HANDSHAKES)
        return;

    struct map movers = MAP_OF(struct kept_mover, key);
    struct facts all = list_all_but_ends(from), kept = {0};

    if (shape == SHAPE_HANDSHAKES)
        keep_latest(&all, &kept);
    else
        keep_largest(&all, shape, names, &kept, &movers);
    if (shape == SHAPE_MOVERS)
        keep_ends(from, &movers, names, &kept);
    rollup_clear(from);
    rollup_add_rows(into, kept.items, sizeof *kept.items, kept.count);
    map_release(&movers);
    free(all.items);
    free(kept.items);
}
