"""How many cores this process may use."""

import os


def available_cores() -> int:
    """The cores that affinity and cgroups allow, and no more than SLURM granted."""
    from joblib import cpu_count

    granted = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE")
    return min(cpu_count(), int(granted)) if granted else cpu_count()
