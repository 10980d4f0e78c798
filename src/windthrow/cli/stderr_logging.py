"""Logs a command's warnings to standard error, with control characters escaped."""

import logging
import sys
from itertools import count

from windthrow.inputs.text import escape_unprintable
lazy from windthrow.stream.detector import Detector

_MAX_INFO_NOTICES = 8  # a wide table produces hundreds, which would scroll the alerts out of view

log = logging.getLogger(__name__)


class _StandardErrorHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # `sys.stderr` is looked up on each call, because an active progress bar replaces it.
        print(f"windthrow: {escape_unprintable(record.getMessage())}", file=sys.stderr)


def configure_logging(detector_level: int = logging.INFO) -> None:
    """The detector's notices of stray text are dropped, because a scan logs each with its line number."""
    logging.basicConfig(level=logging.WARNING, handlers=[_StandardErrorHandler()])
    detector_log, info_counter = logging.getLogger("windthrow.stream.detector"), count(1)

    def filter_notice(record: logging.LogRecord) -> bool:
        if record.levelno > logging.INFO:
            return getattr(record, "notice_kind", None) != "stray"
        if (info_count := next(info_counter)) == _MAX_INFO_NOTICES + 1:
            log.warning("further notices are not shown; `windthrow init` lists each field's kind")
        return info_count <= _MAX_INFO_NOTICES

    detector_log.setLevel(detector_level)
    detector_log.addFilter(filter_notice)


def warn_if_compiling() -> None:
    if not Detector.are_kernels_cached():
        log.warning("compiling the detector, which only the first run has to do")
