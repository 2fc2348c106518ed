/* Whether a ledger's figures can be trusted, in one sentence, and if not, what to do. */
#include <math.h>
#include <stdlib.h>

#include "common/units.h"
#include "decoder/query/counters.h"
#include "decoder/query/ledger.h"

/* Of a link's bytes. Below it, prorating and the age of readings explain a difference. */
#define UNSEEN_MIN 0.02

/* With more that has no owner or the wrong one, the totals are right but no bill is. */
#define UNOWNED_MAX 0.05

#define MIRROR_FIX                                                                                 \
    "check that the mirror covers both directions of the WAN port, and that its own port is fast " \
    "enough for their sum"

#define LATE_READINGS_FIX \
    "ask about a longer time, as the switch's readings may only be late; if the share stays, "

#define HOSTS_FIX "install the agent on the other hosts, or add a probe or the router's exports"

const char *ledger_comparison_code(enum switch_comparison comparison)
{
    static const char *const codes[] = {
        [SWITCH_NO_COUNTERS] = "no-counters",
        [SWITCH_NO_COMMON_TIME] = "no-common-time",
        [SWITCH_FILTERED] = "filtered",
    };

    return codes[comparison];
}

const char *ledger_comparison_text(enum switch_comparison comparison)
{
    static const char *const texts[] = {
        [SWITCH_NO_COUNTERS] = "there are no counters of this link: run probe-decode poll",
        [SWITCH_NO_COMMON_TIME] = "the probe covers the whole time between no two readings of the "
                                  "counters: ask about a longer time",
        [SWITCH_FILTERED] = "the switch counts all traffic, so only link and direction can be "
                            "conditions",
    };

    return texts[comparison];
}

static bool is_about(const struct warning *warning, const struct link_ledger *link)
{
    return !link || !warning->link || warning->link == link->link;
}

static bool is_warned_of(const struct ledger *ledger, const struct link_ledger *link,
                         enum warning_kind kind)
{
    const struct warnings *warnings = ledger->catalog->warnings;

    for (size_t i = 0; i < warnings->count; i++)
        if (warnings->items[i].kind == kind && warnings->items[i].link == link->link)
            return true;
    return false;
}

static double unseen_part(const struct link_ledger *link)
{
    return link->compared.count ? 1 - ledger_explained(link, &link->all) : 0;
}

const char *ledger_unseen_fix(const struct ledger *ledger, const struct link_ledger *link)
{
    const bool is_proved = is_warned_of(ledger, link, WARNING_LOSSY_MIRROR);

    if (unseen_part(link) <= (is_proved ? 0 : UNSEEN_MIN))
        return NULL;
    if (link->by_hosts)
        return HOSTS_FIX;
    if (link->dropped_frames)
        return "the probe dropped frames: give it more queues or a larger ring, or let it sample";
    return is_proved ? MIRROR_FIX : LATE_READINGS_FIX MIRROR_FIX;
}

static const char *fix_of_warning(enum warning_kind kind)
{
    switch (kind) {
    case WARNING_LOSSY_MIRROR:
    case WARNING_ONE_WAY_MIRROR:
        return MIRROR_FIX;
    case WARNING_DUPLICATE_FRAMES:
        return "mirror only the WAN port, or set duplicates = drop for the link";
    case WARNING_SLICED_FRAMES:
        return "set frames_are_sliced = yes for the link, or stop the mirror from cutting frames";
    case WARNING_UNREADABLE_FRAMES:
        return "mirror the traffic before any encryption, or run probe-capture --survey";
    case WARNING_LOST_ROLLUPS:
        return "restore a backup";
    case WARNING_DROPPED_FRAMES:
        return "give the probe more queues or a larger ring, or let it sample";
    case WARNING_GAP:
    case WARNING_PENDING:
    case WARNING_NO_TRAFFIC_DATA:
        return "check that the source runs and that its spool is shipped";
    case WARNING_LOST_EXPORTS:
        return "check the path from the router to the receiver, and the receiver's log";
    case WARNING_UNKNOWN_SAMPLING_RATE:
        return "have the router export its samplers, or set exporter_sampling_rate for the link";
    case WARNING_AGENT_LOSS:
        return "raise the agent's limits";
    case WARNING_CLOCK_OFFSET:
        return "check NTP on the host and the probe";
    case WARNING_DAMAGED_INPUT:
        return "send the damaged file again";
    case WARNING_LATE_EXPORTS:
    case WARNING_NOT_JOINED_YET:
        return "ask again in a moment";
    case WARNING_EXPIRED:
        return "ask about a time whose data is still kept";
    default:
        return "look up the warning in the manual's Troubleshooting";
    }
}

/* `link` may be NULL, for any. */
static bool judge_warnings(struct verdict *verdict, const struct ledger *ledger,
                           const struct link_ledger *link)
{
    const struct warnings *warnings = ledger->catalog->warnings;

    for (size_t i = 0; i < warnings->count; i++) {
        const struct warning *it = &warnings->items[i];

        if (it->kind != WARNING_HOST_COUNTS && is_about(it, link) &&
            (it->leaves_incomplete || it->kind == WARNING_ONE_WAY_MIRROR ||
             it->kind == WARNING_NO_TRAFFIC_DATA)) {
            verdict->text = memory_printf("These figures cannot be trusted: %s.", it->message);
            verdict->fix = memory_strdup(fix_of_warning(it->kind));
            return true;
        }
    }
    return false;
}

static bool judge_owners(struct verdict *verdict, const struct ledger *ledger,
                         const struct link_ledger *link)
{
    const uint64_t unowned = link->all.parts[PART_UNATTRIBUTED].bytes;
    const uint64_t whole = unowned + link->all.parts[PART_ATTRIBUTED].bytes;
    const struct map *worst =
        unowned >= link->all.billed_to_server ? &link->suspects : &link->clients;
    const double part = (double)(unowned + link->all.billed_to_server) / (double)MAX_OF(whole, 1);

    if (part <= UNOWNED_MAX)
        return false;
    verdict->text = memory_printf(
        "Not every owner is known: %.0f%% of the bytes on link %s have none, or are billed to a "
        "server because its client has no agent.",
        100 * part, link_label(ledger->catalog->names, link->link));
    verdict->fix = worst->count ? suspect_suggest_fix(map_item(worst, 0), ledger->catalog)
                                : memory_strdup("see where with report --by reason,basis,host");
    return true;
}

static struct verdict judge_hosts(const struct link_ledger *link, const char *name)
{
    return (struct verdict){
        link->compared.count ? memory_printf("Only the hosts' own counts are known. They explain "
                                             "%.0f%% of what the switch counted on link %s.",
                                             100 * ledger_explained(link, &link->all), name)
                             : memory_printf("Only the hosts' own counts are known on link %s, and "
                                             "no switch says how much they miss.",
                                             name),
        memory_strdup(unseen_part(link) > UNSEEN_MIN ? HOSTS_FIX
                                                     : "for exact figures, add a probe")};
}

static struct verdict judge_surplus(const struct link_ledger *link, const char *name)
{
    char surplus[UNIT_TEXT_SIZE], counted[UNIT_TEXT_SIZE];

    return (struct verdict){
        memory_printf("These figures may be too high: the probe saw %s more than the %s that the "
                      "switch counted on link %s.",
                      bytes_format((double)-ledger_unseen(link, &link->all), surplus),
                      bytes_format((double)link->all.switch_bytes, counted), name),
        memory_strdup(LATE_READINGS_FIX "check that the mirror shows only the WAN port, and that "
                                        "the counters are that port's")};
}

static struct verdict judge_link(const struct ledger *ledger, const struct link_ledger *link)
{
    const char *name = link_label(ledger->catalog->names, link->link);
    const char *unseen_fix = ledger_unseen_fix(ledger, link);
    struct verdict verdict = {0};

    if (judge_warnings(&verdict, ledger, link))
        return verdict;
    if (!span_length(link->covered))
        return (struct verdict){memory_printf("Link %s has no data for this time.", name),
                                memory_strdup(fix_of_warning(WARNING_NO_TRAFFIC_DATA))};
    if (link->by_hosts)
        return judge_hosts(link, name);
    if (unseen_fix)
        return (struct verdict){
            memory_printf("These figures may be too low: the probe did not see %.1f%% of what the "
                          "switch counted on link %s.",
                          100 * unseen_part(link), name),
            memory_strdup(unseen_fix)};
    if (unseen_part(link) < -UNSEEN_MIN)
        return judge_surplus(link, name);
    judge_owners(&verdict, ledger, link);
    return verdict;
}

struct verdict ledger_verdict(const struct ledger *ledger, const struct link_ledger *link)
{
    const struct link_ledger *first = link ?: ledger->links;
    const struct link_ledger *after = first + (link ? 1 : ledger->link_count);
    struct verdict verdict = {0};
    bool all_compared = true;

    if (!link && judge_warnings(&verdict, ledger, NULL))
        return verdict;
    for (const struct link_ledger *it = first; it < after; it++) {
        if ((verdict = judge_link(ledger, it)).fix)
            return verdict;
        all_compared &= it->compared.count > 0;
    }
    verdict.text = memory_strdup(
        all_compared ? "These figures can be trusted: the probe saw what the switch counted."
                     : "No fault is known, but not all of this is checked against the switch.");
    return verdict;
}

void verdict_release(struct verdict *verdict)
{
    free(verdict->text);
    free(verdict->fix);
}
