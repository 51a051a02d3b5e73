"""ASE calculators by name or import path."""

import copy
import json
import warnings
from collections.abc import Iterable
from functools import lru_cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from ase.data import atomic_numbers

from buss_workflows.errors import SetupError
from buss_workflows.relax.settings import RelaxSettings

_PATHS = {"emt": "ase.calculators.emt.EMT", "sevennet": "sevenn.calculator.SevenNetCalculator"}
_NO_SEVENNET = "relax.engine: SevenNet is not installed; run pip install '.[sevenn]' in the checkout."


def _factory(engine: str) -> Any:
    module, name = _PATHS.get(engine, engine).rsplit(".", 1)
    try:
        return getattr(import_module(module), name)
    except (ImportError, AttributeError) as error:
        if engine == "sevennet":
            raise SetupError(f"{_NO_SEVENNET} ({error})") from error
        raise SetupError(
            f"relax.engine: cannot import {engine} ({error}); install it, or add its folder to PYTHONPATH."
        ) from error


def _build(engine: str, arguments: dict[str, Any]) -> Any:
    factory = _factory(engine)
    try:
        return factory(**copy.deepcopy(arguments))
    except Exception as error:
        raise SetupError(
            f"relax.arguments: {engine} could not start ({type(error).__name__}: {error}); check its arguments."
        ) from error


@lru_cache(maxsize=1)
def _sevennet(arguments: str) -> Any:
    # Loading takes seconds, and the model keeps no state between structures.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return _build("sevennet", json.loads(arguments))


def _require(engine: str, species: Iterable[str], known: Iterable[str]) -> None:
    missing = sorted(set(species) - set(known) - {"X"})
    if missing:
        raise SetupError(
            f"relax.engine: {engine} has no parameters for {', '.join(missing)}; choose another engine."
        )


def make_calculator(settings: RelaxSettings, species: Iterable[str]) -> Any:
    """A calculator that remembers no earlier structure."""
    if settings.is_vasp:
        raise SetupError("relax.engine: vasp runs under custodian in a campaign, not as an ASE calculator.")
    if settings.engine == "sevennet":
        calculator = _sevennet(json.dumps(settings.arguments, sort_keys=True))
        known = [symbol for symbol, number in atomic_numbers.items() if number in calculator.type_map]
        _require("sevennet", species, known)
        calculator.reset()
        return calculator
    check_engine(settings, species)
    return _build(settings.engine, settings.arguments)


def check_engine(settings: RelaxSettings, species: Iterable[str]) -> None:
    """Raise SetupError if this machine lacks the ASE engine. Loads no model; VASP has `check_vasp_setup`."""
    if settings.engine == "emt":
        _require("emt", species, import_module("ase.calculators.emt").parameters)
    elif settings.engine == "sevennet":
        if find_spec("sevenn") is None:
            raise SetupError(_NO_SEVENNET)
    elif not settings.is_vasp:
        _factory(settings.engine)
