"""Batch outlier detection for large tables."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that `import odlib` and `odlib --help` do not wait for pandas, Numba or torch.
_HOMES = {
    "fit": "odlib.training.in_process",
    "load": "odlib.model",
    "Model": "odlib.model",
    "OdlibError": "odlib.errors",
    "PNN": "odlib.estimators",
    "PNNEnsemble": "odlib.estimators",
    "StackedAutoencoder": "odlib.estimators",
    "HybridReducer": "odlib.estimators",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'odlib' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
