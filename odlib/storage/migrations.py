"""Bringing a stored model up to the current format.

A migration works on records alone, and spells out every value that it adds. It must give the same result whatever
later happens to the classes and their defaults.
"""

import math
from typing import Any

from odlib.storage.records import Record, map_records

_FORMAT_1_TAGS = {
    "odlib.auto.blending:Blend": "blend",
    "odlib.auto.encoder:Encoder": "encoder",
    "odlib.auto.encoder:TunedEncoder": "extractor/raw",
    "odlib.auto.ensemble:Ensemble": "ensemble",
    "odlib.auto.members:Member": "member",
    "odlib.auto.network:Network": "voter/pnn",
    "odlib.auto.unlabelled:Unlabelled": "unlabelled_detector",
    "odlib.auto.voters:RandomTrees": "voter/random_trees",
    "odlib.detectors.iforest:IsolationForest": "detector/iforest",
    "odlib.detectors.knn:NearestNeighbours": "detector/knn",
    "odlib.detectors.novelty:Novelty": "novelty",
    "odlib.detectors.pnn:ShardedPNN": "detector/pnn",
    "odlib.detectors.rf:RandomForest": "detector/rf",
    "odlib.drift.profile:Mix": "categorical_profile",
    "odlib.drift.profile:Profile": "profile",
    "odlib.drift.profile:Spread": "numeric_profile",
    "odlib.features.autoencoder:Autoencoder": "extractor/ae",
    "odlib.features.autoencoder:Stacked": "extractor/sae",
    "odlib.features.encoding:Category": "category_encoder",
    "odlib.features.encoding:Clock": "timestamp_encoder",
    "odlib.features.encoding:Encoding": "encoding",
    "odlib.features.encoding:Number": "number_encoder",
    "odlib.features.hybrid:Hybrid": "extractor/hybrid",
    "odlib.features.hybrid:Share": "scaled_reduction",
    "odlib.features.pca:PrincipalComponents": "extractor/pca",
    "odlib.features.raw:Raw": "extractor/raw",
    "odlib.kernels.centres:Centres": "centres",
    "odlib.kernels.curves:Curves": "curves",
    "odlib.kernels.dense:Dense": "dense",
    "odlib.kernels.density:Patterns": "patterns",
    "odlib.kernels.excursions:Scales": "column_scales",
    "odlib.kernels.neighbours:LabelledPoints": "labelled_points",
    "odlib.kernels.trees:Forest": "forest",
    "odlib.scoring.background:Background": "reference_sample",
    "odlib.scoring.calibration:Calibration": "calibration",
    "odlib.scoring.decision:Decision": "decision",
    "odlib.scoring.reasons:Typical": "typical_values",
    "odlib.scoring.reviews:Reviews": "reviews",
    "odlib.scoring.thresholds:Tail": "score_quantiles",
    "odlib.scoring.unseen:Unseen": "novelty_rule",
    "odlib.tables.classes:Classes": "classes",
    "odlib.tables.schema:Column": "column",
    "odlib.tables.schema:Schema": "schema",
    "odlib.training.quality:Quality": "quality",
    "odlib.training.study:Study": "diagnostics",
    "odlib.training.summary:Intake": "training_summary",
}
_FORMAT_1_PART_NAMES = {
    "intake": "training_summary",
    "study": "diagnostics",
    "typical": "typical_values",
    "background": "reference_sample",
}
_FORMAT_1_FIELD_NAMES = {
    "decision": {"unseen": "novelty_rule"},
    "encoding": {"coders": "encoders"},
    "ensemble": {"screen": "first_pass"},
}
# By tag, the fields that format 1 lacked, with the values under which its models were trained and scored.
_FORMAT_1_IMPLIED: dict[str, dict[str, Any]] = {
    "categorical_profile": {"shared_bins": 8},
    "category_encoder": {"sequence": None},
    "centres": {"halvings": 8, "handicap": 0.0},
    "column": {"zone": None, "chosen": False, "longest": None},
    "column_scales": {"shared": 0.8},
    "encoding": {"intervals": ()},
    "novelty": {"in_bytes": False},
    "novelty_rule": {
        "softness": 4.0,
        "lift": 2.0,
        "ramp": 0.5,
        "further": 0.75,
        "doubt": 0.0,
        "slope_above": 0.05,
        "slope_below": 1.0,
    },
    "number_encoder": {"placeholders": (), "floor": -math.inf, "ceiling": math.inf, "jump": 10000.0, "limit": 1e12},
    "numeric_profile": {"steps": 256},
    "quality": {"held_out": None, "keys": None, "no_better_than_chance": False, "other_keys": None},
    "reviews": {"peak": 18.0, "probability_span": 0.45, "values": None},
    "training_summary": {"learned_rules": (), "hints": ()},
    "unlabelled_detector": {"shares": (0.03, 0.15)},
    "voter/pnn": {"bend": 6.0, "class_weight": 0.4},
    "voter/random_trees": {"smoothing": 0.01, "prior_correction": 0.4},
}


def migrate(parts: dict[str, Any], stored_format: int) -> dict[str, Any]:
    """A model's parts, or some of them, in the current format."""
    if stored_format == 1:
        parts = map_records(_renamed(parts, _FORMAT_1_PART_NAMES), _from_format_1)
        if parts.get("reviews") and "decision" in parts:  # reviews kept the threshold only if they had patterns
            parts["reviews"].fields["threshold"] = parts["decision"].fields["threshold"]
    return parts


def _from_format_1(record: Record) -> Record:
    tag = _FORMAT_1_TAGS[record.tag]
    if tag == "extractor/raw":  # the default method's held only copies of its members' encoders
        return Record(tag, {})
    fields = _renamed(record.fields, _FORMAT_1_FIELD_NAMES.get(tag, {}))
    fields |= _FORMAT_1_IMPLIED.get(tag, {})
    return Record(tag, _with_named_voters(fields) if tag == "ensemble" else fields)


def _with_named_voters(ensemble: dict[str, Any]) -> dict[str, Any]:
    """Format 1 weighed its voters by position. Random trees that had been dropped were a stub with no slope."""
    names = ("pnn", "boosted_trees", "random_trees")

    def named_blend(blend: Record) -> Record:
        slopes = blend.fields["slopes"]
        return Record("blend", blend.fields | {"slopes": dict(zip(names[: len(slopes)], slopes, strict=True))})

    blend = named_blend(ensemble["blend"])
    members = []
    for old in (member.fields for member in ensemble["members"]):
        classes = {"outlier": ensemble["outlier"], "class_sizes": ensemble["sizes"]}
        voters = {
            "pnn": old["network"],
            "boosted_trees": Record("voter/boosted_trees", {"forests": (old["opening"], old["closing"])}),
            "random_trees": Record("voter/random_trees", old["random"].fields | classes),
        }
        weighed = {name: voters[name] for name in blend.fields["slopes"]}
        members.append(Record("member", {"encoder": old["encoder"], "voters": weighed}))
    first = ensemble["members"][0].fields
    opening_votes = {
        "encoder": first["encoder"],
        "pnn": first["network"],
        "opening": first["opening"],
        "blend": named_blend(ensemble["first_pass"]),
    }
    return {
        "members": tuple(members),
        "outlier": ensemble["outlier"],
        "first_pass": Record("opening_votes", opening_votes),
        "clearly_normal": ensemble["clearly_normal"],
        "clearly_outlying": math.inf,
        "blend": blend,
    }


def _renamed(values: dict[str, Any], names: dict[str, str]) -> dict[str, Any]:
    return {names.get(name, name): value for name, value in values.items()}
