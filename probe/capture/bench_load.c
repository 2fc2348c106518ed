#include "probe/capture/bench_load.h"

#include <math.h>
#include <stdlib.h>

#include "common/hash.h"
#include "common/memory.h"
#include "probe/meter/pages.h"
#include "probe/parse/wire.h"

enum { GRE_ERSPAN_BYTES = 16, VXLAN_BYTES = 8, HOSTS = 2000, FRAMES_MIN = 1 << 18 };

/* Headers are written one after another, and what does not fit is cut off. */
struct writer {
    uint8_t *at, *end;
};

static void put(struct writer *out, unsigned size, uint64_t value)
{
    while (size-- && out->at < out->end)
        *out->at++ = (uint8_t)(value >> 8 * size);
}

static void put_ethernet(struct writer *out, uint16_t type)
{
    put(out, 6, 0x020000000002);
    put(out, 6, 0x020000000001);
    put(out, 2, type);
}

static void put_ipv4(struct writer *out, uint32_t ip_bytes, uint16_t id, uint8_t proto,
                     uint32_t source, uint32_t destination)
{
    put(out, 4, 0x45000000 | ip_bytes);
    put(out, 4, (uint32_t)id << 16);
    put(out, 4, 0x40000000 | proto << 16);
    put(out, 4, source);
    put(out, 4, destination);
}

/* 10.SITE.x.y becomes fd00:SITE::x:y. */
static void put_ipv6(struct writer *out, uint32_t ip_bytes, uint8_t proto, uint32_t source,
                     uint32_t destination)
{
    put(out, 8, UINT64_C(6) << 60 | (ip_bytes - IPV6_BYTES) << 16 | proto << 8 | 64);
    for (unsigned i = 0; i < 2; i++) {
        const uint32_t address = i ? destination : source;

        put(out, 8, UINT64_C(0xfd00) << 48 | (uint64_t)(address >> 16 & 0xff) << 32);
        put(out, 8, address & 0xffff);
    }
}

/* All that comes before the IP header. */
static void put_link(struct writer *out, enum wrapper wrapper, uint16_t type, uint32_t ip_bytes)
{
    const uint32_t near = 0x0a01fffe, far = 0x0a02fffe, inner_bytes = ETHERNET_BYTES + ip_bytes;

    if (wrapper == WRAPPER_MPLS) {
        put_ethernet(out, TYPE_MPLS);
        put(out, 8, 0x0006404000065140); /* labels 100 and 101 */
        return;
    }
    if (wrapper == WRAPPER_VXLAN) {
        put_ethernet(out, TYPE_IPV4);
        put_ipv4(out, IPV4_BYTES + UDP_BYTES + VXLAN_BYTES + inner_bytes, 0, IPPROTO_UDP, near,
                 far);
        put(out, 4, 50000u << 16 | 4789);
        put(out, 4, (UDP_BYTES + VXLAN_BYTES + inner_bytes) << 16);
        put(out, 8, 0x0800000000000700); /* network 7 */
    } else if (wrapper == WRAPPER_ERSPAN) {
        put_ethernet(out, TYPE_IPV4);
        put_ipv4(out, IPV4_BYTES + GRE_ERSPAN_BYTES + inner_bytes, 0, IPPROTO_GRE, near, far);
        put(out, 8, 0x100088be00000000);
        put(out, 8, 0x1000000700000000); /* type II, session 7 */
    }
    put_ethernet(out, type);
}

/* With Zipf's law the logarithm of a connection's rank is uniform. */
static uint32_t draw_connection(const struct load_spec *spec, uint32_t number, uint32_t random)
{
    return spec->uniform ? number % spec->connections
                         : (uint32_t)(pow(spec->connections + 1, random / 0x1p32) - 1);
}

static uint16_t make_frame(uint8_t *frame, const struct load_spec *spec, uint32_t number)
{
    static const uint16_t imix_ip_bytes[] = {46, 46, 46, 46, 46, 46, 46, 576, 576, 576, 576, 1500};
    const uint64_t random = hash_mix(hash_mix(number, 1), 2);
    const uint64_t traits =
        hash_mix(hash_mix(draw_connection(spec, number, (uint32_t)random), 3), 4);
    const bool ipv6 = traits % 8 == 0, back = random >> 63;
    const uint8_t proto = traits / 8 % 8 ? IPPROTO_TCP : IPPROTO_UDP;
    const uint32_t hosts[] = {0x0a010001 + (uint16_t)(traits >> 16) % HOSTS,
                              0x0a020001 + (uint16_t)(traits >> 32) % HOSTS};
    const uint32_t ports[] = {40000 + (uint32_t)(traits >> 48) % 8192, 443};
    const uint32_t header_bytes = ipv6 ? IPV6_BYTES : IPV4_BYTES;
    const uint32_t ip_bytes =
        MAX_OF(imix_ip_bytes[(random >> 32) % COUNT_OF(imix_ip_bytes)], header_bytes + TCP_BYTES);
    struct writer out = {frame, frame + LOAD_KEPT_BYTES};

    put_link(&out, spec->wrapper, ipv6 ? TYPE_IPV6 : TYPE_IPV4, ip_bytes);

    const uint16_t wire_bytes = (uint16_t)(out.at - frame + ip_bytes);

    if (ipv6)
        put_ipv6(&out, ip_bytes, proto, hosts[back], hosts[!back]);
    else
        put_ipv4(&out, ip_bytes, (uint16_t)number, proto, hosts[back], hosts[!back]);
    put(&out, 4, ports[back] << 16 | ports[!back]);
    put(&out, 4, proto == IPPROTO_TCP ? number : (ip_bytes - header_bytes) << 16);
    put(&out, 4, number);
    put(&out, 2, 0x5000 | TCP_FLAG_ACK);
    return wire_bytes;
}

struct load *load_new(const struct load_spec *spec, struct error *err)
{
    uint32_t count = FRAMES_MIN;

    while (count < spec->connections)
        count *= 2;

    /* Like a NIC's buffers, the frames are in hugepages. */
    void *frames = pages_map((size_t)count * LOAD_KEPT_BYTES, PAGES_HUGE, err);

    if (!frames)
        return NULL;

    struct load *load = memory_alloc(1, sizeof *load);

    *load = (struct load){count, frames, memory_alloc(count, sizeof *load->wire_bytes)};
    for (uint32_t i = 0; i < count; i++)
        load->wire_bytes[i] = make_frame(load->frames[i], spec, i);
    return load;
}

void load_free(struct load *load)
{
    if (!load)
        return;
    pages_unmap(load->frames, (size_t)load->count * LOAD_KEPT_BYTES);
    free(load->wire_bytes);
    free(load);
}

void load_burst(const struct load *load, uint64_t first, uint32_t step, int64_t time_ns,
                struct burst *burst)
{
    burst->count = BURST_MAX;
    burst->link_type = LINK_TYPE_ETHERNET;
    for (uint32_t i = 0; i < BURST_MAX; i++) {
        const uint32_t number = (uint32_t)(first + i) * step & (load->count - 1);
        const uint32_t wire_bytes = load->wire_bytes[number];

        burst->packets[i] = (struct packet){load->frames[number], time_ns,
                                            MIN_OF(wire_bytes, LOAD_KEPT_BYTES), wire_bytes};
        __builtin_prefetch(load->frames[number]);
    }
}
