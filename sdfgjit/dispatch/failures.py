"""The exception for a failure of compiled code."""

from sdfgjit.cpu.program import Failed
from sdfgjit.ir.nodes import Outcome


def exception_for(outcome: Failed) -> BaseException:
    """Made apart from where it is raised, since a frame that names its own exception keeps the arguments alive."""
    failure, line, _ = outcome.site
    if failure.outcome is Outcome.PROPAGATE:
        raised: BaseException = outcome.values[0]
        return raised
    error = failure.exception(failure.message.format(*outcome.values)) if failure.message else failure.exception()
    if line:
        error.add_note(f"raised by compiled code for {line}: {line.text}")
    return error
