from hypothesis import given
from hypothesis import strategies as st

from rillet import events
from rillet.threads.entries import EventId, MessageCompleted, TimestampedEntry
from rillet.threads.log import LogBatch, merge_text_deltas

DELTAS, NAMES = st.text(min_size=1), st.sampled_from("ab")


def split_into_characters(batch, after_id):
    return [
        (event.model_dump(exclude={"delta"}), character)
        for _, event in batch.iterate_events(after_id)
        for character in getattr(event, "delta", "-")
    ]


@given(
    st.lists(
        st.builds(events.MessageEvent, delta=DELTAS, node=st.none() | NAMES)
        | st.builds(events.ReasoningEvent, delta=DELTAS)
        | st.builds(events.SubagentEvent, delta=DELTAS, id=NAMES, node=NAMES, message_id=NAMES)
        | st.builds(events.StatusEvent, content=st.just("busy"))
        | st.builds(MessageCompleted, message_id=st.just("m"))
    )
)
def test_merging_text_deltas_preserves_replay_from_every_event_id(entries):
    start_id, timestamped = EventId(1, 0), [TimestampedEntry(0.0, entry) for entry in entries]
    live = LogBatch(1, 1, start_id, timestamped)
    stored = LogBatch(1, 1, start_id, merge_text_deltas(timestamped))
    for event_id, _ in live.iterate_events(start_id):
        after_id = EventId.parse(event_id)
        assert split_into_characters(stored, after_id) == split_into_characters(live, after_id)
