#include "agent/nat.h"

#include <errno.h>
#include <libnetfilter_conntrack/libnetfilter_conntrack.h>
#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>
#include <stdio.h>
#include <stdlib.h>

#include "agent/heartbeat.h"
#include "common/log.h"
#include "common/map.h"
#include "common/memory.h"

enum { ANSWERS_MAX = 16384 };

struct answer {
    struct question {
        struct tuple tuple;
        uint64_t owner_id;
    } question;
    struct tuple outside;
};

struct nat {
    const struct site_map *sites;
    struct nfct_handle *tracker; /* NULL until the host tracks a connection */
    bool tracking, failed;
    struct addr *addresses; /* the host's own, sorted */
    size_t address_count;
    struct map answers;
    struct tuple *asked; /* what the tracker's reply rewrites */
};

/* One direction of a tracked connection, as attributes. Pairs are source, then destination. */
struct direction_attributes {
    enum nf_conntrack_attr ipv4[2], ipv6[2], port[2];
};

static const struct direction_attributes original = {
    {ATTR_ORIG_IPV4_SRC, ATTR_ORIG_IPV4_DST},
    {ATTR_ORIG_IPV6_SRC, ATTR_ORIG_IPV6_DST},
    {ATTR_ORIG_PORT_SRC, ATTR_ORIG_PORT_DST},
};

static const struct direction_attributes reply = {
    {ATTR_REPL_IPV4_SRC, ATTR_REPL_IPV4_DST},
    {ATTR_REPL_IPV6_SRC, ATTR_REPL_IPV6_DST},
    {ATTR_REPL_PORT_SRC, ATTR_REPL_PORT_DST},
};

struct nat *nat_new(const struct config *config)
{
    struct nat *nat = memory_alloc(1, sizeof *nat);

    nat->sites = config->site_map;
    nat->answers = MAP_OF(struct answer, question);
    return nat;
}

void nat_set_sites(struct nat *nat, const struct config *config)
{
    nat->sites = config->site_map;
}

void nat_free(struct nat *nat)
{
    if (!nat)
        return;
    if (nat->tracker)
        nfct_close(nat->tracker);
    map_release(&nat->answers);
    free(nat->addresses);
    free(nat);
}

void nat_forget(struct nat *nat)
{
    map_clear(&nat->answers);
}

static struct addr address_of(const __u64 words[2])
{
    return (struct addr){.words = {words[0], words[1]}};
}

static void read_end(const struct nf_conntrack *entry, const struct direction_attributes *direction,
                     int end, __u64 words[2], __u16 *port)
{
    struct addr addr;

    if (nfct_get_attr_u8(entry, ATTR_L3PROTO) == AF_INET)
        addr = addr_from_ipv4(nfct_get_attr(entry, direction->ipv4[end]));
    else
        memcpy(&addr, nfct_get_attr(entry, direction->ipv6[end]), sizeof addr);
    memcpy(words, &addr, sizeof addr);
    if (*port)
        *port = ntohs(nfct_get_attr_u16(entry, direction->port[end]));
}

/* Our packets are one direction of the entry, before NAT. The other is the answers, from outside.
 */
static int take_entry(enum nf_conntrack_msg_type type, struct nf_conntrack *entry, void *nat)
{
    struct tuple *tuple = ((struct nat *)nat)->asked, opening = *tuple;

    (void)type;
    read_end(entry, &original, 0, opening.local, &opening.local_port);
    read_end(entry, &original, 1, opening.remote, &opening.remote_port);

    const struct direction_attributes *answers =
        memcmp(&opening, tuple, sizeof opening) == 0 ? &reply : &original;

    read_end(entry, answers, 1, tuple->local, &tuple->local_port);
    read_end(entry, answers, 0, tuple->remote, &tuple->remote_port);
    return NFCT_CB_CONTINUE;
}

static void give_up(struct nat *nat)
{
    log_warning("cannot ask the connection tracker (%m), so traffic behind NAT will show as "
                "no-socket; load the nf_conntrack_netlink module and restart the agent");
    nat->failed = true;
    nat->tracking = false;
}

/* Asked first, because a question would load the tracker into a kernel that does without. */
static bool host_tracks_connections(void)
{
    FILE *file = fopen("/proc/sys/net/netfilter/nf_conntrack_count", "re");

    if (!file)
        return false;

    const bool any = fgetc(file) != '0';

    fclose(file);
    return any;
}

bool nat_refresh(struct nat *nat)
{
    nat->tracking = !nat->failed && host_tracks_connections();
    if (!nat->tracking)
        return false;
    free(nat->addresses);
    nat->addresses = heartbeat_addresses(NULL, 0, &nat->address_count);
    if (!nat->tracker && (!(nat->tracker = nfct_open(CONNTRACK, 0)) ||
                          nfct_callback_register(nat->tracker, NFCT_T_ALL, take_entry, nat)))
        give_up(nat);
    return nat->tracking;
}

static void set_tuple(struct nf_conntrack *entry, const struct tuple *tuple)
{
    const struct addr ends[2] = {address_of(tuple->local), address_of(tuple->remote)};
    const uint16_t ports[2] = {tuple->local_port, tuple->remote_port};
    const bool is_ipv4 = addr_is_ipv4(&ends[0]);

    nfct_set_attr_u8(entry, ATTR_L3PROTO, is_ipv4 ? AF_INET : AF_INET6);
    nfct_set_attr_u8(entry, ATTR_L4PROTO, (uint8_t)tuple->proto);
    for (int end = 0; end < 2; end++) {
        if (is_ipv4)
            nfct_set_attr(entry, original.ipv4[end], ends[end].bytes + 12);
        else
            nfct_set_attr(entry, original.ipv6[end], ends[end].bytes);
        if (ports[end])
            nfct_set_attr_u16(entry, original.port[end], htons(ports[end]));
    }
    if (tuple->proto == IPPROTO_ICMP || tuple->proto == IPPROTO_ICMPV6) {
        nfct_set_attr_u8(entry, ATTR_ICMP_TYPE, is_ipv4 ? ICMP_ECHO : ICMP6_ECHO_REQUEST);
        nfct_set_attr_u8(entry, ATTR_ICMP_CODE, 0);
        nfct_set_attr_u16(entry, ATTR_ICMP_ID, tuple->echo_id);
    }
}

/* A tuple that the tracker does not know stays as it is. */
static void ask(struct nat *nat, struct tuple *tuple)
{
    struct nf_conntrack *entry = nfct_new();

    if (!entry)
        return;
    set_tuple(entry, tuple);
    nat->asked = tuple;
    /* Any tracker knows TCP, so a refusal there is not about the tuple. */
    if (nfct_query(nat->tracker, NFCT_Q_GET, entry) && tuple->proto == IPPROTO_TCP &&
        (errno == EINVAL || errno == EOPNOTSUPP || errno == EPERM) && tuple->local_port &&
        tuple->remote_port)
        give_up(nat);
    nfct_destroy(entry);
}

static site_id site_of(const struct nat *nat, const __u64 words[2])
{
    const struct addr addr = address_of(words);

    return nat->sites ? site_map_find(nat->sites, &addr) : SITE_EXTERNAL;
}

/* Spares a firewalled host a question for each of its own connections between sites. */
static bool is_plain(const struct nat *nat, const struct tuple *tuple)
{
    const struct addr local = address_of(tuple->local);

    if (site_of(nat, tuple->local) == SITE_EXTERNAL || site_of(nat, tuple->remote) == SITE_EXTERNAL)
        return false;
    for (size_t i = 0; i < nat->address_count; i++)
        if (addr_equal(&nat->addresses[i], &local))
            return true;
    return false;
}

static const struct tuple *outside_tuple(struct nat *nat, const struct activity_key *key)
{
    const struct question question = {key->tuple, key->owner.id};

    if (nat->answers.count == ANSWERS_MAX)
        nat_forget(nat);

    struct answer *answer = map_obtain(&nat->answers, &question);

    if (!answer->outside.proto) {
        answer->outside = key->tuple;
        ask(nat, &answer->outside);
    }
    return &answer->outside;
}

bool nat_translate(struct nat *nat, struct activity_key *key)
{
    if (!nat->tracking || !key->tuple.proto || is_plain(nat, &key->tuple))
        return true;
    key->tuple = *outside_tuple(nat, key);

    const site_id site = site_of(nat, key->tuple.local);

    return site == SITE_EXTERNAL || site != site_of(nat, key->tuple.remote);
}
