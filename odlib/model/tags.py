"""The tag under which each part of a model is stored. Loading builds these classes and no others.

A class may be moved or renamed freely. Changing a tag or a field of a released format needs a migration, in
`storage/migrations.py`.
"""

from odlib.detectors.auto.blending import Blend
from odlib.detectors.auto.density import Density, NormalDensity
from odlib.detectors.auto.encoder import Encoder
from odlib.detectors.auto.ensemble import Ensemble
from odlib.detectors.auto.first_pass import DistilledTrees, OpeningVotes
from odlib.detectors.auto.members import Member
from odlib.detectors.auto.mixture import Mixture, TrimmedMixtures
from odlib.detectors.auto.unlabelled import UnlabelledDetector
from odlib.detectors.auto.views import EntityFloor
from odlib.detectors.auto.voters import VOTERS
from odlib.detectors.novelty import Novelty
from odlib.features.categories import CategoryEncoder, LevelSequence
from odlib.features.combinations import Combinations, Effects
from odlib.features.derived import DerivedEncoder
from odlib.features.encoding import Encoding
from odlib.features.hybrid import ScaledReduction
from odlib.features.integer_codes import CodeEncoder
from odlib.features.intervals import Interval
from odlib.features.numbers import NumberEncoder
from odlib.features.text import TextEncoder
from odlib.features.timestamps import TimestampEncoder
from odlib.history.measures import PastFeature
from odlib.history.past import EntityPast
from odlib.history.peers import GroupNorms, Groups, PeerGroups
from odlib.history.quantities import Quantity
from odlib.kernels.centres import Centres
from odlib.kernels.curves import Curves
from odlib.kernels.dense import Dense
from odlib.kernels.density import Patterns
from odlib.kernels.excursions import ColumnScales
from odlib.kernels.gaussians import Gaussians
from odlib.kernels.neighbours import LabelledPoints
from odlib.kernels.oblivious import ObliviousForest
from odlib.kernels.trees import Forest
from odlib.model.decision import Decision
from odlib.model.diagnostics import Diagnostics
from odlib.model.lineage import Lineage, SeenRows
from odlib.model.methods import DETECTORS, EXTRACTORS
from odlib.model.novelty_rule import NoveltyRule
from odlib.model.profile import CategoricalProfile, NumericProfile, Profile
from odlib.model.quality import Quality
from odlib.model.reasons import TypicalValues
from odlib.model.reference_sample import ReferenceSample
from odlib.model.reviews import ReviewedValues, Reviews
from odlib.model.summary import TrainingSummary
from odlib.model.weekly_profile import WeeklyProfile
from odlib.stats.calibration import Calibration
from odlib.stats.thresholds import ScoreQuantiles
from odlib.tables.classes import Classes
from odlib.tables.schema import Column, Schema

PARTS: dict[str, type] = {
    # Columns and classes
    "schema": Schema,
    "column": Column,
    "classes": Classes,
    # Kernels
    "centres": Centres,
    "column_scales": ColumnScales,
    "curves": Curves,
    "dense": Dense,
    "forest": Forest,
    "gaussians": Gaussians,
    "labelled_points": LabelledPoints,
    "oblivious_forest": ObliviousForest,
    "patterns": Patterns,
    # The encoding
    "encoding": Encoding,
    "number_encoder": NumberEncoder,
    "timestamp_encoder": TimestampEncoder,
    "category_encoder": CategoryEncoder,
    "level_sequence": LevelSequence,
    "code_encoder": CodeEncoder,
    "combinations": Combinations,
    "effects": Effects,
    "text_encoder": TextEncoder,
    "interval": Interval,
    "derived_encoder": DerivedEncoder,
    # Entities
    "entity_past": EntityPast,
    "past_feature": PastFeature,
    "quantity": Quantity,
    "peer_groups": PeerGroups,
    "groups": Groups,
    "group_norms": GroupNorms,
    # The papers' methods
    **{f"extractor/{name}": part for name, part in EXTRACTORS.items()},
    **{f"detector/{name}": part for name, part in DETECTORS.items()},
    "scaled_reduction": ScaledReduction,
    # The default method
    "encoder": Encoder,
    "ensemble": Ensemble,
    "member": Member,
    "blend": Blend,
    "distilled_trees": DistilledTrees,
    "opening_votes": OpeningVotes,
    **{f"voter/{name}": part for name, part in VOTERS.items()},
    "trimmed_mixtures": TrimmedMixtures,
    "mixture": Mixture,
    "density": Density,
    "entity_floor": EntityFloor,
    "normal_density": NormalDensity,
    "unlabelled_detector": UnlabelledDetector,
    # From a detection to the score columns
    "novelty": Novelty,
    "decision": Decision,
    "calibration": Calibration,
    "score_quantiles": ScoreQuantiles,
    "novelty_rule": NoveltyRule,
    "reviews": Reviews,
    "reviewed_values": ReviewedValues,
    "reference_sample": ReferenceSample,
    # Reasons, drift and the report
    "typical_values": TypicalValues,
    "profile": Profile,
    "numeric_profile": NumericProfile,
    "categorical_profile": CategoricalProfile,
    "weekly_profile": WeeklyProfile,
    "quality": Quality,
    "diagnostics": Diagnostics,
    "training_summary": TrainingSummary,
    # Retraining
    "lineage": Lineage,
    "seen_rows": SeenRows,
}
