#include "decoder/query/tcp_answer.h"

#include <math.h>

/* A round trip varies by less than this without any queue. */
#define RISE_MIN 1.25
#define RISE_MIN_MS 1.0

json_t *rounded_json(double value, int decimals)
{
    const double scale = pow(10, decimals);

    return isnan(value) ? json_null() : json_real(round(value * scale) / scale);
}

void tcp_put_json(json_t *object, const struct tcp_sums *tcp)
{
    json_object_set_new(object, "rtt_ms", rounded_json(tcp_rtt_ms(tcp), 3));
    json_object_set_new(object, "min_rtt_ms", rounded_json(tcp_min_rtt_ms(tcp), 3));
    json_object_set_new(object, "retransmitted", rounded_json(tcp_retransmitted_part(tcp), 6));
}

const char *figure_format(double value, char text[TCP_TEXT_SIZE])
{
    if (value < 0.01)
        return "under 0.01";
    snprintf(text, TCP_TEXT_SIZE, value < 9.95 ? "%.2g" : "%.0f", value);
    return text;
}

bool round_trip_rose(double from_ms, double to_ms)
{
    return to_ms > RISE_MIN * from_ms && to_ms > from_ms + RISE_MIN_MS;
}

const char *tcp_suffering_format(const struct tcp_sums *tcp, double before_ms,
                                 char text[TCP_TEXT_SIZE])
{
    const double rtt_ms = tcp_rtt_ms(tcp),
                 from_ms = isnan(before_ms) ? tcp_min_rtt_ms(tcp) : before_ms;
    char from[TCP_TEXT_SIZE], to[TCP_TEXT_SIZE];
    int size = 0;

    if (round_trip_rose(from_ms, rtt_ms))
        size = snprintf(text, TCP_TEXT_SIZE, "the round trip rose from %.20s to %.20s ms, and ",
                        figure_format(from_ms, from), figure_format(rtt_ms, to));
    else if (!isnan(rtt_ms))
        size = snprintf(text, TCP_TEXT_SIZE, "the round trip was %.20s ms, and ",
                        figure_format(rtt_ms, to));
    if (tcp->retransmitted)
        snprintf(text + size, TCP_TEXT_SIZE - (size_t)size,
                 "%.20s%% of the bytes were retransmitted",
                 figure_format(100 * tcp_retransmitted_part(tcp), to));
    else
        snprintf(text + size, TCP_TEXT_SIZE - (size_t)size, "nothing was retransmitted");
    return text;
}
