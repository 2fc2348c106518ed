"""chargeback --month: amounts against exact fractions on random scenes, and what a bill says of itself."""
import csv
import io
import random
from collections import Counter
from fractions import Fraction

import pytest
from support import programs
from support.collector import collector
from support.scene import SITES, Scene, codes, socket, stream

USERS = ["quant1", "quant2", "quant3", "quant4", None]
TEAMS = "[team research]\nusers = quant1, quant2\n"
MARCH = ["--month", "2026-03"]
MARCH_1 = -(86400 + 14 * 3600)  # in seconds after the scenes' start


def ends(user):
    return f"10.1.0.{USERS.index(user) + 1}:40000", "10.2.0.9:443"


def link(name, cost):
    return f"[link {name}-wan]\nsite = {name}\n" + (f"monthly_cost = {cost}\n" if cost else "")


def owners(scene, start=0, end=86400):
    return scene.records([socket(*ends(user), user, start, end) for user in USERS if user])


def cents(answer, *dimensions):
    return {tuple(row[it] for it in dimensions): Fraction(str(row["amount"])) * 100 for row in answer["rows"]}


def random_link(draw):
    """Packets for forty samples, and each user's bytes in all and in the third highest."""
    packets, samples = [], []
    for index, total in enumerate(draw.sample(range(1, 60), 40)):
        samples.append(Counter(draw.choices(USERS, [draw.random() for _ in USERS], k=total)))
        for user, count in samples[-1].items():
            packets += stream(300 * index, 300 * index + 300, *ends(user), count)
    packets += stream(11999, 12000, *ends("quant1")[::-1], 1)
    volume = sum(samples, Counter(["quant1"]))
    return packets, {"volume": volume, "p95": sorted(samples, key=Counter.total)[-3]}


@pytest.mark.parametrize("seed", range(3))
def test_amounts_sum_to_the_cost_and_are_each_within_a_cent_a_link(tmp_path, seed):
    draw = random.Random(seed)
    costs = {name: draw.choice([1, 100, draw.randrange(10**7), 10**13 - 1]) or 1 for name in ("ny", "chi")}
    links = "".join(link(name, f"{cost // 100}.{cost % 100:02}") for name, cost in costs.items())
    scene = Scene(tmp_path, SITES + TEAMS + links)
    drawn = {name: random_link(draw) for name in costs}
    inputs = ["chargeback", *(f"{name}-wan={scene.capture(drawn[name][0])}" for name in costs), owners(scene), *MARCH]
    inputs += ["--interval", "5m"]
    for basis in ("p95", "volume"):
        exact = Counter()
        for name, cost in costs.items():
            weights = drawn[name][1][basis]
            exact.update({user: Fraction(cost * weight, weights.total()) for user, weight in weights.items()})
        answer = scene.decode(*inputs, "--basis", basis)
        amounts = cents(answer, "user")
        assert sum(amounts.values()) == sum(costs.values()) == Fraction(str(answer["totals"]["amount"])) * 100
        assert all(amount.denominator == 1 and abs(amount - exact[user]) < 2 for (user,), amount in amounts.items())
        assert [row["user"] for row in answer["rows"] if row["unattributed"]] == [None]

        alone = scene.decode(*inputs, "--basis", basis, "--where", "user=quant2")
        assert cents(alone, "user") == {("quant2",): amounts["quant2",]}
        by = draw.sample(["program", "team", "src", "link", "direction", "port", "reason", "host"], 2)
        rows = scene.decode(*inputs, "--basis", basis, "--by", ",".join(by))["rows"]
        assert sum(Fraction(str(row["amount"])) for row in rows) * 100 == sum(costs.values())


@pytest.fixture
def scene(tmp_path):
    """Three owners alike, for a quarter of an hour."""
    scene = Scene(tmp_path, SITES + TEAMS + link("ny", "100"))
    packets = [each for user in ("quant1", "quant3", None) for each in stream(0, 900, *ends(user), 90)]
    scene.inputs = [scene.spool(packets), owners(scene)]
    return scene


def test_a_month_with_gaps_says_so_in_every_format(scene):
    asked = ["chargeback", *scene.inputs, *MARCH, "--by", "team"]
    answer = scene.decode(*asked)
    assert not answer["complete"] and codes(answer) == ["part-of-period"]
    assert answer["bill"]["links"] == [{"link": "ny-wan", "cost": 100, "basis": "p95", "coverage": 0.000336}]
    assert "The month has gaps" in scene.run(*asked).stdout
    rows = list(csv.DictReader(io.StringIO(scene.run(*asked, "--format", "csv").stdout)))
    assert sorted(row["amount"] for row in rows) == ["33.33", "33.33", "33.34"]
    assert (rows[-1]["team"], rows[-1]["coverage"]) == ("(unattributed)", "0.000336")


def test_a_whole_local_month_that_is_mostly_idle(scene):
    start, end = MARCH_1 - 3600, MARCH_1 + 31 * 86400 - 7200
    packets = stream(start - 1, start, *ends("quant2"), 1) + stream(end, end + 1, *ends("quant2"), 1)
    packets += stream(start, start + 1, *ends("quant1"), 3) + stream(end - 1, end, *ends("quant3"), 1)
    inputs = [scene.spool(packets, "--interval", "5m"), owners(scene, start - 1, end + 1)]
    answer = scene.decode("chargeback", *inputs, *MARCH, "--time-zone", "Europe/Oslo")
    assert answer["complete"] and cents(answer, "user") == {("quant1",): 7500, ("quant3",): 2500}
    assert answer["bill"]["links"] == [{"link": "ny-wan", "cost": 100, "basis": "volume", "coverage": 1}]


def test_links_without_traffic_or_without_a_cost(scene):
    scene.configure(SITES + link("ny", None) + link("chi", "7.5"))
    answer = scene.decode("chargeback", *scene.inputs, *MARCH)
    assert cents(answer, "user") == {("quant1",): 0, ("quant3",): 0, (None,): 750}
    assert answer["bill"]["links"][0]["basis"] is None and "no-cost" in codes(answer)
    assert scene.decode("chargeback", *scene.inputs, *MARCH, "--where", "link=ny-wan")["totals"]["amount"] is None


def test_the_collector_gives_the_same_bill(scene):
    with collector(scene.folder / "data", *scene.config) as running:
        running.post(*scene.inputs)
        running.wait()
        for basis, by in ("p95", "team,user"), ("volume", "dst_site,program"):
            expected = scene.decode("chargeback", *scene.inputs, *MARCH, "--basis", basis, "--by", by)
            assert running.get("chargeback", month="2026-03", basis=basis, by=by) == expected


@pytest.mark.parametrize("cost", ["12,000", "12.000", "12 000", "$120", "120 EUR", "-5", "1e3", "12.", "1" * 12])
def test_a_cost_that_could_be_misread_is_refused(scene, cost):
    scene.configure(SITES + link("ny", cost))
    assert f"'{cost}' is not an amount" in scene.run("chargeback", *scene.inputs, status=2).stderr


def test_options_that_contradict_are_refused(scene):
    for options, message in [
        (["--basis", "volume"], "name the month"),
        ([*MARCH, "--since", "-1h"], "either one month, or since and until"),
        (["--month", "03/2026"], "is not a month"),
    ]:
        assert message in programs.run("probe-decode", "chargeback", *scene.inputs, *options, status=2).stderr
