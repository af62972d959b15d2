"""Reads and writes files of rows: JSON, JSON Lines, CSV, TSV, Parquet and workbooks."""
