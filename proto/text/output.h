/* Records as the JSON objects that text_records.h reads. What is unknown is left out. */
#pragma once

#include <jansson.h>

#include "proto/records.h"

json_t *socket_record_json(const struct socket_record *socket, const struct names *names);

/* With an "id" that reads back as the record's own, so a dump beside its source counts once. */
json_t *usage_record_json(const struct usage_record *usage, const struct names *names);

json_t *counter_record_json(const struct counter_record *counter, const struct names *names);
