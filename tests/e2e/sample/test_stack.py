"""The template and the agent must declare the same tools."""

from pkgutil import resolve_name

import httpx2


def test_agent_starts_with_a_function_for_each_tool(rillet_host):
    response = httpx2.get(f"{rillet_host.url}/healthz", timeout=120, trust_env=False)
    assert response.status_code == 200, response.json()["detail"]


def test_handler_of_each_tool_function_is_its_tool(rillet_host):
    for function in rillet_host.functions:
        if function.is_tool:
            try:
                name = resolve_name(function.handler).name
            except ImportError, AttributeError, ValueError:
                name = None
            assert name and function.name.endswith(f"-{name}"), (
                f"In template.yaml, the Handler of {function.logical_id} must be its tool's "
                f"package.module.function, and {function.handler} is not."
            )


def test_agent_may_invoke_each_tool_function(rillet_host):
    """The local host does not enforce permissions, so a missing one would fail only on AWS."""
    template = rillet_host.template
    permitted = {
        template.resolve(permission["FunctionName"])
        for _, permission in template.resources("AWS::Lambda::Permission")
    }
    for function in rillet_host.functions:
        if function.is_tool:
            assert {function.name, function.arn} & permitted, (
                f"In template.yaml, add an AWS::Lambda::Permission beside {function.logical_id}."
            )
