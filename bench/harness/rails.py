"""bench/rails as a part."""

import re

from .report import Report
from .session import Session
from .system import BENCH, Failure, attempt, complaint, progress, quoted, say


def rails(session: Session, report: Report) -> None:
    report.heading("rails")
    progress("one rail and two")
    # It adds devices, which the other parts must not find, so it gets a namespace of its own.
    done = attempt(f"{quoted(BENCH / 'isolated')} {quoted(BENCH / 'rails')} {quoted(session.libraries.ours)}")
    say(done.stdout.rstrip())
    outcome = re.search(r"^(\d+ missed: (.*)|every target met)$", done.stdout, re.MULTILINE)
    if not outcome:
        raise Failure(complaint(done))
    lines = [[f"`{test}`", *rest] for test, *rest in map(str.split, done.stdout.splitlines()[1:-1])]
    report.table(["Test", "One rail, MB/s", "Two rails, MB/s", "Ratio", "Target"], lines)
    report.missed += (outcome[2] or "").split()
