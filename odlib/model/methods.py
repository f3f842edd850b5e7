"""The table of methods. A method is a feature extractor and a detector, with the settings that suit them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from odlib.detectors.auto.density import NormalDensity
from odlib.detectors.auto.ensemble import Ensemble
from odlib.detectors.auto.mixture import TrimmedMixtures
from odlib.detectors.base import Detector
from odlib.detectors.iforest import IsolationForest
from odlib.detectors.knn import NearestNeighbours
from odlib.detectors.pnn import ShardedPNN
from odlib.detectors.rf import RandomForest
from odlib.errors import OdlibError, suggestion
from odlib.features.autoencoder import Autoencoder, StackedEncoders
from odlib.features.base import Extractor
from odlib.features.hybrid import Hybrid
from odlib.features.pca import PrincipalComponents
from odlib.features.raw import Raw
from odlib.kernels.tiles import Tiles
from odlib.options import FitOptions, Missing, Scaling

EXTRACTORS: dict[str, type[Extractor]] = {
    "raw": Raw,
    "pca": PrincipalComponents,
    "ae": Autoencoder,
    "sae": StackedEncoders,
    "hybrid": Hybrid,
}
DETECTORS: dict[str, type[Detector]] = {
    "pnn": ShardedPNN,
    "knn": NearestNeighbours,
    "iforest": IsolationForest,
    "rf": RandomForest,
}


@dataclass(frozen=True)
class Method:
    """The defaults are those of the papers' methods, which stay as published."""

    extractor: type[Extractor]
    detector: type[Detector]
    scaling: Scaling = "standard"
    missing: Missing = "auto"
    target_encoding: bool = False  # whether a level's outlier rate is a feature
    intervals: bool = False  # whether the time between two timestamps is one
    free_text: bool = False  # whether a text column is one
    integer_codes: bool = False  # whether whole numbers that look like codes get a category's features too
    scores_novelty: bool = False  # whether novelty feeds the score
    # The options that the extractor does not read. Models that differ only in these can share their features.
    detector_options: frozenset[str] = frozenset({"shards", "sigma", "neighbours", "trees", "score_threshold"})


_AUTO = Method(
    Raw,
    Ensemble,
    "robust",
    target_encoding=True,
    intervals=True,
    free_text=True,
    integer_codes=True,
    scores_novelty=True,
    detector_options=frozenset(),
)
_AUTO_UNLABELLED = Method(
    Raw, TrimmedMixtures, "robust", intervals=True, free_text=True, integer_codes=True, scores_novelty=True
)
_AUTO_NORMAL = replace(_AUTO_UNLABELLED, detector=NormalDensity)
_PUBLISHED_VARIANTS = {"hybrid-iforest": Method(Hybrid, IsolationForest, missing="drop")}


def method_for(options: FitOptions) -> Method:
    """The method that the options name: `auto`, `DETECTOR` or `EXTRACTOR-DETECTOR`."""
    name = options.method
    labelled = options.label is not None
    if name == "auto":
        if labelled:
            return _AUTO
        return _AUTO_NORMAL if options.rest_normal else _AUTO_UNLABELLED
    extractor, _, detector = name.rpartition("-")
    extractor = extractor or "raw"
    if extractor not in EXTRACTORS or detector not in DETECTORS:
        names = ["auto", *DETECTORS, *(f"{first}-{second}" for first in EXTRACTORS for second in DETECTORS)]
        raise OdlibError(
            f"There is no method {name!r}.{suggestion(name, names)} Use auto, a detector ({', '.join(DETECTORS)}), "
            f"or an extractor ({', '.join(EXTRACTORS)}) and a detector joined by '-'."
        )
    if DETECTORS[detector].needs_labels and not labelled:
        raise OdlibError(
            f"The method {name!r} learns from labelled outliers. Give --label, or use auto or an iforest method."
        )
    return _PUBLISHED_VARIANTS.get(name) or Method(EXTRACTORS[extractor], DETECTORS[detector])


def feature_space(extractor: Extractor, detector: Detector) -> Callable[[Tiles], Tiles]:
    """Where to draw rows. The default method has an encoder in each member, and the first stands for them all."""
    return detector.members[0].encoder if isinstance(detector, Ensemble) else extractor
