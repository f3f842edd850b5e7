"""Models and nights, as JSON and Parquet."""
