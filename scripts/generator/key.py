"""An application's answer key, as boards/virtual/rt-app prints it."""

import json
from dataclasses import dataclass
from pathlib import Path

Span = tuple[int, int]


def overlap(a: Span, b: Span) -> bool:
    return a[0] <= b[1] and b[0] <= a[1]


@dataclass(frozen=True)
class Cycle:
    due_ns: int
    latency_ns: int
    response_ns: int  # -1 if it never ended
    nap_latency_ns: int
    input_ns: int = 0  # when the first thread of its chain was due

    @property
    def span(self) -> Span:
        return self.due_ns, self.due_ns + max(self.response_ns, self.latency_ns)

    @property
    def end_ns(self) -> int:
        return self.due_ns + self.response_ns


@dataclass(frozen=True)
class Thread:
    name: str
    pid: int
    policy: str
    priority: int
    cpu: int
    threshold_ns: int
    deadline_ns: int  # 0 if it has none
    cycles: list[Cycle]
    source: str = ""  # the thread that releases it
    chain_deadline_ns: int = 0  # set for the last thread of a chain

    def over_limits(self) -> list[Cycle]:
        """The cycles that broke a limit by the thread's own clock."""
        return [
            cycle
            for cycle in self.cycles
            if max(cycle.latency_ns, cycle.nap_latency_ns) > self.threshold_ns
            or 0 < self.deadline_ns < cycle.response_ns
            or self.misses_chain_deadline(cycle)
        ]

    def misses_chain_deadline(self, cycle: Cycle) -> bool:
        return cycle.response_ns >= 0 and 0 < self.chain_deadline_ns < cycle.end_ns - cycle.input_ns


@dataclass(frozen=True)
class Key:
    seed: int
    cpus: int
    speed: int
    end_ns: int
    kind: str
    victim: str
    culprit: str
    size_ns: int
    windows: list[Span]  # one for each time that the fault was planted
    threads: dict[str, Thread]
    phase: int = 0

    @staticmethod
    def read(path: Path) -> "Key":
        key = json.loads(path.read_text())
        if key["schema"] != 2:
            raise ValueError(f"{path} has schema {key['schema']}, not 2")
        fault = key["fault"]
        threads = {
            t["name"]: Thread(
                t["name"], t["pid"], t["policy"], t["priority"], t["cpu"], t["threshold_ns"], t["deadline_ns"],
                [Cycle(*row) for row in t["cycles"]], t["source"], t["chain_deadline_ns"],
            )
            for t in key["threads"]
        }
        return Key(
            key["seed"], key["cpus"], key["speed"], key["end_ns"],
            fault["kind"], fault["victim"], fault["culprit"], fault["size_ns"],
            [(first, last) for first, last in fault["windows"]], threads, fault["phase"],
        )

    def chains(self) -> list[list[Thread]]:
        """Each chain of threads, from one with a timer to one that releases no other."""
        chains = [[thread] for thread in self.threads.values() if thread.chain_deadline_ns]
        for chain in chains:
            while chain[0].source:
                chain.insert(0, self.threads[chain[0].source])
        return chains

    def flags(self) -> list[str]:
        """The limits as dovetrace takes them. The board's other threads get the widest."""
        threads = self.threads.values()
        widest_ns = max(max(t.threshold_ns, t.deadline_ns) for t in threads)
        flags = [f"--threshold={widest_ns // 1000}us"]
        for thread in threads:
            flags.append(f"--threshold={thread.name}={thread.threshold_ns // 1000}us")
            if thread.deadline_ns:
                flags.append(f"--deadline={thread.name}={thread.deadline_ns // 1000}us")
        for chain in self.chains():
            flags.append(f"--chain={','.join(t.name for t in chain)}={chain[-1].chain_deadline_ns // 1000}us")
        return flags

    def unplanted(self) -> list[tuple[Thread, Cycle]]:
        """Cycles over a limit before any fault. The application's threads cannot cause one."""
        until_ns = self.windows[0][0] if self.windows else self.end_ns
        return [
            (thread, cycle)
            for thread in self.threads.values()
            if thread.policy != "other"
            for cycle in thread.over_limits()
            if cycle.span[1] < until_ns
        ]

    def planted(self) -> list[Cycle]:
        """For each window, the victim's cycle that suffered most there, if one broke a limit."""
        cycles = self.threads[self.victim].over_limits()
        hits = ([c for c in cycles if overlap(c.span, window)] for window in self.windows)
        return [max(hit, key=lambda c: c.span[1] - c.span[0]) for hit in hits if hit]
