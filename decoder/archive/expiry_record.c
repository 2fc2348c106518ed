/* Little-endian words of 64 bits: a CRC-32 of the rest, two generations, and each span's ends. */
#include "decoder/archive/expiry_record.h"

#include <endian.h>
#include <stdlib.h>
#include <zlib.h>

#include "common/files.h"
#include "decoder/archive/generation.h"

enum { CHECKSUM, INDEX_GENERATION, ROLLUPS_GENERATION, FIRST_SPAN };

static uint64_t checksum_of(const uint64_t *words, size_t count)
{
    return htole64(crc32_z(0, (const Bytef *)(words + 1), (count - 1) * sizeof *words));
}

void expiry_record_read(const char *folder, struct expiry_record *record)
{
    char *path = memory_printf("%s/" EXPIRY_RECORD_FILE, folder);
    struct file_content file = {0};

    *record = (struct expiry_record){0};
    file_read(path, &file, &(struct error){0});

    const uint64_t *words = file.data;
    const size_t count = file.size / sizeof *words;
    if (count >= FIRST_SPAN && words[CHECKSUM] == checksum_of(words, count)) {
        record->index_generation = (int64_t)le64toh(words[INDEX_GENERATION]);
        record->rollups_generation = (int64_t)le64toh(words[ROLLUPS_GENERATION]);
        for (size_t i = FIRST_SPAN; i + 1 < count; i += 2)
            span_set_add(&record->expired,
                         (struct span){(int64_t)le64toh(words[i]), (int64_t)le64toh(words[i + 1])});
    }
    file_content_release(&file);
    free(path);
}

int expiry_record_write(struct archive *archive, struct error *err)
{
    const struct generation generation = generation_read(archive->index);
    struct span_set expired = {0};

    if (generation.own == archive->recorded_generation)
        return database_check(archive->index, err);
    archive_read_times(archive, TIME_EXPIRED, &expired);

    const size_t count = FIRST_SPAN + 2 * expired.count;
    uint64_t *words = memory_alloc(count, sizeof *words);
    words[INDEX_GENERATION] = htole64((uint64_t)generation.own);
    words[ROLLUPS_GENERATION] = htole64((uint64_t)generation.other);
    for (size_t i = 0; i < expired.count; i++) {
        words[FIRST_SPAN + 2 * i] = htole64((uint64_t)expired.spans[i].start_ns);
        words[FIRST_SPAN + 2 * i + 1] = htole64((uint64_t)expired.spans[i].end_ns);
    }
    words[CHECKSUM] = checksum_of(words, count);

    int result = database_check(archive->index, err);
    if (result == 0)
        result = file_publish(archive->folder, EXPIRY_RECORD_FILE, words, count * sizeof *words,
                              true, err);
    if (result == 0)
        archive->recorded_generation = generation.own;
    free(words);
    span_set_release(&expired);
    return result;
}
