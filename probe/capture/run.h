/* The inputs of traffic. Each meters until its end, --duration or a signal. */
#pragma once

#include "common/preflight.h"
#include "probe/capture/command_line.h"
#include "probe/file/replay.h"
#include "probe/survey/sample.h"
#include "proto/spool.h"
#include "proto/spool_metrics.h"

struct capture_run {
    const struct command_line *line;
    struct meter_settings settings;
    struct spool *spool;
    struct spool_metrics *metrics;
    struct batch_sink sink; /* into the spool, once that is open */
    struct sample sample;   /* for --survey */
    bool damaged;           /* some input could not be read */
};

/* An input calls it once it knows whether it is live. The spool is closed for it. */
int capture_open_spool(struct capture_run *capture, enum spool_mode mode, struct error *err);
void capture_report_damage(struct capture_run *capture, const char *message);

/* The files of --read. */
struct replay capture_replay(struct capture_run *capture);

int capture_from_export_files(struct capture_run *capture, struct error *err);
int capture_from_sockets(struct capture_run *capture, struct error *err);
int capture_from_files(struct capture_run *capture, struct error *err);
int capture_from_interfaces(struct capture_run *capture, struct error *err);
int capture_from_dpdk(struct capture_run *capture, struct error *err);

int check_dpdk_arguments(const char *eal_arguments, struct error *err);

int capture_bench(const struct command_line *line, FILE *out, struct error *err);

/* --check */
void capture_check_dpdk(struct preflight *preflight, const char *eal_arguments);
void capture_check_interface(struct preflight *preflight, const char *name);
void capture_check_file(struct preflight *preflight, const char *path);
