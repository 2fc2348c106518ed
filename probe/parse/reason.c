/* The labels of frames that are in no flow. They are stored in batches and shown in the ledger. */
#include <pcap/pcap.h>
#include <stdio.h>

#include "common/memory.h"
#include "probe/parse/parse.h"

static const struct {
    uint32_t reason;
    const char *label;
} labels[] = {
    {0x0806, "ARP"},
    {0x8035, "RARP"},
    {0x8808, "Ethernet flow control"},
    {0x8809, "LACP and slow protocols"},
    {0x8847, "MPLS"},
    {0x8863, "PPPoE discovery"},
    {0x888e, "EAPOL"},
    {0x88cc, "LLDP"},
    {0x88e5, "MACsec"},
    {0x88f7, "PTP"},
    {0x8902, "CFM"},
    {0x9000, "Ethernet loopback"},
    {REASON_LLC, "LLC"},
    {REASON_TOO_DEEP, "too many nested headers"},
    {REASON_SHORT_ETHERNET, "short Ethernet header"},
    {REASON_SHORT_VLAN, "short VLAN tag"},
    {REASON_SHORT_IPV4, "short IPv4 header"},
    {REASON_IPV4_VERSION, "wrong IPv4 version"},
    {REASON_IPV4_HEADER_LENGTH, "wrong IPv4 header length"},
    {REASON_IPV4_TOTAL_LENGTH, "wrong IPv4 total length"},
    {REASON_SHORT_IPV6, "short IPv6 header"},
    {REASON_IPV6_VERSION, "wrong IPv6 version"},
    {REASON_SHORT_TCP, "short TCP header"},
    {REASON_SHORT_UDP, "short UDP header"},
    {REASON_SHORT_SCTP, "short SCTP header"},
    {REASON_SHORT_LINK, "short link header"},
    {REASON_SHORT_TAG, "short tag"},
    {REASON_SHORT_MPLS, "short MPLS stack"},
    {REASON_SHORT_PPP, "short PPP header"},
    {REASON_PPP_CONTROL, "PPP control"},
    {REASON_PPP_OTHER, "PPP other than IP"},
    {REASON_SLARP, "SLARP"},
    {REASON_OTHER_FAMILY, "other address family"},
};

const char *reason_label(uint32_t reason, char text[REASON_TEXT_SIZE])
{
    for (size_t i = 0; i < COUNT_OF(labels); i++)
        if (labels[i].reason == reason)
            return labels[i].label;
    if (reason < REASON_LINK_TYPE) {
        snprintf(text, REASON_TEXT_SIZE, "EtherType 0x%04x", reason);
        return text;
    }

    const int link_type = (int)(reason - REASON_LINK_TYPE);
    const char *name = pcap_datalink_val_to_name(link_type);

    snprintf(text, REASON_TEXT_SIZE, "link type %d (%s)", link_type, name ?: "unnamed");
    return text;
}
