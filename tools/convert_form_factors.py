#!/usr/bin/env python3
"""Converts cctbx's X-ray form factors to the files in data/diffuse.

It imports cctbx-base, the package that cctbx's makers publish on PyPI:

    scripts/setup.sh bench
    build/xray-venv/bin/python tools/convert_form_factors.py data/diffuse

Each row initialises a FormFactor of kernels/diffuse/scatterers.h.
"""

import argparse
from pathlib import Path
from typing import Any

import cctbx  # type: ignore[import-not-found, import-untyped, unused-ignore]
from cctbx.eltbx import (  # type: ignore[import-not-found, import-untyped, unused-ignore]
    tiny_pse,
    xray_scattering,
)

HEAVIEST = 98


def look_up(table: str, symbol: str) -> Any:
    """Chooses as cctbx's scattering_type_registry does when it is given no d_min."""
    if table == "wk1995":
        return xray_scattering.wk1995(symbol, True).fetch()
    return xray_scattering.n_gaussian_table_entry(symbol, 0.0, 0).gaussian()


def row(table: str, atomic_number: int) -> str:
    symbol = tiny_pse.table(atomic_number).symbol()
    gaussian = look_up(table, symbol)
    a = ", ".join(f"{value:.10g}" for value in gaussian.array_of_a())
    b = ", ".join(f"{value:.10g}" for value in gaussian.array_of_b())
    return f"{{{gaussian.n_terms()}, {{{a}}}, {{{b}}}, {gaussian.c():.10g}}},  // {symbol}\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder

    for table in ("n_gaussian", "wk1995"):
        rows = (row(table, number) for number in range(1, HEAVIEST + 1))
        (folder / f"{table}.inc").write_text(
            "// Made by tools/convert_form_factors.py. See README.md.\n" + "".join(rows)
        )
    package = Path(cctbx.__file__).parent
    notices = (package / name for name in ("COPYRIGHT_2_0.txt", "LICENSE_2_0.txt"))
    (folder / "LICENSE.cctbx").write_text("\n".join(n.read_text() for n in notices))


if __name__ == "__main__":
    main()
