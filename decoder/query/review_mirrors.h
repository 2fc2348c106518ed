/* The part of an answer's review that holds its links' mirrors to the switches' counters. */
#pragma once

#include "decoder/facts/scan.h"

void review_mirrors(const struct traffic *traffic, const struct query *query, struct span range,
                    enum scope scope);
