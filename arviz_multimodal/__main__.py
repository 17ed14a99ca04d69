"""The command line: a thin shell over `summarize`."""

import argparse
import io
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import pandas as pd
import xarray as xr

import arviz_multimodal as azm
from arviz_multimodal.data.containers import read
from arviz_multimodal.data.files import check_writable, is_netcdf, save_tree
from arviz_multimodal.data.ledger import Ledger
from arviz_multimodal.examples import EXAMPLES
from arviz_multimodal.reporting.plots.figures import figures_for
from arviz_multimodal.reporting.wording import grid_of
from arviz_multimodal.role_flags import add_role_flags, roles_from_flags

PRINTED_ROWS = 60


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {' '.join(message.split())}\n")


def make_parser() -> Parser:
    parser = Parser(
        prog="python -m arviz_multimodal",
        description="Summarise a multimodal posterior. With no role, the draws suggest one.",
    )
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument(
        "fit",
        nargs="*",
        default=[],
        type=Path,
        help="netCDF, Zarr, CmdStan's CSV files or tables of draws; several are a chain each",
    )
    source.add_argument("--example", choices=EXAMPLES, help="a fit that ships with the package")
    parser.add_argument("-o", "--output", type=Path, help="netCDF file for the fit and its results")
    parser.add_argument("--plots", type=Path, metavar="DIR", help="folder for PNG plots")
    parser.add_argument("--report", type=Path, metavar="FILE", help="HTML file for the report")
    parser.add_argument("--seed", type=int, help="for the searches; fixed by default")
    add_role_flags(parser)
    return parser


def print_summary(result: xr.DataTree) -> None:
    table = azm.diagnose(result)
    print(table.drop(columns=["note", "basis"]).to_string(float_format="{:.2f}".format))
    for note, rows in table[table["note"] != ""].groupby("note"):
        print(f"{', '.join(rows.index)}: {note}")
    for step in Ledger(read(result).groups).find("partition"):
        found, name = result.children["partition"], step.name
        sizes = found.to_dataset()[f"{name}_size"].values
        shown = ", ".join(map(str, sizes[:10])) + (", ..." if len(sizes) > 10 else "")
        loss = float(found[f"{name}_expected_loss"])
        print(f"{name}: {len(sizes)} clusters of sizes {shown}; expected loss {loss:.3g}")


def print_table(result: xr.DataTree) -> None:
    """As the report has it, with an estimate and its interval in one cell."""
    table = azm.table(result)
    grid = grid_of(table.head(PRINTED_ROWS))
    texts = [[f"{cell.text} {cell.interval}".strip() for cell in row] for _, row in grid.rows]
    frame = pd.DataFrame(texts, [label for label, _ in grid.rows], grid.heads)
    print(f"\n{frame.rename_axis(columns=grid.corner).to_string()}\n{table.attrs['caption']}")
    if len(table) > PRINTED_ROWS:
        print(f"Only the first {PRINTED_ROWS} of {len(table):,} rows are shown.")


def save_plots(result: xr.DataTree, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    for planned in figures_for(result):
        planned.draw()
        plt.savefig(folder / f"{planned.name}.png", dpi=150, bbox_inches="tight")
        plt.close()
        print(f"Wrote {folder / planned.name}.png")


def run(args: argparse.Namespace) -> None:
    roles = roles_from_flags(args)
    for path in filter(None, [args.output, args.report]):
        check_writable(path)
    paths = args.fit or [EXAMPLES[args.example]]
    if args.report and args.report.resolve() in [p.resolve() for p in (*paths, args.output) if p]:
        raise ValueError(f"--report would replace the draws in {args.report}. Name an HTML file.")
    if args.output and args.output.resolve() in [p.resolve() for p in paths if not is_netcdf(p)]:
        raise ValueError(f"-o would replace the table {args.output}. Name a netCDF file.")
    options = {} if args.base is None else {"relabel": {"base": args.base}}
    result = azm.summarize(paths, *roles, options=options, random_seed=args.seed)
    result = result if isinstance(result, xr.DataTree) else result.to_datatree()
    if args.output:  # first, so that nothing after it can cost the result
        save_tree(result, args.output)
    print_summary(result)
    print_table(result)
    if args.plots:
        save_plots(result, args.plots)
    if args.report:
        print(azm.report(result, args.report).verdict.splitlines()[0])
    for path in filter(None, [args.output, args.report]):
        print(f"Wrote {path}")


def main(argv: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a console may lack a variable's letters
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = make_parser()
    args = parser.parse_args(argv)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default", azm.MultimodalWarning)
        try:
            run(args)
        except (ValueError, OSError) as error:
            parser.error(str(error))
    for warning in caught:
        print(f"warning: {warning.message}", file=sys.stderr)


if __name__ == "__main__":
    main()
