"""Turn a download from Canvas, Moodle or anywhere else into submitted/<student>/<id>/."""
