/* Starts and ends DPDK's environment, and turns its log into errors that say what to do. */
#pragma once

#include "common/error.h"

/* Fails unless there is a port, and one for every network device that the arguments name. */
int eal_start(const char *arguments, struct error *err);
void eal_stop(void);

/* Shows what DPDK has logged so far. For a failure, whose cause is often only there. */
void eal_show_log(void);

/* From here on DPDK's warnings are passed on as they come. */
void eal_forward_log(void);
