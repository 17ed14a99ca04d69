"""Everything that only reads a result: the diagnosis, tables, plots and the report."""
