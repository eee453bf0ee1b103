"""The harness's own probes, where a fault would fail other tests only now and then."""

import os

from harness import open_files, temporary_directory


def test_open_files_passes_over_a_descriptor_that_closes_meanwhile():
    # A process that lists its own descriptors always sees one such: that of the listing.
    path = temporary_directory() / "held"
    with path.open("w"):
        assert open_files(os.getpid(), path.parent) == [str(path)]
    assert open_files(os.getpid(), path.parent) == []
