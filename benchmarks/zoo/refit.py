"""Fit the models again, and score the package on the new fits. The stored ones stay as they are."""

import argparse
import sys
from pathlib import Path

import numpy as np
from case import load_truth, save_fit
from score import NAME_WIDTH, chosen, quietly, score, tally, timed


def right_answer(case, fit):
    if not case.reference_reads_fit:
        return load_truth(case.fit)
    return {name: np.asarray(value, float) for name, value in case.reference(fit).items()}


def main(names, seed, save):
    cases, verdicts, fitted = chosen(names), [], None
    print(f"{'CPU seconds of':<{NAME_WIDTH}}the fit summarize  ratio")
    for case in cases:
        if case.sample is None:
            print(f"{case.name:<{NAME_WIDTH}}is stored only", flush=True)
            continue
        with quietly():
            if case.fit != fitted:  # neighbouring cases may share a fit
                fitted, fit_seconds = case.fit, []
                with timed(fit_seconds):
                    fit = case.sample(seed)
            found = score(case, fit, right_answer(case, fit), is_stored=False)
        verdicts.append(found.verdict)
        if save and (found.faults or not found.reportable):
            save.mkdir(parents=True, exist_ok=True)
            save_fit(f"{case.fit}_seed_{seed}", fit, save)
        fitting, calling = fit_seconds[0], max(found.call_seconds)
        seconds = f"{fitting:7.1f}{calling:10.1f}{calling / fitting:7.2f}"
        print(f"{case.name:<{NAME_WIDTH}}{seconds}  {found}", flush=True)
    print(tally(verdicts))
    return int("WRONG" in verdicts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the cases; all by default")
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument(
        "--save", type=Path, metavar="FOLDER", help="keep fits that are not right and reportable"
    )
    sys.exit(main(**vars(parser.parse_args())))
