"""The steps of a generation. One that has a stored result leaves it as it is, so each is safe to run twice."""

from typing import TYPE_CHECKING

import numpy as np
from threadpoolctl import threadpool_limits

from buss_workflows import schemes
from buss_workflows.campaign.intake import structure_document
from buss_workflows.campaign.settings import Settings, digest
from buss_workflows.campaign.store import UNFINISHED, Document, Store, now
from buss_workflows.campaign.summary import closing_stage, generation_stage, history
from buss_workflows.errors import InputError

if TYPE_CHECKING:
    from buss_workflows.clusters import ClusterExpansion

_FIT, _SELECT, _CLOSE = range(3)


def stream(settings: Settings, generation: int, step: int) -> int:
    """The seed of one step."""
    return int(np.random.SeedSequence([settings.seed, generation, step]).generate_state(1)[0] >> 1)


def _fit(store: Store, generation: int | None) -> tuple["ClusterExpansion", list[str]]:
    settings = store.settings()
    configurations, energies = store.training_set()
    if len(energies) < 2:
        raise InputError(f"{store.name} has {len(energies)} energies so far, and a fit needs at least 2.")
    seed = stream(settings, 0, _CLOSE) if generation is None else stream(settings, generation, _FIT)
    fit_generation, space = schemes.fit_generation, settings.space()
    # The last digits of a sum depend on the threads that share it, and a pick can depend on them.
    with threadpool_limits(1):
        model = fit_generation(
            space,
            configurations,
            energies,
            settings.scheme,
            settings.selection,
            seed,
            prior=settings.prior_model(),
        )
    model.provenance |= {"campaign": store.name, "generation": generation, "relax": settings.relax.meaning()}
    return model, [configuration.key for configuration in configurations]


def fit(store: Store, generation: int) -> None:
    stage = generation_stage(generation)
    if not store.has_model(stage):
        store.add_model(stage, generation, *_fit(store, generation))


def closing_fit(store: Store, stage: str) -> None:
    """A campaign that stalled with under two energies has no model."""
    if not store.has_model(stage) and len(store.labels()) >= 2:
        store.add_model(stage, None, *_fit(store, None))


def current_model(store: Store) -> "ClusterExpansion":
    """A model of every label: the closing fit if there is one, and else the same fit made now."""
    stage = closing_stage(store)
    return (stage and store.model(stage)) or _fit(store, None)[0]


def first_picks(settings: Settings, known: set[str], given: int) -> list[schemes.Pick]:
    """Generation 0. The user's own structures, computed or `given` to compute, stand in for picks."""
    count = schemes.next_batch_size([], settings.stop, max(0, settings.selection.initial - given))
    if not count:
        return []
    first_batch, seed = schemes.first_batch, stream(settings, 0, _SELECT)
    with threadpool_limits(1):
        return first_batch(settings.space(), settings.domain(), known, count, seed, settings.scheme)


def pick_name(generation: int, index: int) -> str:
    return f"g{generation:02d}-{index:03d}"


def _choose(store: Store, record: Document) -> Document:
    from buss_workflows.lattice import Configuration

    settings, generation = store.settings(), record["generation"]
    requests = [structure["key"] for structure in store.find(["key"], state="requested")]
    known = store.known_keys()
    choice: Document = {"requests": requests}
    if generation == 0:
        picks = first_picks(settings, known, len(requests) + len(store.labels()))
    else:
        model, domain = store.model(generation_stage(generation)), settings.domain()
        room = schemes.next_batch_size(
            history(store), settings.stop, settings.selection.batch + len(requests)
        )
        count = 0 if record["requested_only"] else max(0, room - len(requests))
        pending = store.find(["configuration"], state=["requested", *UNFINISHED])
        select = schemes.select
        with threadpool_limits(1):
            selection = select(
                model,
                domain,
                known,
                settings.selection,
                stream(settings, generation, _SELECT),
                pending=[Configuration.from_dict(domain.lattice, s["configuration"]) for s in pending],
                count=max(count, 1),
                labelled=store.training_set()[0],
                lost=[
                    Configuration.from_dict(domain.lattice, s["configuration"]) for s in _gave_no_label(store)
                ],
            )
        picks = selection.picks[:count]
        choice |= {
            "max_spread": float(selection.max_spread),
            "ground_states": list(selection.ground_states),
            "ground_state_gain": float(selection.ground_state_gain),
        }
    documents = [
        structure_document(
            pick.configuration,
            pick_name(generation, index),
            "picked",
            generation=generation,
            reason=pick.reason,
            cost=float(pick.cost),
            prediction=_prediction(pick.energy, pick.uncertainty),
        )
        for index, pick in enumerate(picks)
    ]
    return {**choice, "picks": documents}


def _gave_no_label(store: Store) -> list[Document]:
    """The structures that failed, left the lattice or became another configuration."""
    ended = store.find(["key", "configuration", "result.key"], state=["labelled", "off lattice", "failed"])
    return [
        structure for structure in ended if (structure.get("result") or {}).get("key") != structure["key"]
    ]


def _prediction(energy: float | None, uncertainty: float | None) -> Document | None:
    if energy is None:
        return None
    return {"energy": float(energy), "uncertainty": None if uncertainty is None else float(uncertainty)}


def select(store: Store, generation: int) -> None:
    """The whole choice is stored in one write, and then its structures; a rerun finishes the same choice."""
    from buss_workflows.lattice import Configuration

    this = {**store.mine, "generation": generation}
    (record,) = store.generations.find(this)
    if record["selected"]:
        return
    if "picks" not in record:
        store.generations.update_one({**this, "picks": {"$exists": False}}, {"$set": _choose(store, record)})
        (record,) = store.generations.find(this)
    store.insert(store.structures, record["picks"])
    requests = store.find(["configuration"], key=record["requests"], state="requested")
    model = store.model(generation_stage(generation)) if requests else None
    for request in requests:
        changes = {"state": "waiting", "generation": generation}
        if model:
            configuration = Configuration.from_dict(model.space.lattice, request["configuration"])
            changes["prediction"] = _prediction(model.energy(configuration), model.uncertainty(configuration))
        store.structures.update_one({"_id": request["_id"], "state": "requested"}, {"$set": changes})
    store.generations.update_one(this, {"$set": {"selected": now(), "picks": []}})


def can_go_on(store: Store, generation: int, stragglers: int) -> bool:
    """Whether enough of a generation has ended for its check to run."""
    unfinished = store.count(generation=generation, state=UNFINISHED)
    if unfinished == 0 or unfinished > stragglers:
        return unfinished == 0
    return store.count(generation=generation, state="labelled") > 0 and len(store.labels()) >= 2


def _grounds(store: Store) -> dict[str, str]:
    """What a verdict rests on. It is made again when any of this changes."""
    settings = store.record()["settings"]
    return {"stop": digest(settings["stop"]), "search": digest([settings["lattice"], settings["selection"]])}


def check(store: Store, generation: int) -> bool:
    """Open the next generation or give the verdict. False if it is too early for either."""
    record, settings = store.generation(generation), store.settings()
    if not record or record["verdict"] or store.generation(generation + 1):
        return True
    if not record["selected"] or not can_go_on(store, generation, settings.jobs.stragglers):
        return False
    grounds = _grounds(store)
    verdict = schemes.decide(history(store), settings.stop, settings.scheme)
    if len(store.labels()) < 2:
        reason = "Fewer than two structures have an energy; look at why the others have none."
        verdict = schemes.Verdict("stalled", reason)
    elif verdict is None or store.count(state="requested"):
        store.open_generation(generation + 1, requested_only=verdict is not None)
        return True
    store.generations.update_one(
        {"_id": record["_id"], "verdict": None},
        {"$set": {"verdict": {"name": verdict.name, "reason": verdict.reason, **grounds}}},
    )
    return True


def start(store: Store) -> None:
    """Open generation 0, or reopen a finished campaign that has a new stopping rule or new work."""
    last = store.last_generation()
    if last is None:
        store.open_generation(0)
    elif verdict := last["verdict"]:
        grounds = _grounds(store)
        widened = verdict["name"] == "no new structures" and verdict["search"] != grounds["search"]
        rescued = verdict["name"] == "stalled" and store.count(
            joined=last["generation"], created={"$gt": last["selected"]}
        )
        if widened:
            store.open_generation(last["generation"] + 1)
        if widened or rescued or verdict["stop"] != grounds["stop"] or store.count(state="requested"):
            withdraw_verdict(store)


def withdraw_verdict(store: Store) -> None:
    store.generations.update_many(store.mine, {"$set": {"verdict": None}})
