"""Hypothesis strategies for channel values and list edits."""

from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.types import Send

messages = st.builds(
    lambda message_type, n: message_type(f"text {n}", id=str(n % 5)),
    st.sampled_from([HumanMessage, AIMessage]),
    st.integers(0, 9),
)
leaves = st.none() | st.booleans() | st.integers(-9, 9) | st.text(max_size=20) | st.binary()
channel_values = st.recursive(
    leaves | messages,
    lambda inner: (
        st.lists(inner, max_size=5)
        | st.dictionaries(st.sampled_from("xy") | st.integers(0, 1), inner)
        | st.builds(Send, st.just("node"), inner)
    ),
    max_leaves=8,
)
splices = st.tuples(st.integers(0, 9), st.integers(0, 2), st.lists(messages, max_size=4))


def splice_list(items, index, removed, added):
    return [*items[:index], *added, *items[index + removed :]]
