#include "probe/meter/sampler.h"

#include <math.h>

/* SplitMix64, scaled into (0, 1]. */
static double draw_uniform(struct sampler *sampler)
{
    uint64_t bits = sampler->state += 0x9e3779b97f4a7c15;

    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return (double)(((bits ^ bits >> 31) >> 11) + 1) * 0x1p-53;
}

static uint64_t draw_gap(struct sampler *sampler)
{
    return (uint64_t)(log(draw_uniform(sampler)) * sampler->gap_scale);
}

void sampler_init(struct sampler *sampler, uint64_t seed, uint32_t one_in)
{
    sampler->state = seed;
    sampler_set_rate(sampler, one_in);
}

void sampler_set_rate(struct sampler *sampler, uint32_t one_in)
{
    sampler->one_in = one_in;
    sampler->gap_scale = one_in > 1 ? 1 / log1p(-1.0 / one_in) : 0;
    sampler->skip = draw_gap(sampler);
}

uint32_t sampler_pick(struct sampler *sampler, const struct packet *packets, uint32_t count,
                      struct packet *picked)
{
    uint32_t picked_count = 0;
    uint64_t at = sampler->skip;

    for (; at < count; at += 1 + draw_gap(sampler))
        picked[picked_count++] = packets[at];
    sampler->skip = at - count;
    return picked_count;
}
