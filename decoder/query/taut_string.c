#include "decoder/query/taut_string.h"

#include <math.h>
#include <stdbool.h>

/* The next point at which the line from point `from` must bend. Sets the slope up to there. */
static size_t next_bend(const struct bounded_point *points, size_t count, size_t from, double y,
                        double *slope)
{
    double least = -INFINITY, most = INFINITY;
    size_t least_at = from + 1, most_at = from + 1;

    for (size_t i = from + 1; i < count; i++) {
        const double run = points[i].x - points[from].x;
        const double low = (points[i].low - y) / run,
                     high = i + 1 < count ? (points[i].high - y) / run : low;

        if (low > most) {
            *slope = most;
            return most_at;
        }
        if (high < least)
            break;
        if (low >= least) {
            least = low;
            least_at = i;
        }
        if (high <= most) {
            most = high;
            most_at = i;
        }
    }
    *slope = least;
    return least_at;
}

static bool is_peak(const struct bounded_point *a, const struct bounded_point *b, double at_a,
                    double at_b)
{
    return at_a >= (a->low + a->high) / 2 && at_b <= (b->low + b->high) / 2;
}

void taut_string_fit(const struct bounded_point *points, size_t count, double *y, double *shortfall)
{
    y[0] = points->high;
    for (size_t from = 0, bend; from + 1 < count; from = bend) {
        double slope;

        bend = next_bend(points, count, from, y[from], &slope);

        const struct bounded_point *a = &points[from], *b = &points[bend];
        const double middles = (b->low + b->high - a->low - a->high) / 2 / (b->x - a->x);

        for (size_t i = from + 1; i <= bend; i++) {
            y[i] = y[from] + slope * (points[i].x - a->x);
            if (shortfall)
                shortfall[i] =
                    is_peak(a, b, y[from], y[from] + slope * (b->x - a->x)) ? middles - slope : 0;
        }
    }
}
