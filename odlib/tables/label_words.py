"""The labels that have a usual meaning. Training and `learn` both read them from here."""

from collections.abc import Iterable

from odlib.tables.names import plain

# For each, whether it marks an outlier. A word says so itself. An answer says so only if the column asks "is this row
# bad?", as most do: under `is_valid` it means the opposite.
_WORDS = {
    "normal": False,
    "ok": False,
    "okay": False,
    "inlier": False,
    "legit": False,
    "legitimate": False,
    "genuine": False,
    "benign": False,
    "good": False,
    "pass": False,
    "passed": False,
    "healthy": False,
    "cleared": False,
    "false alarm": False,
    "false positive": False,
    "outlier": True,
    "anomaly": True,
    "anomalous": True,
    "abnormal": True,
    "fraud": True,
    "fraudulent": True,
    "attack": True,
    "malicious": True,
    "bad": True,
    "fail": True,
    "failed": True,
    "failure": True,
    "faulty": True,
    "defective": True,
    "spam": True,
    "true positive": True,
}
_ANSWERS = {
    **dict.fromkeys(("0", "false", "no", "f", "n"), False),
    **dict.fromkeys(("1", "true", "yes", "t", "y"), True),
}


def word_means_outlier(label: str) -> bool | None:
    """True for a word like "fraud", False for one like "ok", and None for any other label."""
    words = label.replace("_", " ").replace("-", " ")
    return _WORDS.get(plain(words))


def answer_is_yes(label: str, classes: Iterable[str]) -> bool | None:
    """True for a label like "yes" or 1, False for one like "no" or 0, and None for any other.

    Among classes that are numbered or lettered, a 0 or an "n" is one more code.
    """
    answer = plain(label)
    if len(answer) == 1 and any(map(_is_code, classes)):
        return None
    return _ANSWERS.get(answer)


def _is_code(label: str) -> bool:
    name = plain(label)
    is_number = name.lstrip("-").replace(".", "").isdigit()
    return name not in _ANSWERS and (is_number or len(name) == 1)
