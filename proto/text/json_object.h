/* One JSON object to a record. */
#pragma once

#include <jansson.h>

#include "proto/text/json_flat.h"

/* Any object, through jansson. */
enum text_status text_json_parse_general(const char *text, size_t size, struct names *names,
                                         struct text_record *record, struct error *err);

/* The same, but by text_json_scan_flat(), and on its terms, where that takes the object. */
enum text_status text_json_parse(struct json_scanner *scanner, char *text, size_t size,
                                 struct names *names, struct text_record *record,
                                 struct error *err);

enum { JSON_NUMBER_TEXT_SIZE = 32 };

/* A whole number past 63 bits becomes a string. */
json_t *text_json_load(const char *text, size_t size, struct error *err);

/* Empty for null, an object or an array. It points into the value, or into `number`. */
struct text_value text_json_value(json_t *value, char number[JSON_NUMBER_TEXT_SIZE]);
