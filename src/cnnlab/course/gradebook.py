"""Open the course's nbgrader gradebook."""

import os
import sysconfig

from nbgrader.api import Gradebook
from nbgrader.coursedir import CourseDirectory
from traitlets.config import Config, PyFileConfigLoader

from cnnlab.course.layout import Course

CONFIG_FILE = "nbgrader_config.py"


def nbgrader_config(course: Course) -> Config:
    config = Config()
    if (course.root / CONFIG_FILE).is_file():
        config = PyFileConfigLoader(CONFIG_FILE, str(course.root)).load_config()
    config.CourseDirectory.root = str(course.root)
    return config


def open_gradebook(course: Course) -> Gradebook:
    """The database that nbgrader's own commands use in this course. Use it in a `with` block."""
    # nbgrader runs `alembic` to stamp a new database, so an environment that is not activated
    # must still be on the PATH.
    scripts, path = sysconfig.get_path("scripts"), os.environ.get("PATH", "")
    if scripts not in path.split(os.pathsep):
        os.environ["PATH"] = scripts + os.pathsep + path
    directory = CourseDirectory(config=nbgrader_config(course))
    return Gradebook(directory.db_url, directory.course_id or "default_course")
