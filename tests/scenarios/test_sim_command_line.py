"""retryd-sim as a command: its table, plots, progress, errors and manual."""

import json
import pty
import re
import select
import subprocess
from xml.etree import ElementTree

import pytest

from harness import PATIENCE, ROOT, program, run, spawn, temporary_directory

SVG = "{http://www.w3.org/2000/svg}"


def sim(*arguments, **options):
    return run(*arguments, name="retryd-sim", **options)


def plot(*arguments):
    """The picture, and the names of the rows."""
    path = temporary_directory() / "plot.svg"
    rows = json.loads(sim(*arguments, "--json", "--plot", path, check=True).stdout)
    assert not re.search(r"nan|inf", path.read_text())
    return ElementTree.parse(path).getroot(), [next(iter(row.values())) for row in rows]


def of_class(element, name):
    return [each for each in element.iter() if name in each.get("class", "").split()]


def test_the_table_holds_the_same_figures_as_the_json():
    lines = sim("overload").stdout.splitlines()
    for row in json.loads(sim("overload", "--json").stdout):
        name, *figures = row.values()
        own = [line.removeprefix(name) for line in lines if line.startswith(name + "  ")]
        cells = " ".join(own).split()
        assert [None if cell in ("never", "-") else float(cell) for cell in cells] == figures


@pytest.mark.parametrize(
    "command",
    [
        "contention --clients 20 --trials 5",
        "contention --clients 1",
        "herd",
        "herd --clients 1 --max-retries 0",
        "flaky",
        "restart",
        "outage",
        "overload",
        "rate-limit",
        "overload --sidecars 1 --rate 0.001 --duration 1s",
    ],
)
def test_a_plot_has_a_title_a_legend_labelled_axes_and_a_line_for_each_row(command):
    picture, names = plot(*command.split())
    assert picture.find(f"{SVG}title").text
    assert "prefers-color-scheme:dark" in picture.find(f"{SVG}style").text
    assert [text.text for text in of_class(picture, "name")][: len(names)] == names
    panels = of_class(picture, "panel")
    assert len(panels) >= 2
    for panel in panels:
        assert all(of_class(panel, part)[0].text for part in ("heading", "x-label", "y-label"))
        assert len(of_class(panel, "line")) == len(names)


@pytest.mark.parametrize(
    "name, label",
    [
        ('<b>&"é".yaml', '<b>&"é".yaml'),
        ("two\nlines.yaml", "two?lines.yaml"),
        ("é" * 100 + ".yaml", "é" * 45 + ".yaml"),
    ],
)
def test_any_file_name_stays_text(name, label):
    path = temporary_directory() / name
    path.touch()
    picture, names = plot("flaky", "-c", path)
    assert names[2] == of_class(picture, "name")[2].text == label


@pytest.mark.parametrize(
    "command, message",
    [
        ("", "name a scenario: contention, herd, flaky, restart, outage, overload, saturation"),
        ("storm", '"storm"; choose contention, herd, flaky, restart, outage, overload, saturation'),
        ("herd flaky", "name one scenario"),
        ("herd -- --json", "name one scenario"),
        ("herd --color", 'unknown option "--color"'),
        ("herd --clients", "--clients needs a value"),
        ("herd --plot=", "--plot needs a value"),
        ("herd --clients 0", "out of range; it takes 1 to 100000"),
        ("herd --clients -5", "expected a whole number; it takes 1 to 100000"),
        ("herd --clients 99999999999999999999", "it takes 1 to 100000"),
        ("herd --rate 5", "--rate does not apply to herd"),
        ("herd -c a -c b", "one config at most"),
        ("herd --clients 100000 --max-retries 1000000", "and the limit is 2000000000"),
        ("contention --clients 100000", "the limit on --clients is 5000"),
        ("flaky --failure-rate 120%", "it takes 0 to 100%"),
        ("flaky --arrivals bursty", "it takes even|poisson"),
        ("flaky --limit bucket", "--limit does not apply to flaky"),
        ("bad-replica --bad-replicas 4", "must not be more than --replicas"),
        ("flaky --rate nan", "it takes 0.001 to 1000000"),
        ("flaky --duration 30", "unit"),
        ("flaky --method get", "in capitals"),
        ("flaky --path charges", "must start with /"),
        ("flaky --only best", "choose from: no retries, naive retries, defaults, defaults + fleet"),
        ("flaky --upstream app", 'the default config has no upstream "app"; it has: none'),
        ("flaky -c missing.yaml", "missing.yaml"),
        ("flaky" + " -c a" * 7, "at most 6 configs"),
        ("flaky --sidecars 100000 --duration 1h", "and the limit is 100000000"),
        ("flaky --sidecars 100000 --rate 20", "could be open at once"),
        ("outage --trouble-at 25s --trouble-for 10s", "must fit within --duration, which is 30s"),
    ],
)
def test_bad_input_exits_2_with_the_choices_or_the_limit(command, message):
    result = sim(*command.split(), cwd=temporary_directory())
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


@pytest.mark.parametrize(
    "text, flags, message",
    [
        ("defaults: {retyr: {}}", [], r'bad\.yaml:1:\d+: .*"retry"'),
        ("upstreams: {a: {url: 'http://a'}, b: {url: 'http://b'}}", [], "--upstream: a, b"),
        ("upstreams: {a: {url: 'http://a'}}", ["--upstream", "c"], 'no upstream "c"; it has: a'),
    ],
)
def test_a_config_that_cannot_be_used_exits_2(text, flags, message):
    path = temporary_directory() / "bad.yaml"
    path.write_text(text)
    result = sim("flaky", "-c", path, *flags)
    assert result.returncode == 2
    assert re.search(message, result.stderr)


@pytest.mark.parametrize("path", ["missing/plot.svg", "/dev/full"])
def test_a_plot_that_cannot_be_written_exits_1_and_keeps_the_table(path):
    result = sim("flaky", "--plot", path, cwd=temporary_directory())
    assert result.returncode == 1
    assert f"cannot write {path}" in result.stderr
    assert "naive retries" in result.stdout


def test_results_that_cannot_be_written_exit_1():
    with open("/dev/full", "w") as full:
        process = spawn([program("retryd-sim"), "flaky"], stdout=full, stderr=subprocess.PIPE)
    assert b"cannot write the results" in process.communicate(timeout=PATIENCE)[1]
    assert process.returncode == 1


def test_a_long_run_shows_progress_on_a_terminal():
    screen, terminal = pty.openpty()
    with open(screen, "rb", buffering=0) as shown, open(terminal, "wb") as stderr:
        spawn([program("retryd-sim"), "flaky", "--duration", "24h"], stderr=stderr)
        assert select.select([shown], [], [], PATIENCE)[0]
        assert re.match(rb"\rsimulating: run \d of 4, +\d+%", shown.read(100))


def test_version():
    assert re.fullmatch(r"retryd-sim \d\S+\n", sim("--version", check=True).stdout)


def test_the_man_page_is_well_formed_and_names_every_flag_and_figure():
    page = ROOT / "docs/retryd-sim.1"
    groff = subprocess.run(["groff", "-man", "-ww", "-z", page], capture_output=True, text=True)
    assert (groff.returncode, groff.stderr) == (0, "")
    flags = re.findall(r"--[a-z-]+", sim("--help", check=True).stdout)
    figures = json.loads(sim("flaky", "--json").stdout)[0]
    text = page.read_text().replace("\\-", "-")
    assert flags and [word for word in (*flags, *figures) if word not in text] == []
