"""The projection of a log against a reference model, however the log is split into batches."""

import asyncio
from dataclasses import dataclass, field
from itertools import pairwise

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from rillet import events
from rillet.threads import entries
from rillet.threads.entries import EventId, TimestampedEntry
from rillet.threads.log import LogBatch, read_batches
from rillet.threads.projection import ThreadProjection
from rillet.threads.run_record import AssistantMessage, build_reset_event
from tests.support.memory_table import create_memory_thread

DELTAS = st.lists(st.text("a😀\r\n\u2028 ", min_size=1, max_size=4), min_size=1, max_size=3)
USAGE = events.Usage(input_tokens=2, output_tokens=1, total_tokens=3)


@dataclass
class ExpectedRun:
    turn_run_number: int
    text: str = ""
    reasoning: str = ""
    call_ids: list = field(default_factory=list)
    result_ids: list = field(default_factory=list)
    token_count: int = 0
    end_reason: str | None = None


def summarize_run(run):
    return ExpectedRun(
        run.turn_run_number,
        "".join(message.text.getvalue() for message in run.messages),
        "".join(message.reasoning.getvalue() for message in run.messages),
        [call.event.id for message in run.messages for call in message.tool_calls],
        [step.result.id for step in run.steps if not isinstance(step, AssistantMessage)],
        run.usage.total_tokens,
        run.end_reason,
    )


def dump_projection(projection):
    """Return all of `projection` as comparable values, including message boundaries."""

    def dump_step(step):
        if not isinstance(step, AssistantMessage):
            return step
        return vars(step) | {"text": step.text.getvalue(), "reasoning": step.reasoning.getvalue()}

    runs = [vars(r) | {"steps": list(map(dump_step, r.steps))} for r in projection.runs.values()]
    return runs, projection.tool_calls, projection.inputs, projection.decisions


def split_into_batches(run_number, run_entries, boundaries):
    batches, event_id = [], EventId(1, 0)
    for start, end in pairwise(sorted({0, *boundaries, len(run_entries)})):
        batches.append(LogBatch(run_number, len(batches), event_id, run_entries[start:end]))
        for _, entry in run_entries[start:end]:
            event_id = event_id.advance(entry)
    return batches


def replay_text(batches, after_id, text=""):
    """Return the text that a client shows after it applies the events after `after_id`."""
    for batch in batches:
        for _, event in batch.iterate_events(after_id):
            if event.type == "message":
                text += event.delta
            elif event.type == "reset":
                text = text[: event.keep]
    return text


class ProjectionMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.runner = asyncio.Runner()
        self.log, self.boundaries, self.projection = {}, {}, None
        self.resume_points = []
        # The reference model.
        self.runs, self.calls, self.approvals, self.decisions = {}, {}, {}, {}

    def teardown(self):
        self.runner.close()

    @property
    def run(self):
        return self.runs[len(self.runs)]

    def get_open_call_ids(self):
        return [id for id, (_, result) in self.calls.items() if not result]

    def append(self, entry):
        run_entries = self.log[len(self.runs)]
        run_entries.append(TimestampedEntry(float(len(run_entries)), entry))
        self.projection.apply_entry(len(self.runs), *run_entries[-1])
        self.resume_points.append((self.resume_points[-1][0].advance(entry), self.run.text))

    def start_run(self, turn_run_number, submitted):
        number = len(self.runs) + 1
        self.runs[number] = ExpectedRun(turn_run_number)
        self.log[number], self.boundaries[number] = [TimestampedEntry(0.0, submitted)], set()
        self.resume_points = [(EventId(1, 0), "")]
        self.projection = ThreadProjection(self.build_batches(self.boundaries.get))

    def build_batches(self, get_boundaries):
        return [
            batch
            for number, run_entries in self.log.items()
            for batch in split_into_batches(number, run_entries, get_boundaries(number))
        ]

    async def store_and_read(self, batches):
        thread = create_memory_thread()
        for batch in batches:
            await thread.table.put_items(*batch.build_puts(thread))
        return await read_batches(thread, 1, len(self.runs))

    @initialize(data=st.data(), is_paused=st.booleans())
    def start_first_run(self, data, is_paused):
        """Random steps rarely reach a decided approval."""
        self.start_run(1, entries.RunSubmitted(message="Hi"))
        if is_paused:
            self.append_call()
            self.request_approval(data, None)
            self.start_next_run(data, is_format_1=False)

    @rule(data=st.data(), is_format_1=st.booleans())
    def start_next_run(self, data, is_format_1):
        undecided_ids = [id for id in self.approvals if id not in self.decisions]
        self.run.end_reason = "awaiting_approval" if undecided_ids else "completed"
        self.append(events.DoneEvent(reason=self.run.end_reason, usage=USAGE))
        if not (id := data.draw(st.sampled_from([*undecided_ids, None]))):
            return self.start_run(len(self.runs) + 1, entries.RunSubmitted(message="Hi"))
        choice, turn = data.draw(st.sampled_from(["approve", "reject"])), self.run.turn_run_number
        self.decisions[id] = decision = events.DecisionEvent(id=id, decision=choice, by="user")
        stored_turn = None if is_format_1 else turn
        self.start_run(
            turn, entries.RunSubmitted(decisions=[decision], turn_run_number=stored_turn)
        )
        return self.append(decision)

    @rule(deltas=DELTAS, ends_batch=st.booleans(), ends_message=st.booleans())
    def append_text(self, deltas, ends_batch, ends_message):
        for delta in deltas:
            self.run.text += delta
            self.append(events.MessageEvent(delta=delta))
            if ends_batch:
                self.end_batch()
            if ends_message:
                self.complete_message()

    @rule(deltas=DELTAS)
    def append_reasoning(self, deltas):
        for delta in deltas:
            self.run.reasoning += delta
            self.append(events.ReasoningEvent(delta=delta))

    @rule()
    def end_batch(self):
        self.boundaries[len(self.runs)].add(len(self.log[len(self.runs)]))

    @rule()
    def complete_message(self):
        self.run.token_count += USAGE.total_tokens
        self.append(entries.MessageCompleted(message_id=f"m{len(self.resume_points)}"))
        self.append(entries.UsageRecorded(usage=USAGE))

    @rule(data=st.data())
    def reset_text(self, data):
        run = self.run
        run.text = run.text[: data.draw(st.integers(0, len(run.text)))]
        run.reasoning = run.reasoning[: data.draw(st.integers(0, len(run.reasoning)))]
        self.append(events.ResetEvent(keep=len(run.text), keep_reasoning=len(run.reasoning)))

    @rule()
    def reset_after_crash(self):
        """A resumed attempt's reset keeps everything that is stored."""
        self.append(build_reset_event(self.projection.runs[len(self.runs)].messages))

    @rule()
    def append_call(self):
        id = f"call-{len(self.calls)}"
        self.calls[id] = (0, None)
        self.run.call_ids.append(id)
        self.append(events.ToolCallEvent(id=id, tool="order", args={}))
        self.append(entries.ToolCallOrigin(id=id, provider_call_id="call_0", position=id))

    @precondition(get_open_call_ids)
    @rule(data=st.data(), attempt_count=st.integers(0, 2), has_result=st.booleans())
    def attempt_call(self, data, attempt_count, has_result):
        id = data.draw(st.sampled_from(self.get_open_call_ids()))
        result = events.ToolResultEvent(id=id, tool="order", ok=True, content=id)
        self.calls[id] = (attempt_count, result if has_result else None)
        self.append(entries.ToolAttemptStarted(id=id, attempt_count=attempt_count))
        if has_result:
            self.run.result_ids.append(id)
            self.append(result)

    @precondition(get_open_call_ids)
    @rule(data=st.data(), group=st.sampled_from(["finance", None]))
    def request_approval(self, data, group):
        id = data.draw(st.sampled_from(self.get_open_call_ids()))
        fields = {"tool": "order", "args": {}, "allowed": ["approve"], "args_schema": {}}
        if id in self.approvals and self.approvals[id].group != group:
            self.decisions.pop(id, None)  # The earlier decision was for another gate.
        self.approvals[id] = events.ApprovalEvent(id=id, expires_at=1, group=group, **fields)
        self.append(self.approvals[id])

    @invariant()
    def check_projection_matches_model(self):
        projection, calls = self.projection, self.projection.tool_calls
        assert {number: summarize_run(run) for number, run in projection.runs.items()} == self.runs
        assert {id: (call.attempt_count, call.result) for id, call in calls.items()} == self.calls
        assert (projection.inputs, projection.decisions) == (self.approvals, self.decisions)

    @invariant()
    def check_stored_log_is_independent_of_batching(self):
        expected = dump_projection(self.projection)
        for get_boundaries in (self.boundaries.get, lambda number: ()):
            batches = self.runner.run(self.store_and_read(self.build_batches(get_boundaries)))
            assert dump_projection(ThreadProjection(batches)) == expected
            run_batches = [batch for batch in batches if batch.run_number == len(self.runs)]
            for event_id, text in self.resume_points:
                assert replay_text(run_batches, event_id, text) == self.run.text


TestProjection = ProjectionMachine.TestCase
TestProjection.settings = settings(max_examples=80, stateful_step_count=15)
