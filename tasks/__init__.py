"""Prefect tasks, one per stage. They hand partitions and shards to Dask."""
