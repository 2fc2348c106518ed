#include "probe/parse/first_windows.h"

#ifdef __x86_64__
#include "probe/parse/lanes.h"

FOR_AVX2 ALWAYS_INLINE void read_eight(struct first_windows *windows, uint32_t at,
                                       const struct packet *packets, uint32_t first, uint32_t count)
{
    static const uint8_t blank[TEMPLATE_BYTES_MAX];
    const uint8_t *frames[LANES];

#pragma GCC unroll 8
    for (uint32_t n = 0; n < LANES; n++) {
        if (UNLIKELY(n >= count || packets[first + n].captured_bytes < at + WINDOW_BYTES)) {
            windows->whole &= ~packet_set_of(first + n);
            frames[n] = blank;
        } else {
            frames[n] = packets[first + n].data;
        }
    }
    load_words((lanes *)windows->words[first / LANES], frames, at);
}

FOR_AVX2 void first_windows_read(struct first_windows *windows, uint32_t at,
                                 const struct packet *packets, uint32_t count)
{
    uint32_t first = 0;

    windows->at = at;
    windows->count = count;
    windows->whole = packet_set_all(count);
    for (; first + LANES <= count; first += LANES)
        read_eight(windows, at, packets, first, LANES);
    if (first < count)
        read_eight(windows, at, packets, first, count - first);
}

FOR_AVX2 packet_set first_windows_match(const struct first_windows *windows,
                                        const struct header_template *known)
{
    uint32_t masks[4], values[4];
    packet_set matched = 0;

    memcpy(masks, &known->masks[0], sizeof masks);
    memcpy(values, &known->values[0], sizeof values);
    for (uint32_t row = (windows->count + LANES - 1) / LANES; row--;) {
        const lanes *words = (const lanes *)windows->words[row];
        lanes same = ~(lanes){0};

#pragma GCC unroll 4
        for (unsigned w = 0; w < 4; w++)
            same &= (lanes)((words[w] & masks[w]) == values[w]);
        matched = matched << LANES | (unsigned)_mm256_movemask_ps((__m256)same);
    }
    return matched & windows->whole;
}
#endif
