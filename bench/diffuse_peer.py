"""Times cctbx or gemmi on one model, and prints the figures as JSON.

"seconds" is from atoms in memory to F at each reflection. "first_seconds" is the first such call,
which for cctbx is xtraj's: it also makes the list of reflections and chooses a grid. R is against
the peer's own direct sum, on a sample of reflections. The two peers crash if one process imports
both. `scripts/setup.sh bench` installs them, and `hearth-bench diffuse` calls this.
"""

import argparse
import importlib.metadata
import json
import resource
import statistics
import time
from collections.abc import Callable
from importlib import import_module
from typing import Any

np = import_module("numpy")

SAMPLE = 200

Figures = dict[str, Any]


def timed(work: Callable[[], Any], runs: int = 1) -> tuple[Any, float]:
    """Returns the last result and the median time."""
    seconds = []
    for _ in range(runs):
        result = None  # So that two are never held at once.
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return result, statistics.median(seconds)


def peak_bytes() -> int:
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def sample(count: int) -> Any:
    return np.random.default_rng(1).choice(count, min(count, SAMPLE), replace=False)


def r_factor(found: Any, exact: Any) -> float:
    return float(np.abs(found - exact).sum() / np.abs(exact).sum())


def keys(indices: Any) -> Any:
    """Returns numbers in the order of h, k and l."""
    return indices.as_vec3_double().as_numpy_array() @ [2.0**32, 2.0**16, 1]


def read_mtz(path: str, indices: Any) -> Any:
    """Returns the F of an MTZ file of hearth's, which is sorted, at `indices`."""
    mtz = import_module("iotbx.mtz").object(path)
    own = keys(mtz.extract_miller_indices())
    rows = np.searchsorted(own, keys(indices))
    if not np.array_equal(own[rows], keys(indices)):
        raise SystemExit(f"{path} lacks some of cctbx's reflections")
    amplitude, phase = (
        column.extract_values().as_numpy_array()[rows].astype(float)
        for column in list(mtz.columns())[3:5]
    )
    return amplitude * np.exp(1j * np.radians(phase))


def run_cctbx(arguments: argparse.Namespace) -> Figures:
    xray = import_module("cctbx.xray")
    flex = import_module("cctbx.array_family.flex")
    model = import_module("iotbx.pdb").input(arguments.model).xray_structure_simple()
    if arguments.single_precision:
        sites = model.sites_cart().as_numpy_array().astype("f4").astype("f8")
        model.set_sites_cart(flex.vec3_double(sites))
    if arguments.b is not None:
        model.set_b_iso(arguments.b)
    model.scattering_type_registry(table="it1992")

    reflections, first_seconds = timed(
        lambda: model.structure_factors(d_min=arguments.d_min).f_calc().set()
    )
    planned = xray.structure_factors.from_scatterers(miller_set=reflections)
    f, seconds = timed(
        lambda: planned(model, reflections, algorithm="fft").f_calc(), arguments.runs
    )
    peak = peak_bytes()

    f = f.select(flex.size_t(sample(f.size()).tolist()))
    direct = f.structure_factors_from_scatterers(model, algorithm="direct")
    exact = direct.f_calc().data().as_numpy_array()
    return {
        "version": importlib.metadata.version("cctbx-base"),
        "seconds": seconds,
        "first_seconds": first_seconds,
        "peak_bytes": peak,
        "r": r_factor(f.data().as_numpy_array(), exact),
        "r_of_mtz": r_factor(read_mtz(arguments.mtz, f.indices()), exact),
    }


def run_gemmi(arguments: argparse.Namespace) -> Figures:
    gemmi = import_module("gemmi")
    structure = gemmi.read_structure(arguments.model)
    model = structure[0]
    if arguments.b is not None:
        for site in model.all():
            site.atom.b_iso = arguments.b
    calculator = gemmi.DensityCalculatorX()
    calculator.d_min = arguments.d_min
    calculator.set_refmac_compatible_blur(model)
    calculator.grid.setup_from(structure)

    def compute() -> Any:
        calculator.put_model_density_on_grid(model)
        spectrum = gemmi.transform_map_to_f_phi(calculator.grid, half_l=True)
        return spectrum.prepare_asu_data(dmin=arguments.d_min, unblur=calculator.blur)

    _, first_seconds = timed(compute)
    f, seconds = timed(compute, arguments.runs)
    peak = peak_bytes()

    rows = sample(len(f))
    direct = gemmi.StructureFactorCalculatorX(structure.cell)
    exact = [direct.calculate_sf_from_model(model, hkl) for hkl in f.miller_array[rows]]
    return {
        "version": gemmi.__version__,
        "seconds": seconds,
        "first_seconds": first_seconds,
        "peak_bytes": peak,
        "r": r_factor(f.value_array[rows], np.array(exact)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=["cctbx", "gemmi"])
    parser.add_argument("model", help="a PDB file")
    parser.add_argument("--d-min", type=float, required=True)
    parser.add_argument("--b", type=float, help="for every atom; default: the file's")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--mtz", help="hearth's answer, which cctbx needs and checks")
    parser.add_argument(
        "--single-precision",
        action="store_true",
        help="for cctbx: round the coordinates as a trajectory does",
    )
    arguments = parser.parse_args()
    run = run_cctbx if arguments.peer == "cctbx" else run_gemmi
    print(json.dumps(run(arguments)))


if __name__ == "__main__":
    main()
