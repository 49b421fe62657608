"""The one error that is shown to a person as a message, without a traceback."""


class UserError(Exception):
    """Bad input or a missing prerequisite. The message names the cause and the way forward."""
