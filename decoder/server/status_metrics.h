/* The metrics that the collector gives about itself. */
#pragma once

#include "decoder/server/question.h"

void status_metrics_write(const struct server_status *status, FILE *out);
