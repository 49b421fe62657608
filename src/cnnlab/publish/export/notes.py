"""What the instructor should know before the grades go out."""

from collections import Counter

from cnnlab.course.settings import LatePolicy
from cnnlab.course.standings import Standing


def class_notes(standings: list[Standing], policy: LatePolicy) -> list[str]:
    blank = Counter(s.status.replace("_", " ") for s in standings if s.total is None)
    notes = [f"{len(standings) - blank.total()} of {len(standings)} students have a final total."]
    if blank:
        notes.append(f"Left blank: {', '.join(f'{n} {status}' for status, n in blank.items())}.")
    untimed = [s for s in standings if s.total is not None and s.lateness.days is None]
    if policy.percent_per_day and untimed:
        notes.append(
            f"late.percent_per_day was not applied to {len(untimed)} submissions, "
            "which have no time or no due date."
        )
    return notes
