"""What needs a user's hand in a campaign, why, and the command that fixes it. This only looks."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from buss_workflows.campaign.store import Document, Store
from buss_workflows.workflow.liveness import Observer

_STUCK = ["RESERVED", "RUNNING", "FIZZLED", "PAUSED", "DEFUSED"]
_LAUNCH = [
    "launch_id", "launch_dir", "state", "buss_process", "buss_beat", "state_history.reservation_id",
    "action.stored_data._exception._stacktrace", "action.exit",
]  # fmt: skip


@dataclass(frozen=True)
class Commands:
    """The user's own commands, for a campaign file and a LaunchPad file, ready for a shell."""

    campaign: str | Path = "campaign.yaml"
    launchpad: str | Path = "my_launchpad.yaml"
    private: bool = False

    def buss(self, verb: str, *options: str) -> str:
        return shlex.join(["buss", verb, str(self.campaign), *options])

    def fireworks(self, program: str, *words: object) -> str:
        return shlex.join([program, "-l", str(self.launchpad), *map(str, words)])


@dataclass
class Job:
    """`name` is a structure's, if `structure` is set, and else a Firework's."""

    name: str
    reason: str = ""
    folder: str | None = None
    structure: bool = False
    fw_id: int | None = None


@dataclass
class Problem:
    """Jobs that share a remedy."""

    kind: str
    title: str
    advice: str
    command: str
    jobs: list[Job] = field(default_factory=list)


def find_problems(store: Store, commands: Commands) -> list[Problem]:
    """The gravest first."""
    record, recover = store.record(), commands.buss("recover")
    query = {"spec.buss.campaign_id": record["id"], "state": {"$in": _STUCK}}
    fireworks = list(
        store.database["fireworks"].find(query, ["fw_id", "name", "state", "launches", "spec.buss"])
    )
    running = store.find(["attempts"], state="running")
    ids = [i for firework in fireworks for i in firework["launches"][-1:]]
    ids += [structure["attempts"][-1]["launch_id"] for structure in running]
    launches = {
        r["launch_id"]: r for r in store.database["launches"].find({"launch_id": {"$in": ids}}, _LAUNCH)
    }
    for firework in fireworks:
        firework["launch"] = launches.get(firework["launches"][-1], {}) if firework["launches"] else {}

    def jobs(state: str, paused_for: str | None = None) -> list[Job]:
        chosen = [
            f for f in fireworks if (f["state"], f["spec"]["buss"].get("paused_for")) == (state, paused_for)
        ]
        return [_job(firework, _last_error(firework["launch"])) for firework in chosen]

    def lpad(verb: str, chosen: list[Job]) -> tuple[str, list[Job]]:
        return commands.fireworks("lpad", verb, "-i", *(job.fw_id for job in chosen)), chosen

    halt = [Job("", record["halt"])] if record["halt"] else []
    problems = [
        Problem(
            "halted", "Halted", "Nothing more is spent until this is fixed. Then resume with:", recover, halt
        ),
        Problem(
            "lost",
            "Lost",
            "This collects any result that reached the disk, and makes the rest ready again:",
            recover,
            list(_lost(store, running, fireworks, launches)),
        ),
        Problem(
            "fizzled",
            "Fizzled",
            "This makes every fizzled Firework ready again:",
            recover,
            [] if halt else jobs("FIZZLED"),
        ),
        Problem(
            "failed",
            "Failed",
            "Fix the cause first. This gives every failed structure new tries:",
            commands.buss("recover", "--retry-failed"),
            _set_aside(store, "failed"),
        ),
        Problem(
            "off lattice",
            "Off the lattice",
            "What relaxes out of the lattice is kept, but not fitted. This writes it to off_lattice.extxyz:",
            commands.buss("export", "export"),
            _set_aside(store, "off lattice"),
        ),
        Problem(
            "held",
            "Held for you to read",
            "`buss inputs` writes the input files. This lets the batch run:",
            commands.buss("release"),
            jobs("PAUSED", "hold"),
        ),
        Problem("paused", "Paused by hand", "To resume:", *lpad("resume_fws", jobs("PAUSED"))),
        Problem("defused", "Defused by hand", "To bring back:", *lpad("reignite_fws", jobs("DEFUSED"))),
    ]
    return [problem for problem in problems if problem.jobs]


def _job(firework: Document, reason: str) -> Job:
    ids = firework["spec"]["buss"]
    relaxation = ids["kind"] == "relax"
    name = ids["item"] if relaxation else f"{ids['kind']} {ids['stage'].split('-')[0]}"
    return Job(name, reason, firework["launch"].get("launch_dir"), relaxation, firework["fw_id"])


def _last_error(launch: Document) -> str:
    """The exception that ends a traceback, which may span lines."""
    error = (launch.get("action") or {}).get("stored_data", {}).get("_exception", {})
    lines = (error.get("_stacktrace") or "").strip().splitlines()
    frames = [i for i, line in enumerate(lines) if line.startswith('  File "')]
    message = [line for line in lines[frames[-1] if frames else 0 :] if not line.startswith("  ")]
    return "\n".join(message) or (
        "It ended without an error message." if launch.get("state") == "FIZZLED" else ""
    )


def _set_aside(store: Store, state: str) -> list[Job]:
    return [
        Job(s["name"], s["problem"], s["attempts"][-1]["folder"] if s["attempts"] else None, True)
        for s in store.find(["problem", "attempts.folder"], state=state)
    ]


def _lost(
    store: Store, running: list[Document], fireworks: list[Document], launches: dict[int, Document]
) -> Iterator[Job]:
    """Each suspect is read again, since a job that has just ended leaves no process either."""
    observer = Observer()
    for structure in running:
        attempt, index = structure["attempts"][-1], len(structure["attempts"]) - 1
        still_open = {"_id": structure["_id"], "state": "running", f"attempts.{index}.outcome": None}
        if not observer.alive(
            attempt, launches.get(attempt["launch_id"])
        ) and store.structures.count_documents(still_open):
            yield Job(
                structure["name"],
                _gone(attempt["process"], observer),
                attempt["folder"],
                True,
                attempt["fw_id"],
            )
    judged = {structure["name"] for structure in running}
    for firework in fireworks:
        if firework["state"] in ("RESERVED", "RUNNING") and firework["spec"]["buss"]["item"] not in judged:
            reason = _why_lost(firework["launch"], observer)
            same = {key: firework[key] for key in ("fw_id", "state", "launches")}
            if reason and store.database["fireworks"].count_documents(same):
                yield _job(firework, reason)


def _why_lost(launch: Document, observer: Observer) -> str | None:
    if process := launch.get("buss_process"):
        running = observer.running(process)
        lost = running is False or (running is None and observer.silent(launch["buss_beat"]))
        return _gone(process, observer) if lost else None
    job = next((e["reservation_id"] for e in launch.get("state_history", ()) if "reservation_id" in e), None)
    # Another cluster has other job ids, and other folders too.
    if job and Path(launch["launch_dir"]).is_dir() and observer.queued(job) is False:
        return f"Its job, {job}, left the queue before it started."
    return None


def _gone(process: Document, observer: Observer) -> str:
    job = f"job {process['job']}" if process["job"] else f"process {process['pid']}"
    fate = "is gone" if observer.running(process) is False else "shows no sign of life"
    return f"Its worker, {job} on {process['host']}, {fate}."
