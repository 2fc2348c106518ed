#include "decoder/query/traffic.h"

dimension_set dimension_bit_at(size_t offset)
{
    dimension_set bits = 0;

    for (size_t i = 0; i < DIMENSION_COUNT; i++)
        bits |= (dimension_set)(dimensions[i].offset == offset) << i;
    return bits;
}

dimension_set query_dimensions(const struct query *query)
{
    dimension_set bits = 0;

    for (size_t i = 0; i < query->by_count; i++)
        bits |= dimension_bit_at(query->by[i]->offset);
    for (size_t i = 0; i < query->where_count; i++)
        bits |= dimension_bit_at(query->where[i].dimension->offset);
    return bits;
}

static int scan_catalog(const struct traffic *traffic, const struct scan *scan, struct error *err)
{
    return join_run(traffic->catalog, &scan->request, err);
}

struct traffic traffic_of_catalog(struct catalog *catalog)
{
    return (struct traffic){.catalog = catalog, .scan = scan_catalog};
}
