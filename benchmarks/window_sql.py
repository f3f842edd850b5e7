"""The peer's features: what a data engineer would write in SQL for each entity."""

from collections.abc import Sequence

WINDOWS = ("1 HOUR", "1 DAY", "7 DAY", "30 DAY")


def window_features(source: str, time: str, entities: Sequence[str], amount: str | None, delay: str | None) -> str:
    """A query that adds to `source` counts, amounts against their means and, after a `delay`, the earlier labels."""
    columns = []
    windows = []
    for n, entity in enumerate(entities):
        order = f'PARTITION BY "{entity}" ORDER BY "{time}" RANGE BETWEEN'
        earlier = "INTERVAL 1 MICROSECOND PRECEDING"
        for k, window in enumerate(WINDOWS):
            name = f"w{n}_{k}"
            windows.append(f"{name} AS ({order} INTERVAL {window} PRECEDING AND {earlier})")
            columns.append(f"count(*) OVER {name} AS rows_{name}")
            if amount and k:
                columns.append(f'avg("{amount}") OVER {name} AS mean_{name}')
                columns.append(f'"{amount}" / nullif(avg("{amount}") OVER {name}, 0) AS ratio_{name}')
            if delay and k:
                known = f"INTERVAL '{delay}' PRECEDING"
                windows.append(f"l{name} AS ({order} (INTERVAL '{delay}' + INTERVAL {window}) PRECEDING AND {known})")
                columns.append(f"avg(label) OVER l{name} AS rate_{name}")
        seconds = f'epoch("{time}")'
        columns.append(f"{seconds} - max({seconds}) OVER {name} AS since_last_{n}")
        if delay:
            columns.append(f"last(label) OVER l{name} AS latest_label_{n}")
            columns.append(f"{seconds} - min({seconds}) FILTER (label = 1) OVER l{name} AS since_first_outlier_{n}")
            columns.append(f"{seconds} - max({seconds}) FILTER (label = 0) OVER l{name} AS since_last_normal_{n}")
    clock = f'hour("{time}") AS hour, dayofweek("{time}") AS weekday'
    return f"SELECT *, {clock}, {', '.join(columns)} FROM {source} WINDOW {', '.join(windows)}"
