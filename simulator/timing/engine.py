"""Replays a trace on all the threads that share one vector engine, and so its pipes."""

from collections import defaultdict
from collections.abc import Sequence
from heapq import heappop, heappush

from .machines import SEND_SOURCES
from .steps import TOKENS, Step

_STALLING = ("branch", "barrier")


class _Thread:
    def __init__(self) -> None:
        self.position = 0
        self.results = defaultdict[str, list[float]](list)  # when each was there, by pipe
        self.tokens = [(0.0, 0.0)] * TOKENS  # when the sources were read, and the result was there
        self.arrivals: dict[int, float] = {}  # of the lines that each step fetched

    def ready(self, step: Step, now: float) -> float:
        for pipe, distance in step.waits.distances:
            if len(results := self.results[pipe]) >= distance:
                now = max(now, results[-distance])
        for token, for_result in step.waits.tokens:
            now = max(now, self.tokens[token][for_result])
        return now


def engine_cycles(
    steps: Sequence[Step], count: int, team: int, line_cycles: float, miss_latency: float
) -> float:
    """Until `count` threads have ended, of which each `team` belong to one program.

    Lines come into L1 in the order in which they were asked for, `line_cycles` apart.
    """
    threads = [_Thread() for _ in range(count)]
    queue = [(0.0, number) for number in range(count)]
    free = defaultdict[str, float](float)  # when each pipe is
    at_barrier = defaultdict[int, list[int]](list)  # by program
    end = filled = 0.0
    while queue:
        now, number = heappop(queue)
        thread = threads[number]
        pipe, held, latency, waits, fetched, needs = steps[thread.position]
        start = max(now, free[pipe])
        free[pipe], done = start + held, start + latency
        if pipe == "send":
            done += held
            if fetched:
                filled = max(filled, start) + fetched * line_cycles
                thread.arrivals[thread.position] = filled + miss_latency
            if needs is not None:
                done = max(done, thread.arrivals[needs])
        thread.results[pipe].append(done)
        if waits.sets is not None:
            thread.tokens[waits.sets] = start + held + SEND_SOURCES, done
        end, thread.position = max(end, done), thread.position + 1
        # A message waits for its turn in a queue, while its thread goes on.
        following = now + 1 if pipe == "send" else done if pipe in _STALLING else start + 1
        resumed = [number]
        if pipe == "barrier":
            (resumed := at_barrier[number // team]).append(number)
            if len(resumed) < min(team, count - number // team * team):
                continue
            del at_barrier[number // team]
        if thread.position < len(steps):
            for each in resumed:
                heappush(queue, (threads[each].ready(steps[thread.position], following), each))
    return max(end, filled)
