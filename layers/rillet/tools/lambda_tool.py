"""An existing Lambda function, in any language, as a tool."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rillet.tools.base import DirectTool, Outcome, ToolContext
from rillet.tools.invocation import (
    FunctionFailedError,
    NotExecutedError,
    ResponseLostError,
    invoke_function,
)


@dataclass(kw_only=True)
class LambdaTool(DirectTool):
    """Calls `function` (a name or an ARN) with the model's arguments as its event.

    `event` builds another event from the arguments and the context, for a function that expects
    another format or needs the user.
    """

    function: str
    event: Callable[[dict[str, Any], ToolContext], object] = lambda args, context: args

    async def call(self, args: dict[str, Any], context: ToolContext) -> Outcome:
        try:
            return Outcome.from_value(
                await invoke_function(self.function, self.event(args, context))
            )
        except NotExecutedError as error:
            return error.outcome
        except FunctionFailedError:
            return Outcome.unknown("the tool's function failed part-way")
        except ResponseLostError:
            return Outcome.unknown("the tool's reply was lost")
