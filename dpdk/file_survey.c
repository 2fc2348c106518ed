#include "dpdk/file_survey.h"

#include <inttypes.h>
#include <pcap/pcap.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/memory.h"
#include "common/timestamp.h"
#include "dpdk/frame.h"

static void note_frame(struct file_survey *survey, const struct pcap_pkthdr *header,
                       const uint8_t *data)
{
    const uint32_t kept = header->caplen, wire = MAX_OF(header->len, kept);

    survey->longest_bytes = MAX_OF(survey->longest_bytes, kept);
    if (kept < wire)
        survey->cut_bytes = MIN_OF(survey->cut_bytes, kept);

    /* Whether or not a cut was seen yet: a later one may be shorter. */
    if (frame_recover_length(data, MIN_OF(kept, (uint32_t)FRAME_HEADERS_BYTES), kept) != wire) {
        survey->odd = memory_reserve(survey->odd, &survey->odd_capacity, survey->odd_count + 1,
                                     sizeof *survey->odd);
        survey->odd[survey->odd_count++] = (struct odd_length){survey->frames, wire};
    }
    survey->frames++;
}

static void walk(pcap_t *pcap, const char *path, struct file_survey *survey)
{
    FILE *file = pcap_file(pcap);
    const char *cause = NULL;
    off_t offset;

    /* After one seek glibc knows the position, and ftello makes no system call. */
    fseeko(file, ftello(file), SEEK_SET);
    while (!cause) {
        struct pcap_pkthdr *header;
        const uint8_t *data;

        offset = ftello(file);
        const int result = pcap_next_ex(pcap, &header, &data);

        if (result == PCAP_ERROR_BREAK)
            return;
        if (result != 1)
            cause = pcap_geterr(pcap);
        else if (header->ts.tv_sec < 0 || header->ts.tv_sec >= TIME_MAX / NS_PER_SECOND ||
                 header->ts.tv_usec < 0 || header->ts.tv_usec > 1000000)
            cause = "the frame's time is out of range";
        else
            note_frame(survey, header, data);
    }
    survey->damage = memory_printf("%s: at offset %jd, after %" PRIu64 " frames: %s", path,
                                   (intmax_t)offset, survey->frames, cause);
}

int file_survey_run(const char *path, struct file_survey *survey, struct error *err)
{
    char cause[PCAP_ERRBUF_SIZE];
    struct stat status;

    *survey = (struct file_survey){.cut_bytes = UINT32_MAX};
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
        return error_set(err, "%s: not a regular file; use --read for a pipe", path);

    pcap_t *pcap = pcap_open_offline(path, cause);
    int result = 0;

    if (!pcap)
        return error_set(err, "%s: %s", path, cause);
    if (pcap_datalink(pcap) == DLT_EN10MB)
        walk(pcap, path, survey);
    else
        result = error_set(err, "%s: the link type is %s, but a DPDK port is Ethernet; use --read",
                           path, pcap_datalink_val_to_description_or_dlt(pcap_datalink(pcap)));
    pcap_close(pcap);
    return result;
}

void file_survey_clear(struct file_survey *survey)
{
    free(survey->odd);
    free(survey->damage);
    *survey = (struct file_survey){0};
}
