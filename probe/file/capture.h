/*
 * A pcap or pcapng file as bursts. The packets stay in the stream's window. libpcap is not used:
 * its file loop is slower than the whole meter, and it stops at a second link type.
 */
#pragma once

#include "common/burst.h"
#include "probe/file/byte_stream.h"

struct capture;

/* Takes over `raw`, which may be compressed. */
struct capture *capture_open(struct byte_stream *raw);
void capture_close(struct capture *capture);

/* How far the file has been read, before decompression. */
uint64_t capture_file_offset(const struct capture *capture);

/* Whether reading met the end of a file that a program still has open for writing. */
bool capture_is_unfinished(const struct capture *capture);

/* Frames come without a checksum that the file declares. After this they keep it. */
void capture_keep_fcs(struct capture *capture);

/* Frames that the file says its writer missed, at some time between two of its packets. */
struct capture_drops {
    uint64_t nic_frames, kernel_frames;
    int64_t since_ns, until_ns;
};

/* Whether the reads since the last call met any. The read that finds the end may do so too. */
bool capture_take_drops(struct capture *capture, struct capture_drops *drops);

/* Whether it starts like a capture. Ask before the first read. */
bool capture_recognise(struct capture *capture);

/*
 * Returns 1 with at least one packet, valid until the next call; 0 at the end; or -1, after every
 * packet before the damage was given. The message has the offset, but not the file's name.
 */
int capture_read(struct capture *capture, struct burst *burst, struct error *err);
