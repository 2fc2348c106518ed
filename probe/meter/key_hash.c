#include "probe/meter/key_hash.h"

#include <stdlib.h>
#include <threads.h>

#define CRC32C_POLYNOMIAL UINT32_C(0x82f63b78) /* reflected */

static uint32_t crc_of_byte[256];

static void fill_crc_table(void)
{
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;

        for (unsigned bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1 ? CRC32C_POLYNOMIAL : 0);
        crc_of_byte[byte] = crc;
    }
}

uint64_t crc32c_portable(uint64_t crc, uint64_t word)
{
    for (unsigned i = 0; i < sizeof word; i++, word >>= 8)
        crc = crc >> 8 ^ crc_of_byte[(uint8_t)(crc ^ word)];
    return crc;
}

void key_hasher_init(struct key_hasher *hasher)
{
    static once_flag once = ONCE_FLAG_INIT;

    call_once(&once, fill_crc_table);
    arc4random_buf(hasher->factors, sizeof hasher->factors);
    for (unsigned i = 0; i < KEY_WORDS_MAX; i++)
        hasher->factors[i] |= 1;
#ifdef __x86_64__
    hasher->hardware = __builtin_cpu_supports("sse4.2");
#else
    hasher->hardware = false;
#endif
}
