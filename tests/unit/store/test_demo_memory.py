import pytest

from rillet.local import demo


def select_calls(question, tool_names=("remember", "recall", "send_email")):
    tools = [{"function": {"name": name}} for name in tool_names]
    return demo.respond({"messages": [{"role": "user", "content": question}], "tools": tools}).calls


@pytest.mark.parametrize(
    ("question", "expected_calls"),
    [
        (
            "Remember that my size is 42.",
            [("remember", {"topic": "my size", "fact": "my size is 42"})],
        ),
        ("记住我的鞋码是 42", [("remember", {"topic": "我的鞋码", "fact": "我的鞋码是 42"})]),
        ("What do you remember about me?", [("recall", {})]),
        ("你记住了什么？", [("recall", {})]),
        ("Call `recall`", [("recall", {})]),
        ("Do you remember my first question?", []),
    ],
)
def test_demo_selects_memory_tool(question, expected_calls):
    assert list(select_calls(question)) == expected_calls


def test_demo_calls_no_memory_tool_that_the_agent_lacks():
    assert not select_calls("Remember that my size is 42.", ["send_email"])
