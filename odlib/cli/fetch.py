"""`odlib fetch`."""

from odlib import datasets
from odlib.errors import OdlibError
from odlib.locations import Location
from odlib.options import FetchJob


def command(job: FetchJob) -> None:
    target = Location.from_url(job.file or f"{job.name}.parquet")
    if target.exists():
        raise OdlibError(f"{target} exists already. Name another file.")
    try:
        table = getattr(datasets, job.name)()
    except OSError as error:
        raise OdlibError(f"Cannot download {job.name}: {error}. Check the network connection.") from None
    target.write(table.to_parquet(index=False))
    print(f"Wrote {len(table):,} rows, {table.label.sum():,} of them outliers, to {target}")
    print(f"Next: odlib train {target} --label label --id id --model models/{job.name}")
