#include "probe/meter/sampler.h"

#include "common/memory.h"

enum { LONG_FRAME_FAVOUR = 8 };

/* wyrand: one draw does not wait for the multiplication of the one before. */
static uint64_t draw(uint64_t *state)
{
    *state += 0xa0761d6478bd642f;

    const __uint128_t product = (__uint128_t)*state * (*state ^ 0xe7037ed1a0b428db);

    return (uint64_t)(product >> 64) ^ (uint64_t)product;
}

static void set_chance(struct sampler *sampler, enum frame_class kind, uint32_t one_in)
{
    sampler->one_in[kind] = one_in;
    sampler->bar[kind] = UINT64_MAX / one_in;
}

void sampler_init(struct sampler *sampler, uint64_t seed, uint32_t one_in)
{
    sampler->state = seed;
    set_chance(sampler, FRAME_SHORT, one_in);
    set_chance(sampler, FRAME_LONG, one_in);
}

void sampler_set_rate(struct sampler *sampler, uint32_t one_in)
{
    set_chance(sampler, FRAME_SHORT, one_in);
    set_chance(sampler, FRAME_LONG, MAX_OF(one_in / LONG_FRAME_FAVOUR, 1));
}

void sampler_pick(struct sampler *sampler, const struct packet *packets, uint32_t count,
                  uint64_t eligible, struct picks *picks)
{
    uint64_t state = sampler->state, picked = 0;

    _Static_assert(BURST_MAX <= 64, "a bit for each packet");
    /* Into a mask first: a branch on each draw could not be predicted. */
    for (uint32_t i = 0; i < count; i++)
        picked |=
            (uint64_t)(draw(&state) <= sampler->bar[packets[i].wire_bytes >= LONG_FRAME_BYTES])
            << i;
    sampler->state = state;

    picks->count[FRAME_SHORT] = picks->count[FRAME_LONG] = 0;
    for (picked &= eligible; picked; picked &= picked - 1) {
        const struct packet *packet = &packets[__builtin_ctzll(picked)];
        const enum frame_class kind = packet->wire_bytes >= LONG_FRAME_BYTES;

        picks->packets[kind][picks->count[kind]++] = *packet;
    }
}

uint32_t sampler_weigh(struct sampler *sampler, uint32_t wire_bytes)
{
    const enum frame_class kind = wire_bytes >= LONG_FRAME_BYTES;

    return draw(&sampler->state) <= sampler->bar[kind] ? sampler->one_in[kind] : 0;
}
