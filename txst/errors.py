"""The one exception that commands print without a traceback."""


class UserError(Exception):
    """Something the user can mend. The message gives the cause and the remedy."""
