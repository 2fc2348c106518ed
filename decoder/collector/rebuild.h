/* serve --rebuild */
#pragma once

#include "decoder/archive/archive.h"

/*
 * Makes all time pending whose batches are there and sound, which takes reading every one. The time
 * of a damaged file keeps its rollups: a join now would see only a part of it.
 */
int rebuild_begin(struct archive *archive, struct error *err);
