"""Every option, defined once. Flags, job files, flow parameters and `odlib.fit` all come from these classes."""

from odlib.options.fields import AnyOptions, Options
from odlib.options.groups import (
    Activation,
    AlertOptions,
    ContractOptions,
    FitOptions,
    MethodOptions,
    Missing,
    NightOptions,
    ReviewOptions,
    Scaling,
    TableOptions,
    ThresholdOptions,
)
from odlib.options.jobs import (
    BackfillJob,
    DemoJob,
    EvaluateJob,
    FetchJob,
    LearnJob,
    ModelsJob,
    RankingMeasure,
    ScheduleJob,
    ScoreJob,
    TableJob,
    TrainJob,
    is_database,
)
from odlib.options.reading import ReadOptions
from odlib.options.running import DateOptions, RunOptions, Timetable

__all__ = [
    "Activation",
    "AlertOptions",
    "AnyOptions",
    "BackfillJob",
    "ContractOptions",
    "DateOptions",
    "DemoJob",
    "EvaluateJob",
    "FetchJob",
    "FitOptions",
    "LearnJob",
    "MethodOptions",
    "Missing",
    "ModelsJob",
    "NightOptions",
    "Options",
    "RankingMeasure",
    "ReadOptions",
    "ReviewOptions",
    "RunOptions",
    "Scaling",
    "ScheduleJob",
    "ScoreJob",
    "TableJob",
    "TableOptions",
    "ThresholdOptions",
    "Timetable",
    "TrainJob",
    "is_database",
]
