"""The scorer must tell each kind of wrong answer from a right one."""

import unittest
from dataclasses import replace

from .judge import Json, Outcome, judge
from .key import Cycle, Key, Thread

ON_TIME, SLOW, ENDLESS = Cycle(1000, 5, 50, 0), Cycle(5000, 5, 900, 0), Cycle(5000, 5, -1, 0)


def key(kind: str, *cycles: Cycle) -> Key:
    axis = Thread("axis", 7, "fifo", 50, 0, threshold_ns=100, deadline_ns=300, cycles=[ON_TIME, *cycles])
    parts = ("", "", 0, []) if kind == "none" else ("axis", "hmi", 400, [(4900, 5800)])
    return Key(1, 2, 1, 10_000, kind, *parts, {"axis": axis})


def outcome(of: Key, status: str, text: str = "", **lists: list[Json]) -> Outcome:
    return judge(of, {"verdict": {"status": status, "text": text}, "threads": [{"pid": 7, **lists}]})[0]


def miss(**fields: object) -> list[Json]:
    entry = {"due_ns": 5000, "response_ns": 900, "cause": "lock", "culprit": "recipe"}
    return [{**entry, "root_cause": "preempted", "root_culprit": "hmi", "inversion": True, **fields}]


class Judge(unittest.TestCase):
    def test_a_cycle_needs_its_root_cause_and_culprit(self) -> None:
        for expected, misses in [
            (Outcome.RIGHT, miss()),
            (Outcome.WRONG, miss(root_culprit="recipe")),
            (Outcome.WRONG, miss(root_cause="own-code")),
            (Outcome.WRONG, miss(inversion=False)),
            (Outcome.UNKNOWN, miss(root_cause="unknown", root_culprit=None)),
            (Outcome.MISSED, miss(due_ns=8000)),
        ]:
            self.assertEqual(outcome(key("inversion", SLOW), "trouble", deadline_misses=misses), expected, misses)
        self.assertEqual(outcome(key("inversion", SLOW), "fine", deadline_misses=miss()), Outcome.FINE)
        self.assertEqual(outcome(key("inversion", SLOW), "unknown"), Outcome.UNKNOWN)

    def test_a_slow_phase_needs_its_name(self) -> None:
        slow = replace(key("slow-phase", SLOW), culprit="", phase=2)
        for expected, phase in [(Outcome.RIGHT, "2"), (Outcome.WRONG, "3"), (Outcome.UNKNOWN, None)]:
            misses = miss(root_cause="own-code", root_culprit="axis", phase=phase)
            self.assertEqual(outcome(slow, "trouble", deadline_misses=misses), expected, phase)

    def test_a_slow_stage_needs_its_name_and_the_time_of_its_chain(self) -> None:
        of = replace(key("slow-stage", SLOW), culprit="", speed=0)
        of.threads["valve"] = Thread("valve", 8, "fifo", 40, 0, 100, 300, [Cycle(5890, 5, 60, 0, 5000)], "axis", 400)
        right: Json = {"due_ns": 5000, "end_to_end_ns": 960, "at_least": False, "missed_deadline": True}
        right |= {"root_cause": "own-code", "root_culprit": "axis"}
        cases: list[tuple[Outcome, Json]] = [
            (Outcome.RIGHT, {}),
            (Outcome.RIGHT, {"end_to_end_ns": 500, "at_least": True}),
            (Outcome.WRONG, {"root_culprit": "valve"}),
            (Outcome.WRONG_TIME, {"end_to_end_ns": 500}),
            (Outcome.WRONG_TIME, {"end_to_end_ns": 2000, "at_least": True}),
            (Outcome.WRONG_TIME, {"due_ns": 4000, "end_to_end_ns": 1960}),
            (Outcome.MISSED, {"missed_deadline": False}),
        ]
        for expected, fields in cases:
            chains = [{"threads": ["axis", "valve"], "unmeasured": 0, "worst": [right | fields]}]
            result = {"verdict": {"status": "trouble", "text": ""}, "threads": [], "chains": chains}
            self.assertEqual(judge(of, result)[0], expected, fields)

    def test_a_stop_needs_its_kind_and_culprit(self) -> None:
        for expected, kind, culprit in [
            (Outcome.RIGHT, "blocked", "hmi"),
            (Outcome.UNKNOWN, "blocked", None),
            (Outcome.WRONG, "blocked", "recipe"),
            (Outcome.WRONG, "runaway", "hmi"),
        ]:
            stops: list[Json] = [{"kind": kind, "culprit": culprit}]
            self.assertEqual(outcome(key("deadlock", ENDLESS), "trouble", stops=stops), expected, stops)

    def test_a_healthy_run_is_set_apart_only_by_its_key(self) -> None:
        self.assertEqual(outcome(key("none"), "fine"), Outcome.RIGHT)
        self.assertEqual(outcome(key("none"), "trouble"), Outcome.TROUBLE)
        self.assertEqual(outcome(key("none"), "unknown", "suspect the firmware"), Outcome.HARDWARE)
        self.assertEqual(outcome(key("none", SLOW), "trouble"), Outcome.STALL)
        self.assertEqual(outcome(replace(key("none", SLOW), cpus=1), "trouble"), Outcome.BROKEN)

    def test_a_fault_that_the_key_does_not_show_earns_nothing(self) -> None:
        self.assertEqual(outcome(key("inversion"), "trouble", deadline_misses=miss()), Outcome.BROKEN)
