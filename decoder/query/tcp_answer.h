/* TCP's health as `slow` and `why` both give it. */
#pragma once

#include <jansson.h>

#include "decoder/facts/tcp_sums.h"

enum { TCP_TEXT_SIZE = 160 };

/* Rounded to that many decimals; null for NAN. */
json_t *rounded_json(double value, int decimals);

/* "rtt_ms", "min_rtt_ms" and "retransmitted". */
void tcp_put_json(json_t *object, const struct tcp_sums *tcp);

/* "61", "0.4": a round trip's milliseconds, or a percentage. */
const char *figure_format(double value, char text[TCP_TEXT_SIZE]);

/* By enough to show a queue. False if either is NAN. */
bool round_trip_rose(double from_ms, double to_ms);

/*
 * "the round trip rose from 16 to 61 ms, and 2.1% of the bytes were retransmitted". `before_ms` may
 * be NAN, and the least round trip then stands in.
 */
const char *tcp_suffering_format(const struct tcp_sums *tcp, double before_ms,
                                 char text[TCP_TEXT_SIZE]);
