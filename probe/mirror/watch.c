#include "probe/mirror/watch.h"

#include "common/log.h"

/* By the router's MAC, else by the link's site. */
static enum direction direction_of(const struct flow_path *path, unsigned sender, name_id site)
{
    if (path->direction[sender] != DIRECTION_NONE || site == NAME_NONE)
        return path->direction[sender];
    if (path->site[sender] == site)
        return DIRECTION_OUT;
    return path->site[!sender] == site ? DIRECTION_IN : DIRECTION_NONE;
}

static void watch_directions(struct mirror_watch *watch, name_id site,
                             const struct batch_rows *rows)
{
    uint64_t frames[DIRECTION_COUNT] = {0};

    /* Once both have shown, the other flows need not be read. Nothing answers multicast. */
    for (size_t i = 0; i < rows->flow_count && !(frames[DIRECTION_IN] && frames[DIRECTION_OUT]);
         i++)
        for (unsigned end = 0; end < 2 && flow_group_end(&rows->flows[i]) < 0; end++)
            frames[direction_of(&rows->paths[rows->flows[i].path], end, site)] +=
                rows->flows[i].side[end].volume.packets;

    if (frames[DIRECTION_IN] && frames[DIRECTION_OUT]) {
        watch->told_of_one_way = false;
    } else if (mirror_is_one_way(frames[DIRECTION_IN], frames[DIRECTION_OUT]) &&
               !watch->told_of_one_way) {
        watch->told_of_one_way = true;
        log_warning(MIRROR_ONE_WAY_ADVICE, frames[DIRECTION_IN] ? "in" : "out");
    }
}

void mirror_watch_interval(struct mirror_watch *watch, const struct batch_header *header,
                           const struct batch_rows *rows)
{
    mirror_signs_add(&watch->signs, &header->mirror);
    watch->frames += header->frames;

    if (!watch->told_of_copies &&
        (mirror_shows_copies(&header->mirror) || mirror_shows_copies(&watch->signs))) {
        watch->told_of_copies = true;
        log_warning(MIRROR_COPIES_ADVICE);
    }
    if (!watch->told_of_strays && mirror_shows_strays(&watch->signs, watch->frames)) {
        watch->told_of_strays = true;
        log_warning(MIRROR_STRAYS_ADVICE);
    }
    if (!watch->told_of_slices && mirror_shows_slices(&header->mirror, header->frames)) {
        watch->told_of_slices = true;
        log_warning(MIRROR_SLICES_ADVICE);
    }
    /* One of a tap's two points rightly sees one direction, and a few samples prove nothing. */
    if (watch->judges_directions && header->point == NAME_NONE &&
        header->frames / header->sample_max >= MIRROR_PROOF_FRAMES)
        watch_directions(watch, header->site, rows);
}
