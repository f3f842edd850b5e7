"""Settings that must precede the import of Prefect."""

import os
import sys
import tempfile

os.environ.update(DO_NOT_TRACK="1", PREFECT_SERVER_ANALYTICS_ENABLED="false", OMP_NUM_THREADS="1")
os.environ.update(PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL="CRITICAL", DASK_LOGGING__DISTRIBUTED="critical")
if "--in" not in sys.argv:  # none of the user's own servers or history
    os.environ.pop("PREFECT_API_URL", None)
    _HOME = tempfile.TemporaryDirectory()
    os.environ["PREFECT_HOME"] = _HOME.name
