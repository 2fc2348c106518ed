#include "common/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void error_format(struct error *err, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
}

void error_prepend(struct error *err, const char *format, ...)
{
    const struct error cause = *err;
    struct error context;
    va_list args;

    va_start(args, format);
    vsnprintf(context.message, sizeof context.message, format, args);
    va_end(args);
    error_format(err, "%s: %s", context.message, cause.message);
}
