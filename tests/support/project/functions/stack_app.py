import os
import sys

import stack_tools as tools

from rillet import Agent, Gate, LambdaTool, Privacy, create_app

schema = {
    "type": "object",
    "properties": {"label": {"type": "string"}, "hold": {"type": "boolean"}},
    "required": ["label"],
}
legacy = LambdaTool(
    name="legacy",
    description="Old.",
    schema=schema,
    function=os.environ["LEGACY_FUNCTION"],
    timeout=tools.TIMEOUT_SECONDS,
)
agent = Agent(
    prompt="You are a test agent.",
    tools=[
        tools.record,
        tools.lookup,
        tools.notify,
        tools.refund,
        tools.misbehave,
        tools.hang,
        legacy,
    ],
    approvals={
        "notify": Gate(),
        "refund": Gate(when=lambda args: args["amount"] > 100, group="managers"),
    },
    privacy=Privacy(
        email="tokenize",
        phone="tokenize",
        credit_card="mask",
        ip="hash",
        api_key={"input": "block", "tool": "redact", "output": "redact"},
        reveal_to={"notify": ["email"]},
    ),
)
app = create_app(agent)


@app.get("/modules")
def list_modules():
    return sorted({name.partition(".")[0] for name in sys.modules})
