"""Where a trained model will fail on a pool of candidates, and which of them to compute next."""

from buss_workflows.lazy import lazy_exports

_HOMES = {
    "featurize": "features",
    "DESCRIPTORS": "descriptors",
    "COMPOSITIONAL": "descriptors",
    "audit": "auditing",
    "Audit": "auditing",
    "acquire": "acquisition",
    "STRATEGIES": "acquisition",
    "replay": "learning_curves",
}
__all__ = list(_HOMES)
__getattr__ = lazy_exports(__name__, _HOMES)
