"""Grades as plain CSV, for Canvas, for Moodle, and for `nbgrader export`."""
