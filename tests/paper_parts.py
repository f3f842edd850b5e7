"""Small examples for testing extractors and detectors without a table."""

import numpy as np

from odlib.features.base import Examples
from odlib.options import MethodOptions


def examples_of(x, y, outlier=(False, True), weights=None):
    weights = np.ones(len(x)) if weights is None else weights
    return Examples(np.asarray(x, np.float32), np.asarray(y), weights, np.array(outlier, bool), np.arange(x.shape[1]))


def clouds(sizes, outlier=(False, True), apart=3.0, columns=5, seed=0):
    """A Gaussian cloud for each class, along its own axis."""
    y = np.repeat(np.arange(len(sizes)), sizes)
    x = np.random.default_rng(seed).normal(size=(len(y), columns)) + apart * np.eye(columns)[y]
    return examples_of(x, y, outlier)


def trained(detector, examples, extractor, **options):
    options = MethodOptions(**options)
    results = [job(examples) for job in detector.jobs(examples, extractor, options)]
    return detector.merge(results, examples, extractor, options)
