"""What users call from Python. It runs the flows' own stages in this process, with neither Prefect nor Dask."""

from odlib.api.fitting import fit
from odlib.api.model import Model, load, save_version

__all__ = ["Model", "fit", "load", "save_version"]
