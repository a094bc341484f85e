"""Reading tables as people really save them."""

from feedfwd.tables.reading._read import read_table

__all__ = ["read_table"]
