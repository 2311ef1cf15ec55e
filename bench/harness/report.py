"""Tables of ratios, for the terminal and as Markdown."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from .system import BENCH, say
from .turns import Rows, Side, best, medians, take_turns


def output_folder() -> Path:
    folder = Path(os.environ.get("BENCH_OUTPUT") or BENCH.parent / "build/bench")
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def figure(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:.1f}"


def verdict(missed: Sequence[str]) -> str:
    return f"{len(missed)} missed: {', '.join(missed)}" if missed else "every target met"


class Report:
    """The Markdown of one part, and the targets that it has missed."""

    def __init__(self) -> None:
        self.paragraphs: list[str] = []
        self.missed: list[str] = []

    def heading(self, title: str) -> None:
        say(f"== {title}")
        self.paragraphs.append(f"### {title}")

    def note(self, text: str) -> None:
        say(text)
        self.paragraphs.append(text)

    def table(self, heads: Sequence[str], lines: Iterable[Sequence[str]], words: Sequence[int] = (0,)) -> None:
        """Add a table to the Markdown alone. The columns in `words` hold no numbers."""
        rule = "".join("|---" if column in words else "|--:" for column in range(len(heads))) + "|"
        head, *body = [f"| {' | '.join(cells)} |" for cells in [heads, *lines]]
        self.paragraphs.append("\n".join([head, rule, *body]))

    def save(self, name: str) -> str:
        text = "\n\n".join(self.paragraphs) + "\n"
        (output_folder() / f"{name}.md").write_text(text)
        return text

    def compare(self, title: str, sides: Sequence[Side], targets: Rows, runs: int, peer: str) -> None:
        """Hold the first side's time over the best of the others against each row's target."""
        self.heading(title)
        ours, *peers = map(medians, take_turns(title, sides, runs))
        self.ratios(ours, peers, targets, ("Culvert", peer))

    def ratios(
        self,
        ours: Rows,
        peers: Sequence[Rows],
        targets: Rows,
        names: tuple[str, str],
        columns: tuple[str, str] = ("ours", "best peer"),
    ) -> None:
        missed, lines = [], []
        width = max([19, *map(len, targets)]) + 1
        say(f"{'row':{width}}{columns[0] + ', ns':>14}{columns[1] + ', ns':>16}{'ratio':>9}{'target':>8}")
        for row, target in targets.items():
            own, other = ours.get(row), best(peers, row)
            cells = [f"`{row}`", figure(own), figure(other)]
            if own is not None and not peers:
                say(f"{row:{width}}{own:14.1f}")
                lines.append([*cells, "", f"{target:.2f}", "no peer"])
            elif own is None or other is None:
                missed.append(f"{row} (not measured)")
                lines.append([*cells, "", f"{target:.2f}", "not measured"])
            else:
                ratio = own / other
                say(f"{row:{width}}{own:14.1f}{other:16.1f}{ratio:9.3f}{target:8.2f}")
                if ratio > target:
                    missed.append(f"{row} {ratio:.2f}")
                remark = "" if ratio <= target else "slower" if ratio > 1 else "missed"
                lines.append([*cells, f"{ratio:.3f}" if ratio >= 0.001 else "<0.001", f"{target:.2f}", remark])
        say(verdict(missed) if peers or missed else "no peer, so no target is checked")
        self.table(["Row", f"{names[0]}, ns", f"{names[1]}, ns", "Ratio", "Target", ""], lines, words=(0, 5))
        self.missed += missed
