/* Short names for the types that protobuf-c makes of wanprobe.proto, and the format's limits. */
#pragma once

#include "proto/wanprobe.pb-c.h"

typedef Wanprobe__V1__Segment pb_segment;
typedef Wanprobe__V1__Batch pb_batch;
typedef Wanprobe__V1__Header pb_header;
typedef Wanprobe__V1__Counts pb_counts;
typedef Wanprobe__V1__Loss pb_loss;
typedef Wanprobe__V1__Addresses pb_addresses;
typedef Wanprobe__V1__Paths pb_paths;
typedef Wanprobe__V1__Flows pb_flows;
typedef Wanprobe__V1__Side pb_side;
typedef Wanprobe__V1__Tallies pb_tallies;
typedef Wanprobe__V1__Sockets pb_sockets;
typedef Wanprobe__V1__Usage pb_usage;
typedef Wanprobe__V1__Counters pb_counters;

#define PB_DESCRIPTOR(message) (&wanprobe__v1__##message##__descriptor)

enum {
    BATCH_BYTES_MAX = 64 << 20,  /* uncompressed */
    FRAME_BYTES_MAX = 256 << 20, /* likewise; another program may put many batches in a frame */
    BATCH_PARTS_MAX = 65536,
    BATCH_ADDRESSES_MAX = 1 << 20,
    BATCH_NAMES_MAX = 1 << 20,
};
