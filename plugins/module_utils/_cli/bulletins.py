"""The command that prints the table of security bulletins."""

from __future__ import annotations

import sys
from argparse import Namespace

from .._advisories import site_table, table_text
from .._base.errors import GpufleetError


def run(options: Namespace) -> int:
    table = table_text.built_in()
    if options.file is not None:
        sites = site_table.load(options.file)
        if sites is None:
            raise GpufleetError(f"{options.file}: there is no such file. Check the path.")
        if sites.date < table.date:
            raise GpufleetError(
                f"{options.file}: this table is dated {sites.date} and the built-in one {table.date}, so it would "
                "not be used. Update its rows and its date."
            )
        table = table_text.merged(table, sites)
    sys.stdout.write(table_text.render(table))
    return 0
