"""nbgrader's settings for this course. Due dates, tiers and limits are in cnnlab.toml."""

from cnnlab.grading.nbgrader_plugin import plug_in
from cnnlab.publish.feedback.plugin import plug_in_feedback

c = get_config()  # noqa: F821

# `nbgrader autograde`, `generate_assignment`, `generate_feedback`, `export` and formgrader's
# buttons then use cnnlab's grader, and keep hidden checks and mark schemes from students.
plug_in(c)
plug_in_feedback()

# For nbgrader's exchange on JupyterHub, name the course before the first release:
# c.CourseDirectory.course_id = "cnn101"
