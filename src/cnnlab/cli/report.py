"""`cnnlab report`"""

from cnnlab.cli.grade import AssignmentId


def report(assignment: AssignmentId) -> None:
    """Write one page on the whole class, and a leaderboard without names, in reports/."""
    from cnnlab.course.layout import Course
    from cnnlab.publish.report.write import write_report

    course = Course.here()
    for path in write_report(course, assignment):
        print(f"Wrote {path.relative_to(course.root)}")
