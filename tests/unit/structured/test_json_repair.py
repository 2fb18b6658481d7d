import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rillet.structured.json_repair import JsonRepairParser
from rillet.structured.partials import PartialEmitter
from rillet.structured.schema import OutputValidationError

BOOK = '{"name": "Emma", "pages": 474}'


def parse_json(text, kinds=(dict,)):
    return JsonRepairParser(kinds).parse_complete(text)


@pytest.mark.parametrize(
    "text",
    [
        f"\ufeff{BOOK}\r\n",
        f"Here's {{the}} answer [1]:\n```json\n{BOOK}\n```\nThat's all.",
        f'<think>Try {{"name": "x"}} or {{</think>{BOOK}',
        f'Try {{"name": "x"}}\n</think>\n{BOOK}',
        f"{BOOK} That is, {BOOK}",
        '{"name": "Emma", "pages": 474,\n}',
        "{'name': 'Emma', 'pages': 474}",
        '{name: "Emma", pages: 474}',
        '{ // the book\n"name": "Emma", /* thick */ "pages": 474}',
        "{“name”：“Emma”，“pages”：474}",
    ],
)
def test_unambiguous_syntax_is_repaired(text):
    assert parse_json(text) == {"name": "Emma", "pages": 474}


def test_string_contents_are_unchanged():
    text = "{'a': 'it\\'s \"so\"', \"b\": \"x\ny // ,} ``` <think>\", 'c': [True, None,]}"
    assert parse_json(text) == {"a": 'it\'s "so"', "b": "x\ny // ,} ``` <think>", "c": [True, None]}


@pytest.mark.parametrize(
    "text",
    [
        "Sorry, no.",
        f"<think>{BOOK}",
        f'For example {BOOK}, so {{"name": "Persuasion"}}',
        f'For example {BOOK}, so {{"name": "Pers',
        f"For example {BOOK}, so {{",
        f'{{"book": {BOOK}',
        f"{{the book: {BOOK}}}",
        f"[{BOOK}]",
        f"[{BOOK}, ",
        f'{BOOK}, "year": 1815}}',
        '{"pages": 4 74}',
        '{"pages": 1,474}',
        '{"pages": 4/*x*/74}',
        '{"a": 7 // 2}',
        '{"a": 7 // 2\n}',
        '{"a": [1，299]}',
        '{"pages": NaN}',
        '{"pages": 1e999}',
        '{"pages": 1, "pages": 2}',
        '{"pages": [1, ...]}',
        '{"pages": [,]}',
        '{"pages": [1}]',
        '{"name": Emma}',
        '{"name": "The "big" one"}',
        '{"name": "\\ud800"}',
        pytest.param('{"a":' * 5000 + "1" + "}" * 5000, id="deep"),
    ],
)
def test_ambiguous_json_is_rejected(text):
    with pytest.raises(OutputValidationError):
        parse_json(text)


def test_array_is_parsed_when_requested():
    assert parse_json(f"Books: [{BOOK},]", (list,)) == [json.loads(BOOK)]


scalars = st.none() | st.booleans() | st.integers(-999, 999) | st.floats(-1e30, 1e30)
texts = st.text("ab{}[]\"'\\/<>\n北😀“", max_size=8)
values = st.recursive(
    scalars | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=8,
)
documents = st.dictionaries(texts, values, max_size=4)


@given(documents, st.booleans(), st.sampled_from([None, 2]))
def test_only_the_complete_document_parses(document, ascii_only, indent):
    text = json.dumps(document, ensure_ascii=ascii_only, indent=indent)
    assert parse_json(text) == document
    for end in range(len(text)):
        with pytest.raises(OutputValidationError):
            parse_json(text[:end])


def is_prefix(early, late):
    if isinstance(early, dict):
        return all(key in late and is_prefix(early[key], late[key]) for key in early)
    if isinstance(early, list):
        return len(early) <= len(late) and all(map(is_prefix, early, late, strict=False))
    return late.startswith(early) if isinstance(early, str) else early == late


def collect_snapshots(text, step):
    events = []
    partials = PartialEmitter((dict,), events.append)
    for index in range(0, len(text), step):
        partials.add_delta(text[index : index + step])
    return [event.data for event in events]


@given(documents, st.booleans(), st.integers(1, 5))
def test_each_partial_is_a_prefix_of_the_result(document, ascii_only, step):
    emitted = collect_snapshots("Sure: " + json.dumps(document, ensure_ascii=ascii_only), step)
    assert all(map(is_prefix, emitted, [*emitted[1:], document], strict=False))


def test_repaired_json_streams_partials():
    assert {"name": "Emma", "note": "A long"} in collect_snapshots(
        "{name: 'Emma', note: 'A long", 14
    )


@pytest.mark.parametrize("count", [200, 2000])
def test_partial_bytes_are_linear_in_document_size(count):
    text = json.dumps({"books": [{"name": f"Book {n}", "pages": n * 1000} for n in range(count)]})
    emitted = collect_snapshots(text, 4)
    assert len(emitted[-1]["books"]) > count * 0.85
    assert sum(len(json.dumps(data)) for data in emitted) < 12 * len(text)
