"""Errors that the user can fix. The command line prints them as one message, without a traceback."""


class WindthrowError(Exception):
    """The base class of Windthrow's errors. The message names the cause and, if there is one, the fix.

    Examples
    --------
    >>> from windthrow import Detector
    >>> Detector(alhpa=0.01)
    Traceback (most recent call last):
    windthrow.errors.SettingsError: unknown setting 'alhpa' (did you mean 'alpha'?)
    """


class SettingsError(WindthrowError, ValueError):
    """A setting is unknown, is out of range, or conflicts with another."""


class InputError(WindthrowError, ValueError):
    """The input is missing, is ambiguous, or exceeds a limit."""


class StateError(WindthrowError):
    """Saved state is corrupt, or was written by a later version."""


class CompileError(WindthrowError):
    """numba cannot compile a kernel on this Python version."""
