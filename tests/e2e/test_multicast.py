"""Multicast has a direction, counts once for each site that it enters, and is paid for by its listeners."""
import pytest
from support.scene import CHI_LINK, NY_LINK, SITES, codes, socket, stream

EXCHANGE, CHI, GROUP = "198.51.100.7:26400", "10.2.0.9:26400", "239.1.1.1:26477"


def feed(sender, group=GROUP):
    """12,000 bytes."""
    return stream(0, 10, sender, group, 12, proto="udp")


def listener(user, host, sender, received=1000, group=GROUP):
    return socket(group, sender, user, host=host, proto="udp", role="server", received=received)


def placed(host, address):
    return socket(f"{address}:22", "192.0.2.1:40000", "root", host=host)


@pytest.mark.parametrize("sender, group, site", [
    (EXCHANGE, GROUP, "external"), (CHI, GROUP, "chi"), ("[2001:db8::7]:26400", "[ff3e::8000:1]:26477", "external"),
])
def test_listeners_share_a_feed_by_what_each_read(scene, sender, group, site):
    records = scene.records([listener("quant1", "ny-a", sender, 1000, group),
                             listener("quant2", "ny-b", sender, 3000, group)])
    spool = scene.spool(feed(sender, group))
    assert scene.bytes_by("user,basis,src_site,dst_site,direction,port", spool, records) == {
        ("quant1", "client", site, "ny", "in", 26477): 3000, ("quant2", "client", site, "ny", "in", 26477): 9000}
    scene.config = []
    assert scene.bytes_by("dst_site,direction", spool) == {("ny", "in"): 12000}


def test_a_feed_without_listeners_says_where_agents_are_missing(scene):
    capture = scene.capture(feed(EXCHANGE))
    assert scene.bytes_by("reason", capture) == {("no-agent",): 12000}
    assert "the hosts that listen to 239.1.1.1" in scene.run("ledger", capture).stdout


def test_a_link_of_feeds_alone_is_no_one_way_mirror(scene):
    feeds = feed(EXCHANGE) + feed(CHI)
    assert codes(scene.decode("ledger", scene.capture(feeds))) == []
    unanswered = stream(0, 10, CHI, "10.1.0.5:873", 30)
    assert codes(scene.decode("ledger", scene.capture(feeds + unanswered))) == ["one-way-mirror"]


def test_groups_that_no_router_forwards_stay_local(scene):
    chatter = feed("192.0.2.1:1985", "224.0.0.102:1985") + feed("[fe80::1]:5353", "[ff02::fb]:5353")
    assert scene.decode("ledger", scene.capture(chatter))["links"][0]["local"] == 24000


def test_a_default_route_holds_no_group(scene):
    scene.configure(SITES + NY_LINK + "[site internet]\nprefixes = 0.0.0.0/0\n")
    assert scene.bytes_by("src_site,dst_site", scene.capture(feed(EXCHANGE))) == {("internet", "ny"): 12000}


def test_a_feed_fills_a_link_inbound(scene):
    scene.configure(SITES + NY_LINK + "speed = 10k\n")
    episode, = scene.decode("why", scene.capture(feed(EXCHANGE)),
                            scene.records([listener("quant1", "ny-a", EXCHANGE)]))["episodes"]
    assert (episode["direction"], episode["cause"]["user"]) == ("in", "quant1")


def test_a_feed_counts_where_it_arrives_and_else_where_it_leaves(scene):
    scene.configure(SITES + NY_LINK + CHI_LINK)
    unheard = "239.2.2.2:26477"
    inputs = (f"chi-wan={scene.capture(feed(CHI) + feed(CHI, unheard))}", f"ny-wan={scene.capture(feed(CHI))}",
              scene.records([listener("quant1", "ny-a", CHI), placed("ny-a", "10.1.0.5"),
                             listener("quant2", "chi-a", CHI, group=unheard), placed("chi-a", "10.2.0.5"),
                             *(socket(CHI, group, "svc-feed", proto="udp") for group in (GROUP, unheard))]))
    assert scene.bytes_by("user,dst_site", *inputs) == {("quant1", "ny"): 12000, ("svc-feed", "external"): 12000}
    assert codes(scene.decode(*inputs)) == []
    assert scene.bytes_by("link,direction", *inputs) == {("chi-wan", "out"): 24000, ("ny-wan", "in"): 12000}


def test_each_site_pays_for_its_own_copy(scene):
    scene.configure(SITES + NY_LINK + CHI_LINK)
    hosts = {"quant1": "10.1.0.5", "quant2": "10.2.0.5", "quant3": "10.2.0.6"}
    records = [record for user, address in hosts.items()
               for record in (listener(user, f"host-{user}", EXCHANGE), placed(f"host-{user}", address))]
    links = (f"{link}={scene.capture(feed(EXCHANGE))}" for link in ("ny-wan", "chi-wan"))
    assert scene.bytes_by("user,dst_site", *links, scene.records(records)) == {
        ("quant1", "ny"): 12000, ("quant2", "chi"): 6000, ("quant3", "chi"): 6000}
