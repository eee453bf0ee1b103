"""The shape of the source tree: includes point one way, and files stay small and explained."""

import collections
import graphlib
import re

from harness import ROOT

SRC = ROOT / "src"

# The daemon's layers, lowest first. Each may include itself and those before it.
LAYERS = [
    *"base http policy config observe tls io intercept dns stream body h1 h2".split(),
    *"upstream fleet store call trace outbox proxy admin control daemon exec cli".split(),
]
PURE = LAYERS[: LAYERS.index("config") + 1]
MAY_INCLUDE = {
    **{layer: LAYERS[: index + 1] for index, layer in enumerate(LAYERS)},
    "sim": [*PURE, "sim"],
    "demo": ["base"],
}
IO_HEADERS = re.compile(r"event2/|evhtp|ares|hiredis/|openssl/ssl|sys/epoll|systemd/")
MAX_LINES = 500


def sources(*directories):
    return [path for name in directories for path in sorted((SRC / name).rglob("*.[ch]"))]


def includes(path, opening='"'):
    return re.findall(rf'^\s*#\s*include\s*{opening}([^">]+)', path.read_text(), re.MULTILINE)


def test_every_directory_has_a_place_in_the_order():
    assert {path.name for path in SRC.iterdir() if path.is_dir()} == set(MAY_INCLUDE)


def test_includes_point_one_way():
    backward = [
        f"{path.relative_to(SRC)} includes {header}"
        for layer, allowed in MAY_INCLUDE.items()
        for path in sources(layer)
        for header in includes(path)
        if "/" in header and header.split("/")[0] not in allowed
    ]
    assert backward == []


def test_the_simulator_and_what_it_stands_on_do_no_network_io():
    found = [
        f"{path.relative_to(SRC)} includes {header}"
        for path in sources(*PURE, "sim")
        for header in includes(path, "<")
        if IO_HEADERS.match(header)
    ]
    assert found == []


def test_each_file_opens_by_saying_its_job():
    assert [path for path in sources(".") if not path.read_text().startswith("/*")] == []


def test_no_file_is_too_long_to_read():
    assert [path for path in sources(".") if path.read_text().count("\n") > MAX_LINES] == []


def test_links_between_the_manuals_pages_lead_somewhere():
    broken = [
        f"{page.name}: {target}"
        for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
        for target in re.findall(r"\]\(([\w./@-]+)[)#]", page.read_text())
        if not (page.parent / target).exists()
    ]
    assert broken == []


def test_no_files_include_each_other_in_a_circle():
    needs = collections.defaultdict(set)
    for path in sources("."):
        own = path.relative_to(SRC).with_suffix("").as_posix()
        needs[own] |= {header.removesuffix(".h") for header in includes(path)} - {own}
    assert list(graphlib.TopologicalSorter(needs).static_order())


def test_links_to_headings_lead_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)$", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}

    broken = [
        f"{page.name}: {target}#{anchor}"
        for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
        for target, anchor in re.findall(r"\]\(([\w./-]*)#([\w-]+)\)", page.read_text())
        if anchor not in anchors(page.parent / target if target else page)
    ]
    assert broken == []


def test_no_two_files_of_the_daemon_define_one_function():
    """The linker takes whichever library comes first, and says nothing."""
    definition = re.compile(r"^(?!static)\w[\w *]*?\b(\w+)\([^;{]*\)\n\{", re.MULTILINE)
    names = [name for path in sources(*LAYERS) for name in {*definition.findall(path.read_text())}]
    assert [name for name, count in collections.Counter(names).items() if count > 1] == ["main"]
