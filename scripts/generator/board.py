"""Records generated applications on the virtual board."""

import io
import shlex
import subprocess
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path

VIRTUAL = Path(__file__).resolve().parents[2] / "boards/virtual"
SECONDS_FOR_BOOT, SECONDS_FOR_RUN = 300, 60


@dataclass(frozen=True)
class Setup:
    application: Path
    agent: Path
    kernel: Path | None
    events: str
    # The build folder to make the probe with: "" for that of Debian's kernel, or None for no probe.
    probe: str | None


def build_application(output: Path, core: Path | None) -> Path:
    subprocess.run([VIRTUAL / "rt-app/build", output, core or ""], check=True)
    return output


def build_probe(kernel_folder: str, cpus: int) -> str:
    headers: list[str | Path] = [VIRTUAL / "kernel-headers", "x86_64", "6.1" if cpus == 1 else "6.12"]
    folder = kernel_folder or subprocess.check_output(headers, text=True).strip()
    return subprocess.check_output([VIRTUAL / "build-probe", folder], text=True).strip()


def record(setup: Setup, cpus: int, speed: int, runs: list[str], folder: Path) -> None:
    """Boots once, and leaves SEED.dvt, SEED.json and SEED.log in `folder` for each SEED[:KIND]."""
    with tempfile.TemporaryDirectory() as work:
        script = Path(work, "script")
        script.write_text(
            f"{shlex.join(['record', setup.events, *runs])} > /tmp/log 2>&1"
            " || { cat /tmp/log /tmp/runs/*.log; exit 1; }\n"
            "tar -cz -C /tmp/runs .\n"
        )
        command = [
            str(VIRTUAL / "run"), "--dir", work, "--script", str(script), "--agent", str(setup.agent),
            "--icount", "--cpus", str(cpus), "--speed", str(speed),
            "--time-limit", str(SECONDS_FOR_BOOT + SECONDS_FOR_RUN * len(runs)),
            "--add", f"{setup.application}:/usr/bin/rt-app", "--add", str(VIRTUAL / "rt-app/record"),
            # For the fault that masks interrupts.
            "--append", "iomem=relaxed",
        ]
        if setup.kernel:
            # The C library loads libgcc when a thread exits.
            libgcc = subprocess.check_output(["gcc", "-print-file-name=libgcc_s.so.1"], text=True)
            command += ["--kernel", str(setup.kernel), "--add", f"{libgcc.strip()}:/lib/"]
        if setup.probe is not None:
            command += ["--add", f"{build_probe(setup.probe, cpus)}:/lib/"]
        board = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if board.returncode:
        raise SystemExit(f"The board failed:\n{board.stdout.decode(errors='replace')}")
    with tarfile.open(fileobj=io.BytesIO(board.stdout)) as archive:
        for member in archive:
            if member.isfile() and (file := archive.extractfile(member)):
                (folder / Path(member.name).name).write_bytes(file.read())
