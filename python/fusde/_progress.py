import sys
import time


def show_rules(rules: dict[str, str]) -> None:
    for channel, words in rules.items():
        print(f"fusde: samples of {channel} will be {words}", file=sys.stderr)


class ProgressLine:
    """One line on standard error: rewritten in place on a terminal or in a notebook, and now and then in a log."""

    def __init__(self) -> None:
        self._in_place = sys.stderr.isatty() or "ipykernel" in sys.modules
        self._began = time.monotonic()
        self._due = self._began + 1
        self._shown = False

    def __call__(self, work: str, done: int, total: int) -> None:
        now = time.monotonic()
        if now < self._due:
            return
        self._due = now + (0.25 if self._in_place else 10)
        self._shown = True
        text = f"fusde: {work}{f' {done}/{total}' if total else ''}, {now - self._began:.0f} s"
        print(
            f"\r{text:<60}" if self._in_place else text, end="" if self._in_place else "\n", file=sys.stderr, flush=True
        )

    def __del__(self) -> None:
        if self._in_place and self._shown:
            print(file=sys.stderr)
