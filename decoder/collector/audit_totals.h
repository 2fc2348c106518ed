/* Whether a data folder's rollups hold the bytes that its batches do. */
#pragma once

#include "decoder/collector/audit.h"

/* Joins each hour that has batches, and reports those whose totals differ. */
int audit_totals(struct archive *archive, audit_visitor *report, void *context, struct error *err);
