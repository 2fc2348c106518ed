#include "dpdk/frame.h"

#include <string.h>

#include <rte_ether.h>
#include <rte_mbuf.h>
#include <rte_prefetch.h>

#include "common/memory.h"

enum { PADDED_BYTES = RTE_ETHER_MIN_LEN - RTE_ETHER_CRC_LEN, IPV6_HEADER_BYTES = 40 };

static uint32_t read_16(const uint8_t *at)
{
    return (uint32_t)at[0] << 8 | at[1];
}

static bool is_vlan(uint32_t type)
{
    return type == RTE_ETHER_TYPE_VLAN || type == RTE_ETHER_TYPE_QINQ ||
           type == RTE_ETHER_TYPE_QINQ1;
}

uint32_t frame_recover_length(const uint8_t *data, uint32_t readable_bytes, uint32_t kept_bytes)
{
    /* The type is the two bytes before `ip`; both versions have their length in the first six. */
    uint32_t ip = RTE_ETHER_HDR_LEN, bytes = 0;

    while (ip + 6 <= readable_bytes && is_vlan(read_16(data + ip - 2)))
        ip += RTE_VLAN_HLEN;
    if (ip + 6 <= readable_bytes) {
        const uint32_t type = read_16(data + ip - 2);

        if (type == RTE_ETHER_TYPE_IPV4)
            bytes = ip + read_16(data + ip + 2);
        else if (type == RTE_ETHER_TYPE_IPV6)
            bytes = ip + IPV6_HEADER_BYTES + read_16(data + ip + 4);
    }
    return MAX_OF(MAX_OF(bytes, kept_bytes), (uint32_t)PADDED_BYTES);
}

/* Makes the headers of a chained mbuf contiguous. */
static void gather(const struct rte_mbuf *mbuf, uint8_t *headers, struct packet *packet)
{
    uint32_t size = 0;

    for (; mbuf && size < FRAME_HEADERS_BYTES; mbuf = mbuf->next) {
        const uint32_t part = MIN_OF((uint32_t)mbuf->data_len, FRAME_HEADERS_BYTES - size);

        memcpy(headers + size, rte_pktmbuf_mtod(mbuf, const void *), part);
        size += part;
    }
    packet->data = headers;
    packet->captured_bytes = size;
}

void frames_describe(struct frames *frames, unsigned count, uint32_t cut_bytes, int64_t time_ns)
{
    frames->burst.count = count;
    frames->burst.link_type = LINK_TYPE_ETHERNET;

    for (unsigned i = 0; i < count; i++) {
        /* Some virtual functions strip the tag whatever they are told. */
        if (unlikely(frames->mbufs[i]->ol_flags & RTE_MBUF_F_RX_VLAN_STRIPPED))
            rte_vlan_insert(&frames->mbufs[i]);

        const struct rte_mbuf *mbuf = frames->mbufs[i];
        struct packet *packet = &frames->burst.packets[i];

        *packet = (struct packet){
            .data = rte_pktmbuf_mtod(mbuf, const uint8_t *),
            .time_ns = time_ns,
            .captured_bytes = mbuf->data_len,
            .wire_bytes = mbuf->pkt_len,
        };
        rte_prefetch0(packet->data);
        if (unlikely(mbuf->nb_segs > 1 && mbuf->data_len < FRAME_HEADERS_BYTES))
            gather(mbuf, frames->headers[i], packet);
        if (unlikely(packet->wire_bytes >= cut_bytes))
            packet->wire_bytes =
                frame_recover_length(packet->data, packet->captured_bytes, packet->wire_bytes);
    }
}

/* Drivers may hand over mbufs that are chained, shared, or from elsewhere. Few do. */
void frames_free(struct frames *frames, struct rte_mempool *pool)
{
    const unsigned count = frames->burst.count;
    bool plain = true;

    for (unsigned i = 0; i < count; i++) {
        const struct rte_mbuf *mbuf = frames->mbufs[i];

        plain &= (mbuf->pool == pool) & (mbuf->nb_segs == 1) & RTE_MBUF_DIRECT(mbuf) &
                 (rte_mbuf_refcnt_read(mbuf) == 1);
    }
    if (plain)
        rte_mempool_put_bulk(pool, (void **)frames->mbufs, count);
    else
        rte_pktmbuf_free_bulk(frames->mbufs, count);
}
