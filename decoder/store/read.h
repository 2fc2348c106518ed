/* Reading the rows that a plan names. */
#pragma once

#include "decoder/store/plan.h"
#include "decoder/store/store.h"

/* The request's unit, shape and commits are ignored, and columns that a tier lacks stay null. */
int store_read_plan(struct store *store, const struct plan *plan, struct row_request request,
                    struct error *err);
