"""Sign-on behind a real nginx: a researcher sees their team in full, and nothing of others but totals by team.

Two collectors hold two worlds, which have the same totals by team and differ in all that is hidden. So whatever
a researcher asks, on any route, must get the same answer from both.
"""
import contextlib
import itertools
import json
import re
import socket as sockets
import urllib.parse
from base64 import b64encode

import pytest

from lab.process import Process
from support import browser, programs
from support.packets import EPOCH
from support.scene import NY_LINK, SITES, Scene, socket, stream
from support.server import READER, SENDER, Server, batch, serving, token_options

chromium, page = browser.chromium, browser.page  # fixtures

PROXY = "proxy-0123456789abcdef"
USERS = ["quant1", "loner", "admin"]
CONFIG = """speed = 115k
monthly_cost = 1000
[link ny-spare]
site = ny
speed = 115k
[bundle ny-lag]
links = ny-wan, ny-spare
[attribution]
host_counts = yes
[team research]
users = quant1, quant2
[team ml]
users = secret-a-user, secret-b-user, secret-a-reader, secret-b-reader
[team netops]
users = admin
sees = all
[service secret-service]
users = secret-a-user
[service secret-copier]
users = secret-copier
"""
RANGE = {"since": EPOCH, "until": EPOCH + 180}
SECRETS = re.compile(r"secret|10\.[1-4]\.66\.|\b6660\d\b")


def write_world(scene, world):
    """Each download is of frames of 1,000 bytes. The team ml fills the link in the last minute."""
    number, packets, records = "ab".index(world), [], []

    def secret(field):
        return f"secret-{world}-{field}"

    def download(client, server, frames, user, start=0, peer=None, rtt_us=20000, **fields):
        packets.extend(stream(start, 180, server, client, frames))
        if user:
            records.append(socket(client, server, user, start, 180, **fields))
        if peer:
            records.append(socket(server, client, peer[0], start, 180, program=peer[1], host="files",
                                  sent=frames * 900, received=0, network_ms=1000 * (180 - start), rtt_us=rtt_us))

    hidden = {field: secret(field) for field in ("program", "script", "job", "host", "parent", "namespace", "pod")}
    far = f"10.{2 + number}.66.{number + 1}:{6660 + number}"
    download("10.1.0.1:40000", "10.2.0.1:873", 36, "quant1", peer=(secret("peer"), secret("peer-program")),
             job="slurm:1", host="ny-1")
    download("10.1.0.2:40000", "10.2.0.1:874", 18, "quant2", peer=("quant1", "rsyncd"), job="slurm:2", host="ny-2")
    download("10.1.0.3:40000", "10.2.0.1:875", 54, "loner", host="ny-3")
    download(f"10.1.66.{number + 1}:40000", far, 720, secret("user"), 120, ("quant1", "sshd"), pid=66600 + number,
             rtt_us=30000 + 9000 * number, **hidden)
    download(f"10.1.66.{number + 3}:40000", far, 72, secret("teamless"), **hidden)
    download(f"10.1.66.{number + 5}:40000", far, 90, None)
    download(f"10.1.66.{number + 7}:40000", "10.4.66.1:7000", 36, "secret-copier", host=secret("copier"))
    records += [{"type": "usage", "service": "secret-copier", "start": EPOCH, "end": EPOCH + 180, "src_site": "lima",
                 "dst_site": "ny", "user": secret(user), "dataset": secret("dataset"), "bytes": 18000}
                for user in ("user", "reader")]
    # No probe sees these, so the host's counts stand in.
    records.append(socket(f"10.{3 + number}.66.9:40000", "10.2.66.9:873", secret("reader"), 0, 180, role="client",
                          sent=144800, received=0, **hidden))
    gap = scene.new_path(".pb.zst")
    gap.write_bytes(b"".join(batch(secret("agent"), start=EPOCH + 10 * n, sequence=n) for n in (0, 1, 16, 17)))
    usage = {"type": "usage", "service": secret("unknown"), "start": EPOCH, "end": EPOCH + 60, "src_site": "ny",
             "dst_site": "chi", "user": secret("user"), "bytes": 1}
    return scene.spool(packets), scene.records([*records, usage]), gap


@contextlib.contextmanager
def nginx(folder, collector_port):
    """With the manual's `location`, and passwords in place of its auth_request."""
    manual = (programs.ROOT / "docs/collector.md").read_text()
    lines = "\n".join(re.findall(r"^ *proxy_set_header (?:Authorization|X-Forwarded-User) .*", manual, re.MULTILINE))
    with sockets.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    (folder / "passwords").write_text("".join(f"{user}:{{PLAIN}}{user}\n" for user in USERS))
    temporary = "".join(f"{kind}_temp_path tmp;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid nginx.pid; error_log stderr notice; events {{}}
        http {{ access_log off; {temporary} server {{
            listen 127.0.0.1:{port};
            location / {{
                auth_basic wanprobe; auth_basic_user_file passwords; set $user $remote_user;
                {lines.replace("TOKEN", PROXY)}
                proxy_pass http://127.0.0.1:{collector_port};
            }}
        }} }}""")
    process = Process("nginx", ["/usr/sbin/nginx", "-e", "stderr", "-p", folder, "-c", "nginx.conf"], folder / "log")
    try:
        process.wait_for("getrlimit")  # logged once it listens
        yield port
    finally:
        process.stop()


def password_of(user):
    return {"Authorization": "Basic " + b64encode(f"{user}:{user}".encode()).decode()}


class World:
    def __init__(self, server, port):
        self.server, self.front = server, Server(server.daemon, server.folder)
        self.front.port, self.url = port, f"http://127.0.0.1:{port}"

    def ask(self, user, path, headers=(), **parameters):
        query = urllib.parse.urlencode(parameters, doseq=True)
        return self.front.ask(f"{path}?{query}", headers={**password_of(user), **dict(headers)})

    def report(self, user, by, *where):
        rows = self.ask(user, "/api/v1/report", by=by, where=[*where, "measured_by=probe"], top=0).json["rows"]
        return {tuple(row[name] for name in by.split(",")): row["bytes"] // 1000 for row in rows}


@pytest.fixture(scope="module")
def worlds(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        made = []
        for world in "ab":
            folder = tmp_path_factory.mktemp(world)
            scene = Scene(folder, SITES + NY_LINK + CONFIG)
            server = stack.enter_context(
                serving(folder, *scene.config, *token_options(folder, readers=f"{READER}\n{PROXY} proxy\n")))
            for path in write_world(scene, world):
                for file in sorted(path.glob("*.zst")) if path.is_dir() else [path]:
                    assert server.ask("/api/v1/batches", file.read_bytes(), SENDER).status == 200
            server.wait()
            made.append(World(server, stack.enter_context(nginx(folder, server.port))))
        yield made


def test_a_researcher_sees_their_team_in_full_and_others_by_team(worlds):
    assert worlds[0].report("quant1", "team,user,job,basis,reason,peer_user,peer_program,peer_host") == {
        ("research", "quant1", "slurm:1", "client", None, None, None, "files"): 36,
        ("research", "quant2", "slurm:2", "client", None, "quant1", "rsyncd", "files"): 18,
        ("ml", None, None, "hidden", None, None, None, None): 720 + 36,
        (None, None, None, "hidden", None, None, None, None): 54 + 72,
        (None, None, None, "none", "no-socket", None, None, None): 90,
    }
    assert worlds[0].report("loner", "team,user", "reason=") == {
        (None, "loner"): 54, ("research", None): 54, ("ml", None): 756, (None, None): 72
    }
    assert worlds[0].report("admin", "user", "team=ml") == {("secret-a-user",): 738, ("secret-a-reader",): 18}


def test_masking_comes_before_filters(worlds):
    assert worlds[0].report("quant1", "team", "user=secret-a-user") == {}
    assert worlds[0].report("quant1", "team", "team=ml", "user!=secret-a-user") == {("ml",): 756}
    assert worlds[0].report("quant1", "user", "peer_user=quant1") == {("quant2",): 18}
    assert worlds[0].report("quant1", "user", "team=research", "peer_program=") == {("quant1",): 36}


def test_an_episode_is_public_and_its_cause_is_a_team(worlds):
    (episode,) = worlds[0].ask("quant1", "/api/v1/why").json["episodes"]
    assert (episode["cause"]["team"], episode["cause"]["user"]) == ("ml", None)
    assert any(sentence.startswith("The cause: the team ml grew") for sentence in episode["sentences"])
    assert "service" not in " ".join(episode["sentences"])
    seen_by_admin = worlds[0].ask("admin", "/api/v1/why")
    assert seen_by_admin.json["episodes"][0]["start"] == episode["start"] and "(pid 66600)" in seen_by_admin.text


def test_a_bundle_is_public_but_not_the_flow_that_filled_a_member(worlds):
    assert worlds[0].report("quant1", "bundle", "team=ml") == {("ny-lag",): 756}
    full, masked = (worlds[0].ask(user, "/api/v1/why").json["episodes"][0]["bundle"] for user in ("admin", "quant1"))
    assert full["largest_flow"]["share"] > 0.5 and masked == full | {"largest_flow": None}


def test_a_slow_transfer_is_held_back_by_a_team(worlds):
    (row,) = worlds[0].ask("quant1", "/api/v1/slow", where="user=quant1", since=EPOCH + 120).json["rows"]
    assert (row["limit"], row["rtt_ms"]) == ("link", 20) and "the team ml" in " ".join(row["sentences"])


def test_a_review_and_a_bill_name_other_teams_but_not_their_users(worlds):
    full, masked = (worlds[0].ask(user, "/api/v1/review", **RANGE).json for user in ("admin", "quant1"))
    assert [(it["user"], it["team"], it["full_seconds"]) for it in masked["causes"]] == [(None, "ml", 60)]
    assert [it["dataset"] for it in full["repeated_copies"]] == ["secret-a-dataset"] and not masked["repeated_copies"]
    assert masked["links"] == full["links"]
    assert "(team ml)" in worlds[0].ask("quant1", "/api/v1/review", **RANGE, print="table").json["text"]
    bill = worlds[0].ask("quant1", "/api/v1/chargeback", month="2026-03", basis="volume").json
    amounts = {(row["team"], row["user"]): row["amount"] for row in bill["rows"]}
    assert amounts["ml", None] == pytest.approx(1000 * 756 / 1026, abs=0.01) and bill["totals"]["amount"] == 1000


@pytest.mark.parametrize("route, question", [("report", {}), ("review", {"week": "2026-W10"}),
                                             ("chargeback", {"month": "2026-03"}), ("slow", {})])
def test_warnings_keep_their_codes_and_what_they_say_of_links(worlds, route, question):
    full, masked = (worlds[0].ask(user, f"/api/v1/{route}", **question).json for user in ("admin", "quant1"))
    public = [it for it in full["warnings"] if not re.search("secret|traffic from", it["message"])]
    assert [it for it in public if it not in masked["warnings"]] == []
    assert "secret-a-agent" in str(full["warnings"]) and "secret-a-unknown" in str(full["warnings"])
    assert {it["code"] for it in masked["warnings"]} == {it["code"] for it in full["warnings"]}
    assert masked["complete"] == full["complete"]


def test_only_the_proxys_token_gives_the_header_a_meaning(worlds):
    server, as_quant1 = worlds[0].server, {"X-Forwarded-User": "quant1"}
    assert "secret-a-user" in server.ask("/api/v1/report", token=READER, headers=as_quant1).text
    assert server.ask("/api/v1/report", headers=as_quant1).status == 401
    for headers in ({}, {"X-Forwarded-User": ""}, {"x-forwarded-user": "admin", **as_quant1}):
        assert server.ask("/api/v1/report", token=PROXY, headers=headers).refusal == (401, "unauthorized")
    assert server.ask("/api/v1/batches", b"{}", PROXY, as_quant1).status == 403
    viewer = worlds[0].ask("quant1", "/api/v1/info", {"X-Forwarded-User": "admin"}).json["viewer"]
    assert viewer == {"user": "quant1", "team": "research", "sees": "team"}


@pytest.mark.parametrize("path", ["/api/v1/fleet", "/metrics"])
def test_sources_are_for_those_who_see_all(worlds, path):
    assert [worlds[0].ask(user, path).status for user in USERS] == [403, 403, 200]


def forms_of(world, path, takes):
    """A route's own parameters may name a period, a basis, a way to print or a dimension: each mix that it takes."""
    forms = [{name: value for name, value in RANGE.items() if name in takes}]
    for name in sorted(takes - {*RANGE, "by", "where", "top", "step", "format"}, key=lambda it: it != "month"):
        for value in "2026-03", "2026-W10", "volume", "table", "csv", "user":
            starts = [it for it in (forms[0], {}, forms[-1])
                      if world.ask("admin", path, **{**it, name: value}).status == 200]
            forms += [{**it, name: value} for it in (forms if forms[0] in starts else starts[:1]) if name not in it]
    return forms


def questions(world, path):
    """Every dimension as a group, and in filters with what only the first world has, on whatever the route takes."""
    dimensions = world.ask("admin", "/api/v1/info").json["dimensions"]
    refusal = world.ask("admin", path, unknown=1).message or ""
    takes = set(refusal.partition("takes ")[2].split(", ")) - {"", "none"}
    forms = forms_of(world, path, takes)
    truth = world.ask("admin", "/api/v1/report", by=",".join(dimensions), top=0).json["rows"]
    guesses = {name: row[name] for row in truth[::-1] if row["team"] == "ml" for name in dimensions if row[name]}
    guesses |= {"peer_user": "secret-a-peer", "peer_program": "secret-a-peer-program"}
    conditions = [f"{name}{relation}{value}" for name, value in guesses.items() for relation in ("=", "!=")]
    conditions += ["user=", "peer_user=", "job=a-job", "job=secret-a-jo", "dataset=a-dataset", "user~secret-a*",
                   "host!~secret-a*", "service=none"]
    parts = [{"by": name} for name in dimensions if "by" in takes]
    parts += [{"where": it} for it in conditions if "where" in takes]

    yield from forms
    if "by" in takes:
        yield from ({**form, "by": ",".join(it for it in dimensions if it != "time")} for form in forms)
    yield from ({**form, **part} for part, form in zip(parts, itertools.cycle(forms)))


def without_echoes(answer, question):
    """An answer may repeat its question, and tell the time."""
    text = json.dumps({**answer.json, "now": None}) if answer.json else answer.text
    guess = re.split("[=~]", question.get("where", ""))[-1]
    return answer.status, text.replace(guess, "") if SECRETS.search(guess) else text


def test_no_route_tells_the_worlds_apart(worlds):
    paths = worlds[0].ask("admin", "/none").message.partition("the routes are ")[2].split(", ")
    assert {"/api/v1/review", "/metrics"} < set(paths) and all(re.fullmatch(r"[\w/-]+", it) for it in paths)
    for path in paths:
        statuses = set()
        for number, question in enumerate(questions(worlds[0], path)):
            for user in ["quant1"] if number else ["quant1", "loner"]:
                first, second = (without_echoes(world.ask(user, path, **question), question) for world in worlds)
                assert first == second and not SECRETS.search(first[1]), (path, question)
                statuses.add(first[0])
        assert statuses & {200, 403, 405} and max(statuses) < 500, path


def test_the_console_opens_on_a_researchers_own_traffic(worlds, page):
    def sign_on(user):
        page.driver.execute_cdp_cmd("Network.enable", {})
        page.driver.execute_cdp_cmd("Network.setExtraHTTPHeaders", {"headers": password_of(user)})
        page.driver.get(worlds[0].url + "/")
        page.settle()

    sign_on("quant1")
    assert page.state["where"] == ["user=quant1"] and browser.shown_bytes(page) == {"slurm:1 · rsync": 36000}
    assert "quant1 of research" in page.text("#viewer") and "Fleet" not in page.text("#tabs")
    page.click("My team")
    assert browser.shown_bytes(page) == {"quant1": 36000, "quant2": 18000}
    page.open(worlds[0].url, by="team", where="measured_by=probe")
    assert browser.shown_bytes(page)["ml"] == 756000
    page.choose("#by", "user")
    assert browser.shown_bytes(page)["others"] == 882000
    page.click("All teams")
    for view, name in ("Why", "team ml"), ("Review", "team ml"), ("Chargeback", "others"):
        page.click(view)
        assert name in page.text() and "no user" not in page.text() and not SECRETS.search(page.text("body"))
    sign_on("admin")
    assert "secret-a-user" in page.table() and "Fleet" in page.text("#tabs") and not page.find("#viewer").is_displayed()
    assert page.complaints() == []
