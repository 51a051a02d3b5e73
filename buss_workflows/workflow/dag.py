"""The Fireworks that a campaign's store calls for. Each stage is one Workflow.

    generation 0   select ------> relax x q -> check -> end
    generation g   fit -> select -> relax x m -> check -> end
    closing        close, or close -> thermo x n -> study -> end

The relaxations and the check appear together, once the batch is stored. `end` does nothing: `rlaunch` and
`qlaunch rapidfire` exit when no running Firework has a waiting child, and it is that child.
"""

from dataclasses import dataclass

from buss_workflows.campaign.steps import can_go_on
from buss_workflows.campaign.store import UNFINISHED, Store
from buss_workflows.campaign.summary import closing_stage, generation_stage


@dataclass(frozen=True)
class Node:
    """`done` says whether the store holds its result. Parents are named by their `label`."""

    kind: str
    done: bool
    parents: tuple[str, ...] = ()
    item: str = ""

    @property
    def label(self) -> str:
        return f"{self.kind} {self.item}".strip()


def generation_of(stage: str) -> int | None:
    return int(stage[1:]) if stage.startswith("g") else None


def due_stages(store: Store) -> list[str]:
    """The stages that have work left."""
    last = store.last_generation()
    generations = set(store.structures.distinct("generation", {**store.mine, "state": {"$in": UNFINISHED}}))
    if last and not last["verdict"]:
        generations.add(last["generation"])
    stages = [generation_stage(generation) for generation in sorted(generations)]
    closing = closing_stage(store)
    return [*stages, closing] if closing and closing not in store.record().get("closed", ()) else stages


def _closing_nodes(store: Store, stage: str) -> list[Node]:
    record, parts = store.record(), store.parts(stage)
    closed = stage in record.get("closed", ())
    if "plan" not in parts:
        close = Node("close", closed)
        return [close, Node("end", True, ("close",))] if record["settings"].get("thermo") else [close]
    jobs = [Node("thermo", str(i) in parts, ("close",), str(i)) for i in range(parts["plan"]["jobs"])]
    study = Node("study", closed, tuple(job.label for job in jobs))
    return [Node("close", True), *jobs, study, Node("end", True, ("study",))]


def nodes(store: Store, stage: str) -> list[Node]:
    """Parents come before their children."""
    generation = generation_of(stage)
    if generation is None:
        return _closing_nodes(store, stage)
    (record,) = store.generations.find({**store.mine, "generation": generation}, ["selected", "verdict"])
    found = [Node("fit", store.has_model(stage))] if generation else []
    found.append(Node("select", bool(record["selected"]), ("fit",) if generation else ()))
    if not record["selected"]:
        return [*found, Node("end", False, ("select",))]
    relaxations = [
        Node("relax", structure["state"] not in UNFINISHED, ("select",), structure["name"])
        for structure in store.find(["state"], generation=generation)
    ]
    checked = bool(record["verdict"] or store.generation(generation + 1))
    stragglers = store.record()["settings"]["jobs"]["stragglers"]
    labels = tuple(node.label for node in relaxations)
    awaited = labels
    if checked or (stragglers and can_go_on(store, generation, stragglers)):
        awaited = tuple(node.label for node in relaxations if node.done)
    left = tuple(sorted(set(labels) - set(awaited)))
    check = Node("check", checked, awaited or ("select",))
    return [*found, *relaxations, check, Node("end", checked, ("check", *left))]
