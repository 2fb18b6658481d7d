"""The agent, with the graph shape and the policy that its deployment's variables select."""

import json
import os

import chaos_handlers as handlers

from rillet import Agent, Gate, LambdaTool, Privacy, create_app

shape, policy = os.environ["CHAOS_SHAPE"], json.loads(os.environ["CHAOS_POLICY"])
if shape == "kit":
    legacy = LambdaTool(
        name="legacy",
        description="An existing function.",
        schema={"type": "object", "properties": {"label": {"type": "string"}}},
        function=os.environ["LEGACY_FUNCTION"],
    )
    tools = [handlers.record, handlers.lookup, handlers.reship, handlers.refund, handlers.notify]
    options = {"prompt": "You are a test agent.", "tools": [*tools, legacy]}
else:
    options = {"graph": f"chaos_graphs:build_{shape}", "repeatable": ["lookup"]}

if policy["has_privacy"]:
    recipients = ["refund", "notify", *(["delegate", "delegate_async"] * (shape == "subagent"))]
    options["privacy"] = Privacy(
        email="tokenize",
        phone="tokenize",
        credit_card="mask",
        reveal_to={name: ["email"] for name in recipients},
    )

refund_gate = Gate(
    when=lambda args: args["amount"] > policy["refund_limit"], group=policy["refund_group"]
)
app = create_app(Agent(approvals={"notify": Gate(), "refund": refund_gate}, **options))
