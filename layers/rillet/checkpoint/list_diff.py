"""Diffs between lists of refs."""

from rillet.checkpoint.snapshot import Ref

type Segment = Ref | list[int]  # One item, or [start, stop] in the base list.


def diff_lists(base: list[Ref], items: list[Ref]) -> list[Segment]:
    if items[: len(base)] == base:
        return [[0, len(base)], *items[len(base) :]]
    indexes = {ref: index for index, ref in reversed(list(enumerate(base)))}
    segments: list[Segment] = []
    for ref in items:
        last = segments[-1] if segments else None
        if isinstance(last, list) and last[1] < len(base) and base[last[1]] == ref:
            last[1] += 1
        else:
            segments.append([indexes[ref], indexes[ref] + 1] if ref in indexes else ref)
    return segments


def apply_diff(base: list[Ref], segments: list[Segment]) -> list[Ref]:
    """Return the list that `segments` describe. Mutates `base`, so an append copies nothing."""
    prefix_length, tail = 0, []
    for index, segment in enumerate(segments):
        if isinstance(segment, bytes):
            tail.append(segment)
        elif index == 0 and segment[0] == 0:
            prefix_length = segment[1]
        else:
            tail += base[segment[0] : segment[1]]
    base[prefix_length:] = tail
    return base
