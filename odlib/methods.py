"""The table of methods. A method is a feature extractor and a detector; both are imported only when used."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from odlib.errors import OdlibError, suggestion

if TYPE_CHECKING:
    from odlib.options import Scaling
    from odlib.parts import Detector, Extractor

EXTRACTORS = {
    "raw": "odlib.features.raw:Raw",
    "pca": "odlib.features.pca:PrincipalComponents",
    "ae": "odlib.features.autoencoder:Autoencoder",
    "sae": "odlib.features.autoencoder:Stacked",
    "hybrid": "odlib.features.hybrid:Hybrid",
}
DETECTORS = {
    "pnn": "odlib.detectors.pnn:ShardedPNN",
    "knn": "odlib.detectors.knn:NearestNeighbours",
    "iforest": "odlib.detectors.iforest:IsolationForest",
    "rf": "odlib.detectors.rf:RandomForest",
}
_NEED_LABELS = {"pnn", "knn", "rf"}


@dataclass(frozen=True)
class Method:
    extractor_name: str
    detector_name: str
    scaling: "Scaling" = "standard"

    @property
    def extractor(self) -> type["Extractor"]:
        return resolve_name(self.extractor_name)

    @property
    def detector(self) -> type["Detector"]:
        return resolve_name(self.detector_name)


AUTO = Method("odlib.auto.encoder:TunedEncoder", "odlib.auto.ensemble:Ensemble", "robust")
AUTO_UNLABELLED = Method(EXTRACTORS["raw"], "odlib.auto.unlabelled:Unlabelled", "robust")


def method_named(name: str, labelled: bool) -> Method:
    """The method for `auto`, `DETECTOR` or `EXTRACTOR-DETECTOR`."""
    if name == "auto":
        return AUTO if labelled else AUTO_UNLABELLED
    extractor, _, detector = name.rpartition("-")
    extractor = extractor or "raw"
    if extractor not in EXTRACTORS or detector not in DETECTORS:
        names = ["auto", *DETECTORS, *(f"{e}-{d}" for e in EXTRACTORS for d in DETECTORS)]
        raise OdlibError(
            f"There is no method {name!r}.{suggestion(name, names)} Use auto, a detector ({', '.join(DETECTORS)}), "
            f"or an extractor ({', '.join(EXTRACTORS)}) and a detector joined by '-'."
        )
    if detector in _NEED_LABELS and not labelled:
        raise OdlibError(f"The method {name!r} learns from labels. Give --label, or use auto or an iforest method.")
    return Method(EXTRACTORS[extractor], DETECTORS[detector])
