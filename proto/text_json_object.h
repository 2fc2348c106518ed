/* One JSON object to a record. */
#pragma once

#include "proto/text_fields.h"

/*
 * The fast path, for what collectors write: one flat object of plain ASCII. It takes only what
 * jansson would read the same, and whole numbers of any size. It overwrites the text only if it
 * returns true. A NUL must follow the text.
 */
bool text_json_scan_flat(char *text, size_t size, struct text_fields *fields);

/* Any object, through jansson. */
enum text_status text_json_parse_general(const char *text, size_t size, struct names *names,
                                         struct text_record *record, struct error *err);

/* The first of the two that applies. */
enum text_status text_json_parse(char *text, size_t size, struct names *names,
                                 struct text_record *record, struct error *err);
