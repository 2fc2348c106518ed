#include "decoder/query/answer.h"

#include <math.h>

#define NORMAL_QUANTILE_975 1.959964

uint64_t volume_error(const struct volume *volume)
{
    const double error = ceil(NORMAL_QUANTILE_975 * sqrt(volume->variance));

    return error < (double)INT64_MAX ? (uint64_t)error : INT64_MAX;
}

void answer_put_text(json_t *object, const char *key, const char *text)
{
    json_object_set_new(object, key, text ? json_string(text) : json_null());
}

void answer_put_number(json_t *object, const char *key, uint64_t number)
{
    json_object_set_new(object, key, json_integer((json_int_t)number));
}

void answer_put_time(json_t *object, const char *key, int64_t time_ns)
{
    char text[TIME_TEXT_SIZE];

    answer_put_text(object, key, time_format(time_ns, text));
}

void answer_put_span(json_t *object, struct span span)
{
    char text[TIME_TEXT_SIZE];

    answer_put_text(object, "start", span_length(span) ? time_format(span.start_ns, text) : NULL);
    answer_put_text(object, "end", span_length(span) ? time_format(span.end_ns, text) : NULL);
}

json_t *answer_put_volume(json_t *object, const struct volume *volume)
{
    answer_put_number(object, "bytes", volume->bytes);
    answer_put_number(object, "packets", volume->packets);
    answer_put_number(object, "error", volume_error(volume));
    return object;
}

void answer_write(json_t *answer, FILE *out)
{
    json_dumpf(answer, out, JSON_COMPACT | JSON_REAL_PRECISION(15));
    fputc('\n', out);
    json_decref(answer);
}
