"""Batch outlier detection for large tables."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from odlib.errors import OdlibError
from odlib.version import __version__

__all__ = [
    "PNN",
    "HybridReducer",
    "Model",
    "OdlibError",
    "OutlierClassifier",
    "OutlierDetector",
    "PNNEnsemble",
    "StackedAutoencoder",
    "__version__",
    "fit",
    "load",
]

# Names load on first use, so that `import odlib` and `odlib --help` do not wait for pandas, Numba or torch.
_HOMES = {
    "fit": "odlib.api",
    "load": "odlib.api",
    "Model": "odlib.api",
    "OutlierClassifier": "odlib.estimators",
    "OutlierDetector": "odlib.estimators",
    "PNN": "odlib.estimators",
    "PNNEnsemble": "odlib.estimators",
    "StackedAutoencoder": "odlib.estimators",
    "HybridReducer": "odlib.estimators",
}

if TYPE_CHECKING:
    from odlib.api import Model, fit, load
    from odlib.estimators import PNN, HybridReducer, OutlierClassifier, OutlierDetector, PNNEnsemble, StackedAutoencoder
else:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'odlib' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
