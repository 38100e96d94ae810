"""The error that every interface shows to users as it is."""


class InputError(ValueError):
    """Input that cannot be used. The message is one sentence that says what to change."""
