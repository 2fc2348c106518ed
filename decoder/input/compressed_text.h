/* Text records under gzip or zstd, as log rotation leaves them. */
#pragma once

#include "proto/text_records.h"

/* Reads them if that is what the bytes are, and says whether it was. */
bool compressed_text_read(const void *data, size_t size, struct names *names,
                          const struct text_visitor *visitor);
