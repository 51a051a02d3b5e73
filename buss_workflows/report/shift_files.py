"""What an audit and a replay on a pool write: tables, figures and a page that needs no network."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from buss_workflows import __version__
from buss_workflows.report import shift_figures as figures
from buss_workflows.report.style import data_uri, save
from buss_workflows.report.tables import write_csv
from buss_workflows.shift.auditing import Audit
from buss_workflows.shift.validation import RANDOM, auroc
from buss_workflows.shift.visits import VisitAudit

RISKIEST = 10


def write_audit(audit: Audit, folder: str | Path) -> Path:
    """Write pool.csv, report.html and, for a pool with labels, scores.csv. Return the page's path."""
    problem, pool = audit.problem, audit.compared
    drawn = {
        "map": figures.feature_map(audit),
        "disagreement": figures.disagreement_map(audit),
        "intervals": figures.intervals(audit),
    }
    if audit.elements is not None:
        drawn["elements"] = figures.coverage(audit.elements, "Element")
    if audit.space_groups is not None:
        drawn["groups"] = figures.coverage(audit.space_groups, "Space group", figures.MOST_GROUPS)
    if audit.ranges.flagged.any():
        drawn["ranges"] = figures.ranges(audit.ranges)
    if audit.scores is not None:
        drawn["parity"] = figures.parity(audit)
        Path(folder).mkdir(parents=True, exist_ok=True)
        write_csv(Path(folder, "scores.csv"), audit.scores.reset_index())
    shown = [name for name in ("row", "name", "formula", "risk", "reason") if name in audit.table]
    return _write(
        Path(folder),
        "audit.html",
        audit,
        drawn,
        problem=problem,
        riskiest=audit.table.nlargest(RISKIEST, "risk")[shown],
        validation=_validation(audit),
        absent=[] if audit.elements is None else list(audit.elements.index[audit.elements.training == 0]),
        held=audit.cross_validation[RANDOM],
        measured=None if audit.scores is None else _measured(pool.dropna(subset="label"), audit.large_error),
    )


def write_visit_audit(audit: VisitAudit, name: str, atoms: int, folder: str | Path) -> Path:
    drawn = {"visits": figures.visits(audit)}
    if audit.ranges.flagged.any():
        drawn["ranges"] = figures.ranges(audit.ranges)
    riskiest = audit.table.sort_values(["covered", "risk"], ascending=[True, False]).iloc[:RISKIEST]
    riskiest = riskiest.assign(
        risk=1000 * riskiest.risk, temperature=riskiest.temperature.round().astype(int)
    )
    riskiest = riskiest.rename(columns={"risk": "spread (meV/atom)", "temperature": "temperature (K)"})
    return _write(
        Path(folder), "audit_campaign.html", audit, drawn, name=name, atoms=atoms, riskiest=riskiest
    )


def write_error_curves(curves: pd.DataFrame, folder: str | Path) -> None:
    """Write curves.csv, and learning_curves as PNG and PDF."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    write_csv(Path(folder, "curves.csv"), curves)
    save(
        figures.error_curves(curves, curves.attrs.get("target", "the target")),
        Path(folder, "learning_curves"),
    )


def _write(folder: Path, template: str, audit: Audit | VisitAudit, drawn: dict, **values: Any) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    write_csv(folder / "pool.csv", audit.table)
    pages = Environment(
        loader=PackageLoader("buss_workflows.report"), autoescape=True, undefined=StrictUndefined
    )
    pages.filters["cell"] = _cell
    images = {name: data_uri(figure) for name, figure in drawn.items()}
    page = pages.get_template(template).render(audit=audit, images=images, version=__version__, **values)
    (folder / "report.html").write_text(page, encoding="utf-8")
    return folder / "report.html"


def _cell(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:#.3g}".rstrip(".") if np.isfinite(value) else "–"
    return str(value)


def _validation(audit: Audit) -> pd.DataFrame:
    errors = pd.DataFrame({name: held.error for name, held in audit.cross_validation.items()})
    table = pd.DataFrame({"MAE": errors.abs().mean(), "RMSE": (errors**2).mean() ** 0.5})
    table["MAE over random"] = table.MAE / table.MAE[RANDOM]
    return table.rename_axis("folds by").reset_index()


def _measured(pool: pd.DataFrame, large: float) -> dict[str, Any]:
    wrong = (pool.error > large).to_numpy()
    signs = {"risk": pool.risk, "disagreement": pool.disagreement, "range excess": pool.range_excess}
    signs["interval width"] = pool.interval_high - pool.interval_low
    return {
        "count": len(pool),
        "wrong": int(wrong.sum()),
        "inside": pool.label.between(pool.interval_low, pool.interval_high).mean(),
        "ranking": pd.DataFrame({"sign": list(signs), "AUROC": [auroc(wrong, s) for s in signs.values()]}),
    }
