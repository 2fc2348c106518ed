/* TCP's health as measures: what the senders of a share waited for, summed over connections. */
#pragma once

#include "common/memory.h"
#include "proto/records.h"

/* As in struct tcp_times. */
enum tcp_wait {
    TCP_APPLICATION,
    TCP_NETWORK,
    TCP_WINDOW,
    TCP_READER,
    TCP_SEND_BUFFER,
    TCP_UNKNOWN, /* payload crossed, and no record has its sender's health */
    TCP_WAIT_COUNT,
};

struct tcp_sums {
    uint64_t wait_us[TCP_WAIT_COUNT];
    uint64_t sent, retransmitted; /* payload; `sent` includes `retransmitted` */
    uint64_t min_rtt_us;          /* 0: unknown */
    double rtt_by_wait;           /* the sum of each known wait times its round trip, in us */
};

static inline uint64_t tcp_total_us(const struct tcp_sums *tcp)
{
    uint64_t total_us = 0;

    for (enum tcp_wait wait = 0; wait < TCP_WAIT_COUNT; wait++)
        total_us += tcp->wait_us[wait];
    return total_us;
}

static inline uint64_t tcp_known_us(const struct tcp_sums *tcp)
{
    return tcp_total_us(tcp) - tcp->wait_us[TCP_UNKNOWN];
}

/* Whether the senders wanted to send, and the network held them, for a quarter of their time. */
static inline bool tcp_was_held(const struct tcp_sums *tcp)
{
    return tcp->wait_us[TCP_NETWORK] > tcp_known_us(tcp) / 4;
}

void tcp_sums_add(struct tcp_sums *sum, const struct tcp_sums *part);

/* The part between two fractions of the whole. Parts that adjoin keep the sums. */
struct tcp_sums tcp_sums_part(const struct tcp_sums *whole, double from, double to);

struct tcp_sums tcp_sums_of_record(const struct socket_record *record);

/* These are NAN where nothing says. */
double tcp_rtt_ms(const struct tcp_sums *tcp);
double tcp_min_rtt_ms(const struct tcp_sums *tcp);
double tcp_retransmitted_part(const struct tcp_sums *tcp);
