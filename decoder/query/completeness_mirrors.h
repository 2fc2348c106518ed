/* The part of the check of completeness that holds its links' mirrors to the switches' counters. */
#pragma once

#include "decoder/facts/scan.h"

void completeness_check_mirrors(const struct traffic *traffic, const struct query *query,
                                struct span range, enum scope scope);
