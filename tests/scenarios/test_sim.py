"""What retryd-sim finds in each scenario."""

import json

import pytest

from harness import ROOT, run, temporary_directory

TUNED = ROOT / "tests/bench/policies/tuned.yaml"
SCENARIOS = (
    "contention herd flaky restart outage overload saturation shedding rate-limit bad-replica"
    " slow-replica bad-route slowdown fickle"
).split()

# From the simulator published with "Exponential Backoff And Jitter": calls and ms, 100 clients.
PUBLISHED = {
    "none": (2425, 2036),
    "exponential": (1851, 62984),
    "equal": (812, 6552),
    "full": (796, 4965),
    "decorrelated": (1003, 4559),
}


def simulate(*arguments):
    """The rows, by name."""
    result = run(*arguments, "--json", name="retryd-sim")
    assert (result.returncode, result.stderr) == (0, "")
    return {row.get("policy") or row["strategy"]: row for row in json.loads(result.stdout)}


def config(text, name="mine.yaml"):
    path = temporary_directory() / name
    path.write_text(text)
    return path


def test_contention_matches_the_published_experiment():
    rows = simulate("contention", "--clients", 100)
    assert list(rows) == list(PUBLISHED)
    for strategy, (calls, completion_ms) in PUBLISHED.items():
        assert rows[strategy] == {
            "strategy": strategy,
            "calls": pytest.approx(calls, rel=0.03),
            "completion_ms": pytest.approx(completion_ms, rel=0.12),
        }


def test_a_lone_client_writes_once_in_two_round_trips():
    for row in simulate("contention", "--clients", 1).values():
        assert (row["calls"], row["completion_ms"]) == (1, pytest.approx(40, rel=0.05))


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_a_seed_repeats_exactly_and_another_differs(scenario):
    size = ["--clients", 10] if scenario == "contention" else []
    if scenario.startswith("slow"):  # with even arrivals, their figures round to the same
        size = ["--arrivals", "poisson"]
    first, again, other = (simulate(scenario, *size, "--seed", seed) for seed in (7, 7, 8))
    assert first == again != other


def test_jitter_flattens_a_herd():
    rows = simulate("herd")
    plain, jittered = ["fixed", "linear", "exponential"], ["equal", "full", "decorrelated"]
    assert list(rows) == ["immediate", *plain, *jittered]
    assert {row["success_after_retry_pct"] for row in rows.values()} == {100}
    for name in plain:
        assert rows[name]["retry_storm_rps"] == 500 / 0.01  # all in one window
    for name in jittered:
        assert rows[name]["retry_storm_rps"] < rows["fixed"]["retry_storm_rps"] / 4
        assert rows[name]["server_load_pct"] < rows["fixed"]["server_load_pct"] / 4
        assert rows[name]["recovery_ms"] < rows["exponential"]["recovery_ms"] / 10


def test_a_herd_that_runs_out_of_retries_never_drains():
    row = simulate("herd", "--max-retries", 2)["fixed"]
    assert (row["success_pct"], row["amplification"], row["recovery_ms"]) == (20, 2.9, None)


def test_a_herd_backs_off_as_the_config_says():
    slow = config("defaults: {backoff: {base: 1s}}")
    assert simulate("herd", "-c", slow)["fixed"]["recovery_ms"] == pytest.approx(10150, abs=100)


def test_a_tenth_of_successes_pays_for_part_of_a_fifth_of_failures():
    tenth = config("defaults: {budget: {ratio: 0.1}}")
    rows = simulate("flaky", "-c", tenth, "--sidecars", 1, "--rate", 1000, "--duration", "60s")
    assert list(rows) == ["no retries", "naive retries", "mine.yaml", "mine.yaml + fleet"]
    assert rows["no retries"]["success_pct"] == pytest.approx(80, abs=0.5)
    assert rows["naive retries"]["amplification"] == pytest.approx(1 / 0.8, abs=0.01)
    # s = 0.8 * (1 + 0.1 * s)
    assert rows["mine.yaml"]["success_pct"] == pytest.approx(80 / 0.92, abs=0.8)


def test_refund_pays_for_retries_that_work():
    refund = config("defaults: {budget: {ratio: 0.1, refund: true}}")
    rows = simulate("flaky", "-c", refund, "--sidecars", 1, "--rate", 500)
    assert rows["mine.yaml"]["success_pct"] > 99.9
    assert rows["mine.yaml + fleet"]["success_pct"] > 99.9


def test_the_grace_hides_a_short_restart_but_not_a_long_one():
    rows = simulate("restart", "--method", "POST")
    assert rows["naive retries"]["success_pct"] < 94
    assert rows["defaults"]["success_pct"] > 99.9
    assert simulate("restart", "--trouble-for", "10s")["defaults"]["success_pct"] < 80


def test_the_fleet_has_one_burst_where_sidecars_have_one_each():
    no_breaker = config("defaults: {breaker: {enabled: false}, budget: {min_per_second: 0}}")
    all_down = ["--trouble-at", 0, "--trouble-for", "30s", "--duration", "30s"]
    rows = simulate("outage", "-c", no_breaker, "--sidecars", 20, "--rate", 10, *all_down)
    retries = {name: (row["amplification"] - 1) * 6000 for name, row in rows.items()}
    expected = {"no retries": 0, "naive retries": 30000, "mine.yaml": 2000}
    assert retries == pytest.approx({**expected, "mine.yaml + fleet": 100}, abs=4, rel=0.001)


def test_naive_retries_keep_an_overloaded_upstream_down():
    rows = simulate("overload", "-c", TUNED, "--sidecars", 1, "--rate", 280, "--capacity", 300)
    assert rows["no retries"]["recovery_ms"] is None
    assert rows["naive retries"]["recovery_ms"] is None
    assert rows["naive retries"]["trouble_load"] == 3
    assert rows["tuned.yaml"]["recovery_ms"] < 2000
    assert rows["tuned.yaml"]["trouble_load"] < 0.3


SLOW_TAIL = ["--failure-rate", 0, "--slow-rate", "2%", "--sidecars", 1, "--rate", 200]


def test_a_hedge_cuts_a_slow_tail():
    hedged = config("defaults: {hedge: {after: p95}, budget: {ratio: 0.1}}")
    rows = simulate("flaky", "-c", hedged, *SLOW_TAIL)
    assert rows["mine.yaml"]["p99_latency_ms"] < rows["no retries"]["p99_latency_ms"] / 5
    assert 1.02 < rows["mine.yaml"]["amplification"] < 1.1


def test_a_hedge_on_the_auto_budget_cuts_it_too_where_there_is_room_for_the_hedges():
    hedged = config("defaults: {hedge: {after: p95}}")
    rows = simulate("flaky", "-c", hedged, *SLOW_TAIL, "--capacity", 1000)
    assert rows["mine.yaml"]["p99_latency_ms"] < rows["no retries"]["p99_latency_ms"] / 20
    assert 1 < rows["mine.yaml"]["amplification"] < 1.05


@pytest.mark.parametrize("arrivals", ["even", "poisson"])
@pytest.mark.parametrize(
    "command, figure, direct, least",
    [
        ("flaky --sidecars 1 --rate 200", "success_pct", 80, 99.9),
        ("saturation", "goodput_pct", 0, 85),
        ("saturation --bystanders 10%", "bystander_success_pct", 100, 100),
        ("saturation --timeout-spread 50% --duration 60s", "goodput_pct", 0, 85),
        ("saturation --workers 100", "success_pct", 100, 100),
        ("shedding", "goodput_pct", 100, 95),
        ("rate-limit", "trouble_success_pct", 50, 100),
        ("rate-limit --limit bucket", "trouble_success_pct", 58, 100),
        ("rate-limit --client-timeout 2s --duration 60s", "goodput_pct", 100, 90),
        ("bad-replica --method POST", "trouble_success_pct", 67, 99),
        ("bad-replica --retry-after 1h", "trouble_success_pct", 67, 100),
        ("slow-replica --capacity 3000", "prompt_pct", 67, 97),
        ("bad-route", "bystander_success_pct", 100, 100),
        ("bad-route --bystanders-by caller --routes 1000", "bystander_success_pct", 100, 99),
        ("slowdown --impatient 50%", "trouble_success_pct", 100, 100),
        ("fickle", "prompt_pct", 100, 100),
    ],
)
def test_the_defaults_beside_a_direct_connection(command, figure, direct, least, arrivals):
    rows = simulate(*command.split(), "--arrivals", arrivals)
    assert rows["no retries"][figure] == pytest.approx(direct, abs=3)
    assert rows["defaults"][figure] >= least


ROUTED = """
upstreams:
  plain: {url: "http://127.0.0.1:1", retry: {max_retries: 0}}
  billing:
    url: http://127.0.0.1:2
    routes: [{path_prefix: /charges, methods: [POST], retry: {idempotency_key: generate}}]
"""


@pytest.mark.parametrize(
    "flags, retried",
    [
        ("--upstream plain", False),
        ("--upstream billing", True),
        ("--upstream billing --status 500", False),
        ("--upstream billing --method POST", False),
        ("--upstream billing --method POST --path /charges/1", True),
    ],
)
def test_the_policy_is_the_one_that_the_request_would_get(flags, retried):
    row = simulate("flaky", "-c", config(ROUTED), *flags.split())["mine.yaml"]
    assert (row["amplification"] > 1) == retried


def test_configs_are_compared_side_by_side_and_namesakes_keep_their_paths():
    none, some = config("defaults: {retry: {max_retries: 0}}"), config("")
    rows = simulate("flaky", "-c", none, "-c", some, "-c", TUNED)
    assert list(rows)[2::2] == [str(none), str(some), "tuned.yaml"]
    assert rows[str(none)]["success_pct"] == rows["no retries"]["success_pct"]
    assert rows[str(some)]["success_pct"] > 99


def test_a_row_is_the_same_when_it_runs_alone():
    name = "defaults + fleet"
    assert simulate("outage", "--only", name) == {name: simulate("outage")[name]}


@pytest.mark.parametrize(
    "text",
    [
        "defaults: {retry: {safe_suffixes: [/embeddings]}}",
        "defaults: {profile: openai}",
        "upstreams: {model: {url: 'https://api.openai.com'}}",
    ],
)
def test_the_path_and_the_profile_say_whether_a_post_is_safe_to_repeat(text):
    def success_pct(path):
        rows = simulate("flaky", "-c", config(text), "--method", "POST", "--path", path)
        return rows["mine.yaml"]["success_pct"]

    assert success_pct("/v1/embeddings") > 99
    assert success_pct("/v1/batches") == pytest.approx(80, abs=2)


def test_a_rule_about_the_failing_status_applies():
    rules = config("defaults: {retry: {rules: [{status: 503, then: stop}]}}")
    assert simulate("flaky", "-c", rules)["mine.yaml"]["amplification"] == 1
    assert simulate("flaky", "-c", rules, "--status", 502)["mine.yaml"]["success_pct"] > 99


def test_a_fleet_of_one_turns_to_the_lean_ratio_as_a_lone_sidecar_does():
    rows = simulate(*"flaky --sidecars 1 --rate 200 --duration 2m --failure-rate 40%".split())
    alone, fleet = rows["defaults"]["amplification"], rows["defaults + fleet"]["amplification"]
    assert alone < 1.15
    assert fleet == pytest.approx(alone, abs=0.02)
