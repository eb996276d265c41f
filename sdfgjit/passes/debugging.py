"""The environment variables for debugging the compiler. Each holds a list, separated by commas.

- `SDFGJIT_LOG` names the topics that are written to standard error. A topic is the logger `sdfgjit.<topic>`, which a
  program may also give a level by itself. It does not inherit one from the root logger.
- `SDFGJIT_SKIP_PASSES` names the passes that are switched off.
"""

import os
import sys
import warnings
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import logging

TOPICS = ("compiles", "passes")


def topic_logger(topic: str) -> "logging.Logger":
    """The logger of a topic. From the first time that `SDFGJIT_LOG` names the topic, it writes to standard error."""
    import logging  # A call that finds its code in the cache logs nothing, and should not pay for the import.

    logger, wanted = logging.getLogger(f"sdfgjit.{topic}"), _listed("SDFGJIT_LOG")
    for unknown in wanted.difference(TOPICS):
        warnings.warn(f"SDFGJIT_LOG has no topic {unknown!r}, only {', '.join(TOPICS)}", stacklevel=1)
    # A program that logs its own progress at the level INFO has not thereby asked for the compiler's.
    if (package := logging.getLogger("sdfgjit")).level == logging.NOTSET:
        package.setLevel(logging.WARNING)
    if topic in wanted and not logger.handlers:
        logger.addHandler(logging.StreamHandler(sys.stderr))
        logger.setLevel(logging.DEBUG)
        logger.propagate = False
    return logger


def log_if_wanted(topic: str, message: object) -> None:
    """Log at the level INFO. A program that has not imported `logging` cannot have asked for it, and is spared that."""
    if "logging" in sys.modules or _listed("SDFGJIT_LOG"):
        topic_logger(topic).info("%s", message)


def skipped_passes() -> frozenset[str]:
    """The names of the passes that are switched off."""
    return _listed("SDFGJIT_SKIP_PASSES")


def bypasses_cache() -> bool:
    """Whether the disk cache must be left alone: a hit would run no pass, and code without a pass must not be kept."""
    return bool(skipped_passes()) or "passes" in _listed("SDFGJIT_LOG")


def _listed(variable: str) -> frozenset[str]:
    return frozenset(os.environ.get(variable, "").replace(",", " ").split())
