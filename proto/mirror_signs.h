/* What a probe noticed about its mirror. Its log and the decoder's answers judge that alike. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct mirror_signs {
    uint64_t checked_frames; /* looked at for duplicates, where those are not dropped */
    uint64_t copied_frames;  /* of these, how many the mirror evidently showed again */
    uint64_t stray_frames;   /* left out of the totals, as no part of a remote mirror */
    uint64_t sliced_frames;  /* shorter than their IP headers say, and counted so */
};

enum { MIRROR_PROOF_FRAMES = 20 };

#define MIRROR_COPIES_ADVICE                                                                  \
    "the mirror shows packets more than once, and each copy is counted; mirror only the WAN " \
    "port, or set duplicates = drop for the link"
#define MIRROR_STRAYS_ADVICE                                                                     \
    "most frames are not in the tunnel that the link's `mirror` names, and are left out; check " \
    "that setting"
#define MIRROR_SLICES_ADVICE                                                                     \
    "frames are shorter than their IP headers say, so too few bytes are counted; if the mirror " \
    "cuts them, set frames_are_sliced = yes for the link, else check its frames_have_fcs and "   \
    "trailer_bytes"
#define MIRROR_ONE_WAY_ADVICE                                                                  \
    "the mirror shows only one direction, %s; mirror both what the port receives and what it " \
    "transmits"

static inline void mirror_signs_add(struct mirror_signs *sum, const struct mirror_signs *part)
{
    sum->checked_frames += part->checked_frames;
    sum->copied_frames += part->copied_frames;
    sum->stray_frames += part->stray_frames;
    sum->sliced_frames += part->sliced_frames;
}

/* Networks duplicate the odd packet themselves; a mirror does it to a whole port's. */
static inline bool mirror_shows_copies(const struct mirror_signs *signs)
{
    return signs->copied_frames >= 8 && signs->copied_frames >= signs->checked_frames / 10;
}

/* A quiet interval has too few frames for the proof that a warning needs, but counts twice too. */
static inline bool mirror_may_show_copies(const struct mirror_signs *signs)
{
    return mirror_shows_copies(signs) ||
           (signs->copied_frames >= 2 && signs->copied_frames >= signs->checked_frames / 3);
}

static inline bool mirror_shows_strays(const struct mirror_signs *signs, uint64_t counted_frames)
{
    return signs->stray_frames >= MIRROR_PROOF_FRAMES && signs->stray_frames / 2 > counted_frames;
}

/* Any link has the odd runt. */
static inline bool mirror_shows_slices(const struct mirror_signs *signs, uint64_t counted_frames)
{
    return signs->sliced_frames > counted_frames / 2 ||
           (signs->sliced_frames >= 4 && signs->sliced_frames >= counted_frames / 1000);
}

/* A stray frame proves nothing: TCP answers about every second one. */
static inline bool mirror_is_one_way(uint64_t in_frames, uint64_t out_frames)
{
    const uint64_t more = in_frames > out_frames ? in_frames : out_frames;

    return more >= MIRROR_PROOF_FRAMES && in_frames + out_frames - more <= more / 10000;
}
