"""Judges the JSON of `dovetrace latency` by an answer key."""

import re
from enum import Enum
from operator import itemgetter
from typing import Any

from .key import Cycle, Key, Thread, overlap

Json = dict[str, Any]


class Outcome(Enum):
    RIGHT = "right"
    UNKNOWN = "unknown"
    FINE = "fine but faulty"
    WRONG = "wrong cause or culprit"
    WRONG_TIME = "wrong end-to-end time"
    MISSED = "victim not reported"
    TROUBLE = "healthy with trouble"
    HARDWARE = "blames hardware"
    STALL = "set apart as a stall"
    BROKEN = "broken run"


Judgement = tuple[Outcome, str]

# Where blame should end for each kind of fault. A wait that leads to its culprit is right whether
# it is called the culprit's own code or a wait for it.
HELD = {"own-code", "lock", "waiting"}
CAUSES = {
    "preemption": {"preempted"},
    "miss": {"own-code"},
    "overrun": {"own-code"},
    # A more urgent server on the client's CPU preempts it at the request.
    "slow-server": HELD | {"preempted"},
    "lock-holder": HELD,
    "lock-chain": HELD,
    "inversion": {"preempted"},
    "deadline-budget": {"throttled"},
    "quota": {"throttled"},
    "rt-throttling": {"throttled"},
    "fair-server": {"throttled"},
    "masked": {"irq-late"},
    "slow-phase": {"own-code"},
}
# The same for the faults that are judged by the chains that their victim is a stage of.
IN_CHAINS = {
    "slow-stage": {"own-code"},
    "preempted-stage": {"preempted"},
    "locked-stage": HELD,
    "backlog": {"own-code"},
}
STOPS = {
    "blocked": {"blocked"},
    "stuck-holder": {"blocked"},
    "deadlock": {"blocked"},
    "runaway": {"runaway", "killed"},
    "exit": {"killed"},
    "crash": {"killed"},
}
# How far a stamp of the kernel can be from a thread's own, at 1 ns an instruction.
CLOCK_READ_NS = 2000
HARDWARE = re.compile("firmware|hardware|below the operating system", re.IGNORECASE)


def judge(key: Key, result: Json) -> Judgement:
    """The outcome of one run, and why where it is not right."""
    status, text = result["verdict"]["status"], result["verdict"]["text"]
    unplanted = [f"{t.name} broke a limit at {c.due_ns} ns with no fault" for t, c in key.unplanted()]
    # The emulator stalls one CPU only to run another.
    if unplanted and key.cpus == 1:
        return Outcome.BROKEN, unplanted[0]
    if unplanted and key.kind == "none":
        return Outcome.STALL, unplanted[0]
    if not took_effect(key):
        return Outcome.BROKEN, "the key does not show the fault"
    if key.kind != "masked" and not unplanted and HARDWARE.search(text):
        return Outcome.HARDWARE, text
    if not unplanted and (wrong := wrong_time(key, result.get("chains", []))):
        return Outcome.WRONG_TIME, wrong
    if key.kind == "none":
        return {"fine": Outcome.RIGHT, "trouble": Outcome.TROUBLE}.get(status, Outcome.UNKNOWN), text
    if status == "fine":
        return Outcome.FINE, text

    pid = key.threads[key.victim].pid
    victim: Json = next((thread for thread in result["threads"] if thread["pid"] == pid), {})
    outcome, why = judge_chains(key, result["chains"]) if key.kind in IN_CHAINS else judge_victim(key, victim)
    # No event tells whether an exit was meant, so the right answer names it and gives no verdict.
    if key.kind == "exit":
        return (Outcome.RIGHT, "") if victim.get("exited_early_ns") else (Outcome.MISSED, "no early exit")
    if status != "trouble" and outcome in (Outcome.RIGHT, Outcome.MISSED):
        return Outcome.UNKNOWN, text
    return outcome, why


def took_effect(key: Key) -> bool:
    if key.kind in STOPS:
        last = key.threads[key.victim].cycles[-1]
        return last.response_ns < 0 and overlap(last.span, key.windows[0])
    if key.kind in IN_CHAINS:
        return all(len(late_inputs(key, chain)) == len(key.windows) for chain in victims_chains(key))
    if is_throttling(key):
        return bool(faulty_cycles(key))
    return key.kind in ("none", "mode-switch") or len(key.planted()) == len(key.windows)


def is_throttling(key: Key) -> bool:
    return CAUSES.get(key.kind) == {"throttled"}


def faulty_cycles(key: Key) -> list[Cycle]:
    """A core can let a thread run past its budget, and the cycle is then hardly longer than its work."""
    return [c for c in key.planted() if not is_throttling(key) or c.response_ns > 2 * key.size_ns]


def judge_victim(key: Key, victim: Json) -> Judgement:
    if key.kind in STOPS:
        return judge_stop(key, victim.get("stops", []))
    if key.kind == "preempted-poller":
        return judge_preemptions(key, victim.get("preemptions", []))
    if key.kind == "mode-switch":
        return judge_mode_switches(key, victim.get("mode_switches", []))
    return worst_of([judge_cycle(key, cycle, victim) for cycle in faulty_cycles(key)])


def worst_of(judgements: list[Judgement]) -> Judgement:
    """Each time that the fault came must be explained."""
    order = [Outcome.WRONG, Outcome.MISSED, Outcome.UNKNOWN, Outcome.RIGHT]
    return min(judgements, key=lambda judgement: order.index(judgement[0]))


def judge_culprit(key: Key, culprit: str | None) -> Judgement:
    if culprit == key.culprit or not key.culprit and culprit in (None, key.victim):
        return Outcome.RIGHT, ""
    if culprit is None:
        return Outcome.UNKNOWN, "no culprit"
    return Outcome.WRONG, f"blames {culprit}"


def judge_stop(key: Key, stops: list[Json]) -> Judgement:
    if not stops:
        return Outcome.MISSED, "no stop"
    stop = stops[0]
    if stop["kind"] not in STOPS[key.kind]:
        return Outcome.WRONG, f"calls it {stop['kind']}"
    if stop["kind"] != "blocked" and stop["culprit"] not in key.threads:
        return Outcome.RIGHT, ""  # a watchdog or a signal may be named
    return judge_culprit(key, stop["culprit"])


def judge_preemptions(key: Key, preemptions: list[Json]) -> Judgement:
    if not preemptions:
        return Outcome.MISSED, "no preemption"
    return judge_culprit(key, max(preemptions, key=itemgetter("max_ns"))["culprit"])


def judge_mode_switches(key: Key, switches: list[Json]) -> Judgement:
    reasons = [switch["reason"] for switch in switches]
    if reasons == ["syscall"] * len(key.windows):
        return Outcome.RIGHT, ""
    return Outcome.WRONG if reasons else Outcome.MISSED, f"mode switches: {reasons}"


def right_causes(key: Key) -> set[str]:
    if key.kind == "slow-server":
        client, server = key.threads[key.victim], key.threads[key.culprit]
        # It takes the CPU as soon as it is asked, before its client can wait.
        if server.cpu == client.cpu and server.priority > client.priority:
            return {"preempted"}
    return (CAUSES | IN_CHAINS)[key.kind]


def judge_cycle(key: Key, cycle: Cycle, victim: Json) -> Judgement:
    """Judges the longest of the victim's entries that cover a cycle in which the fault came."""
    threshold_ns = key.threads[key.victim].threshold_ns
    entries = [(e["latency_ns"], e) for e in victim.get("worst", []) if e["latency_ns"] > threshold_ns]
    entries += [
        (e["response_ns"], e)
        for e in victim.get("deadline_misses", []) + victim.get("overruns", [])
        if (e.get("root_cause") or e["cause"]) != "latency"  # its wake-up has the cause
    ]
    entries = [(ns, e) for ns, e in entries if overlap((e["due_ns"], e["due_ns"] + ns), cycle.span)]
    if not entries:
        return Outcome.MISSED, f"nothing at {cycle.due_ns} ns"
    return judge_entry(key, max(entries, key=itemgetter(0))[1])


def judge_entry(key: Key, entry: Json) -> Judgement:
    root = "root_" if entry.get("root_cause") else ""
    cause, culprit = entry[root + "cause"], entry[root + "culprit"]
    said = f"{cause} ({culprit}) at {entry['due_ns']} ns"
    if cause == "unknown":
        return Outcome.UNKNOWN, said
    if cause not in right_causes(key):
        return Outcome.WRONG, said
    if key.kind == "inversion" and not entry.get("inversion"):
        return Outcome.WRONG, f"{said}, with no inversion"
    if key.phase and entry.get("phase") != str(key.phase):
        return Outcome.WRONG if entry.get("phase") else Outcome.UNKNOWN, f"{said}, in phase {entry.get('phase')}"
    if cause == "throttled":
        return Outcome.RIGHT, ""  # the budget has no name in the key
    return judge_culprit(key, culprit)[0], said


def victims_chains(key: Key) -> list[list[Thread]]:
    return [chain for chain in key.chains() if key.victim in (thread.name for thread in chain)]


def late_inputs(key: Key, chain: list[Thread]) -> list[Cycle]:
    """For each window, the last thread's cycle for the first input that the fault held up there."""
    late = [cycle for cycle in chain[-1].cycles if chain[-1].misses_chain_deadline(cycle)]
    hits = ([c for c in late if overlap((c.input_ns, c.end_ns), window)] for window in key.windows)
    return [hit[0] for hit in hits if hit]


def worst_inputs(chain: list[Thread], chains: list[Json]) -> list[Json]:
    names = [thread.name for thread in chain]
    return [entry for it in chains if it["threads"] == names for entry in it["worst"]]


def judge_chains(key: Key, chains: list[Json]) -> Judgement:
    return worst_of([
        judge_input(key, chain, cycle, chains) for chain in victims_chains(key) for cycle in late_inputs(key, chain)
    ])


def judge_input(key: Key, chain: list[Thread], cycle: Cycle, chains: list[Json]) -> Judgement:
    for entry in worst_inputs(chain, chains):
        if entry["missed_deadline"] and abs(entry["due_ns"] - cycle.input_ns) <= chain[0].threshold_ns:
            return judge_entry(key, entry)
    names = [thread.name for thread in chain]
    if any(it["threads"] == names and it["unmeasured"] for it in chains):
        return Outcome.UNKNOWN, f"unmeasured at {cycle.input_ns} ns"
    return Outcome.MISSED, f"nothing at {cycle.input_ns} ns"


def wrong_time(key: Key, chains: list[Json]) -> str:
    """The first end-to-end time that the key contradicts, if any does.

    A thread reads its clock some way from its wait, and other threads can run in between.
    """
    for chain in key.chains():
        first, last = chain[0], chain[-1]
        for entry in worst_inputs(chain, chains):
            due_ns, ns = entry["due_ns"], entry["end_to_end_ns"]
            cycle = next((c for c in last.cycles if abs(c.input_ns - due_ns) <= first.threshold_ns), None)
            if not cycle:
                return f"{last.name} had no input that was due at {due_ns} ns"
            error_ns = due_ns + ns - cycle.end_ns
            is_short = error_ns < -CLOCK_READ_NS * key.speed and not entry["at_least"]
            if cycle.response_ns >= 0 and (is_short or error_ns > last.threshold_ns):
                return f"{ns} ns up to {last.name} at {due_ns} ns is off by {error_ns} ns"
    return ""
