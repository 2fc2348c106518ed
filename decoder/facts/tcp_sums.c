#include "decoder/facts/tcp_sums.h"

#include <math.h>

#include "decoder/facts/share.h"

enum { US_PER_MS = 1000 };

void tcp_sums_add(struct tcp_sums *sum, const struct tcp_sums *part)
{
    for (enum tcp_wait wait = 0; wait < TCP_WAIT_COUNT; wait++)
        sum->wait_us[wait] += part->wait_us[wait];
    sum->sent += part->sent;
    sum->retransmitted += part->retransmitted;
    sum->min_rtt_us = LEAST_KNOWN(sum->min_rtt_us, part->min_rtt_us);
    sum->rtt_by_wait += part->rtt_by_wait;
}

static uint64_t cut(uint64_t whole, double from, double to)
{
    return splitter_cut(whole, splitter_cut(whole, 0, from), to);
}

struct tcp_sums tcp_sums_part(const struct tcp_sums *whole, double from, double to)
{
    struct tcp_sums part = {0};

    if (to <= from || !tcp_total_us(whole))
        return part;
    for (enum tcp_wait wait = 0; wait < TCP_WAIT_COUNT; wait++)
        part.wait_us[wait] = cut(whole->wait_us[wait], from, to);
    part.sent = cut(whole->sent, from, to);
    part.retransmitted = cut(whole->retransmitted, from, to);
    part.min_rtt_us = whole->min_rtt_us;
    part.rtt_by_wait = whole->rtt_by_wait * (to - from);
    return part;
}

struct tcp_sums tcp_sums_of_record(const struct socket_record *record)
{
    const struct tcp_times *times = &record->tcp;

    return (struct tcp_sums){
        .wait_us[TCP_APPLICATION] = (uint64_t)times->application_ms * US_PER_MS,
        .wait_us[TCP_NETWORK] = (uint64_t)times->network_ms * US_PER_MS,
        .wait_us[TCP_WINDOW] = (uint64_t)times->window_ms * US_PER_MS,
        .wait_us[TCP_READER] = (uint64_t)times->reader_ms * US_PER_MS,
        .wait_us[TCP_SEND_BUFFER] = (uint64_t)times->send_buffer_ms * US_PER_MS,
        .sent = record->sent + record->retransmitted,
        .retransmitted = record->retransmitted,
        .min_rtt_us = times->min_rtt_us,
        .rtt_by_wait = (double)times->rtt_us * (double)tcp_times_total_ms(times) * US_PER_MS,
    };
}

double tcp_rtt_ms(const struct tcp_sums *tcp)
{
    return tcp->rtt_by_wait > 0 && tcp_known_us(tcp)
               ? tcp->rtt_by_wait / (double)tcp_known_us(tcp) / US_PER_MS
               : NAN;
}

double tcp_min_rtt_ms(const struct tcp_sums *tcp)
{
    return tcp->min_rtt_us ? (double)tcp->min_rtt_us / US_PER_MS : NAN;
}

double tcp_retransmitted_part(const struct tcp_sums *tcp)
{
    if (!tcp_known_us(tcp))
        return NAN;
    return (double)tcp->retransmitted / (double)MAX_OF(tcp->sent, 1);
}
