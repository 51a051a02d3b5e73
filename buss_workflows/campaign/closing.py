"""The end of a campaign: the closing fit and, if asked for, thermodynamics in jobs that run side by side."""

from buss_workflows.campaign import steps
from buss_workflows.campaign.store import Store


def _mark_closed(store: Store, stage: str) -> None:
    store.campaigns.update_one(store.mine, {"$addToSet": {"closed": stage}})


def close(store: Store, stage: str) -> None:
    """Fit every label, then plan the thermodynamics or end."""
    steps.closing_fit(store, stage)
    if stage in store.record().get("closed", ()) or "plan" in store.parts(stage):
        return
    settings = store.settings()
    if settings.thermo and (model := store.model(stage)):
        from buss_workflows.thermo.study import plan_study

        plan = plan_study(model, settings.domain(), settings.thermo, settings.seed)
        store.add_part(stage, "plan", plan, jobs=len(plan["jobs"]))
    else:
        _mark_closed(store, stage)


def run_job(store: Store, stage: str, number: str) -> None:
    from buss_workflows.thermo import study

    model, plan = store.model(stage), store.part(stage, "plan")
    if model and plan and number not in store.parts(stage):
        store.add_part(stage, number, study.run_job(model, plan["jobs"][int(number)]))


def finish(store: Store, stage: str) -> None:
    from buss_workflows.thermo.study import finish_study

    model, plan = store.model(stage), store.part(stage, "plan")
    if model and plan and "study" not in store.parts(stage):
        results = [store.part(stage, str(number)) or {} for number in range(len(plan["jobs"]))]
        store.add_part(stage, "study", finish_study(model, plan, results))
    _mark_closed(store, stage)
