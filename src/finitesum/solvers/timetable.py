"""At which steps a run logs and ends, in exact arithmetic."""

from fractions import Fraction

from finitesum.options.shared import Options


class Timetable:
    """Step numbers. `epochs` and `log_every` count as the decimals written, not as floats."""

    def __init__(self, options: Options, N: int) -> None:
        epoch = Fraction(N, options.batchsize)
        self.end = options.last_step(N)
        self._steps, self._logs = (Fraction(str(options.log_every)) * epoch).as_integer_ratio()

    def next_log(self, k: int) -> int:
        """Return the first step after k that reaches a further multiple of `log_every`."""
        reached = k * self._logs // self._steps
        return -(-(reached + 1) * self._steps // self._logs)
