/* The three sources of packets. Each meters until its end, --duration or a signal. */
#pragma once

#include "probe/capture/command_line.h"
#include "proto/spool.h"

struct capture {
    const struct command_line *line;
    struct meter_settings settings;
    struct spool *spool;
    bool damaged; /* some input could not be read */
};

/* A source calls it once it knows whether it is live. The spool is closed for it. */
int capture_open_spool(struct capture *capture, enum spool_mode mode, struct error *err);
void capture_report_damage(struct capture *capture, const char *message);

int capture_from_files(struct capture *capture, struct error *err);
int capture_from_interfaces(struct capture *capture, struct error *err);
int capture_from_dpdk(struct capture *capture, struct error *err);

int check_dpdk_arguments(const char *eal_arguments, struct error *err);
