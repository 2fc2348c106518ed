/* One JSON object to a record. */
#pragma once

#include "proto/text_json_flat.h"

/* Any object, through jansson. */
enum text_status text_json_parse_general(const char *text, size_t size, struct names *names,
                                         struct text_record *record, struct error *err);

/* The same, but by text_json_scan_flat(), and on its terms, where that takes the object. */
enum text_status text_json_parse(struct json_scanner *scanner, char *text, size_t size,
                                 struct names *names, struct text_record *record,
                                 struct error *err);
