"""Where a trained model will fail on a pool of candidates, and which of them to compute next."""

from buss_workflows.shift.acquisition import STRATEGIES, acquire
from buss_workflows.shift.auditing import Audit, audit
from buss_workflows.shift.descriptors import COMPOSITIONAL, DESCRIPTORS
from buss_workflows.shift.features import featurize
from buss_workflows.shift.learning_curves import replay

__all__ = ["COMPOSITIONAL", "DESCRIPTORS", "STRATEGIES", "Audit", "acquire", "audit", "featurize", "replay"]
