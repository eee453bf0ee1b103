"""Builds and steers shift_clock.c."""

from .preload import Preloaded


class ShiftedClock:
    """A program that is started with `env` sees the wall clock jump when told to."""

    def __init__(self) -> None:
        self._library = Preloaded("shift_clock", 0)
        self.env = self._library.variables

    def shift(self, seconds: int) -> None:
        """From now on it is that far ahead of the real one."""
        self._library.write(seconds)
