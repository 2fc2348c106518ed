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

static struct packet describe(const struct rte_mbuf *mbuf, int64_t time_ns)
{
    return (struct packet){
        .data = rte_pktmbuf_mtod(mbuf, const uint8_t *),
        .time_ns = time_ns,
        .captured_bytes = mbuf->data_len,
        .wire_bytes = mbuf->pkt_len,
    };
}

/* Zero for one whole mbuf of `pool`, which can go back there as it is. */
static uint64_t oddities(const struct rte_mbuf *mbuf, const struct rte_mempool *pool)
{
    const uint64_t flags = RTE_MBUF_F_RX_VLAN_STRIPPED | RTE_MBUF_F_INDIRECT | RTE_MBUF_F_EXTERNAL;

    return (mbuf->ol_flags & flags) | ((uintptr_t)mbuf->pool ^ (uintptr_t)pool) |
           (uint16_t)((mbuf->nb_segs ^ 1) | (rte_mbuf_refcnt_read(mbuf) ^ 1));
}

static void mend_unusual(struct frames *frames, int64_t time_ns)
{
    for (unsigned i = 0; i < frames->burst.count; i++) {
        struct rte_mbuf **mbuf = &frames->mbufs[i];

        /* Some virtual functions strip the tag whatever they are told. */
        if ((*mbuf)->ol_flags & RTE_MBUF_F_RX_VLAN_STRIPPED && rte_vlan_insert(mbuf) == 0)
            frames->burst.packets[i] = describe(*mbuf, time_ns);
        if ((*mbuf)->nb_segs > 1 && (*mbuf)->data_len < FRAME_HEADERS_BYTES)
            gather(*mbuf, frames->headers[i], &frames->burst.packets[i]);
    }
}

/* The cut frames are listed first, because a branch on a frame's length is a coin toss. */
static void mend_cut(struct burst *burst, uint32_t cut_bytes)
{
    struct packet *cut[BURST_MAX];
    unsigned count = 0;

    for (struct packet *packet = burst->packets; packet < burst->packets + burst->count; packet++) {
        cut[count] = packet;
        count += packet->wire_bytes >= cut_bytes;
    }
    for (unsigned i = 0; i < count; i++)
        cut[i]->wire_bytes =
            frame_recover_length(cut[i]->data, cut[i]->captured_bytes, cut[i]->wire_bytes);
}

void frames_describe(struct frames *frames, unsigned count, const struct queue *queue,
                     int64_t time_ns)
{
    const struct rte_mempool *pool = queue->pool;
    uint64_t odd = 0;

    for (unsigned i = 0; i < count; i++) {
        const struct rte_mbuf *mbuf = frames->mbufs[i];
        const struct packet packet = describe(mbuf, time_ns);

        odd |= oddities(mbuf, pool);
        frames->burst.packets[i] = packet;
        rte_prefetch0(packet.data);
    }
    frames->burst.count = count;
    frames->burst.link_type = LINK_TYPE_ETHERNET;
    frames->unusual = odd;
    if (odd)
        mend_unusual(frames, time_ns);
    if (queue->cut_bytes != UINT32_MAX)
        mend_cut(&frames->burst, queue->cut_bytes);
}

void frames_free(struct frames *frames, struct rte_mempool *pool)
{
    if (frames->unusual)
        rte_pktmbuf_free_bulk(frames->mbufs, frames->burst.count);
    else
        rte_mempool_put_bulk(pool, (void **)frames->mbufs, frames->burst.count);
    frames->burst.count = 0;
    frames->unusual = false;
}
