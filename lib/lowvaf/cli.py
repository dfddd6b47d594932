"""The `lowvaf` command. Each command imports what it needs, so that `--help` is quick."""

import atexit
import gc
import os
import shlex
import signal
import sys
import traceback
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import lowvaf
from lowvaf.errors import DataError, LowvafError, ParameterError
from lowvaf.plan_command import plan
from lowvaf.runner.index import holds_batch

if TYPE_CHECKING:
    from lowvaf.runner.run import Run

GARBAGE_THRESHOLD = 100_000
app = typer.Typer(
    help="Find variants carried by a few reads in ten thousand. For research use.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
Params = Annotated[Path, typer.Argument(help="The parameter file.")]
Out = Annotated[Path | None, typer.Option(help="The results' folder.  [default: reports/<name>]", metavar="DIR")]
WorkerCount = Annotated[
    int | None, typer.Option("--workers", min=1, max=1024, help="Processes.  [default: one a core, with 1 GB each]")
]
Scheduler = Annotated[str | None, typer.Option(help="Work on this Dask scheduler's workers.", metavar="ADDRESS")]


def _print_version(asked: bool) -> None:
    if asked:
        print(f"lowvaf {lowvaf.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", help="Show the version and exit.", callback=_print_version)] = False,
) -> None:
    pass


@app.command()
def run(
    params: Annotated[list[Path], typer.Argument(help="One parameter file, or several.")],
    out: Out = None,
    workers: WorkerCount = None,
    notebooks: Annotated[Path | None, typer.Option(help="Your edited notebooks.", metavar="DIR")] = None,
    scheduler: Scheduler = None,
) -> None:
    """Analyse each run through the notebooks, and write its HTML report.

    With several files, each run goes to DIR/<name>, a failure does not stop the rest, and DIR/index.html lists them.
    A single file joins the runs of a DIR that has such a list.
    """
    sources, folder, failures = list(dict.fromkeys(params)), (out or Path("reports")).absolute(), []
    is_batch = len(sources) > 1 or holds_batch(folder)
    if not is_batch and not (out and holds_batch(folder.parent)):
        return _report(sources[0], out, workers, scheduler, notebooks)
    from lowvaf.runner.batch import Batch

    batch = Batch(folder, sources) if is_batch else Batch(folder.parent, sources, folder.name)
    for number, source in enumerate(sources, 1):
        print(f"Run {number} of {len(sources)}: {source}", flush=True)
        try:
            _report(source, batch.folder_for(source), workers, scheduler, notebooks)
        except Exception as error:
            failures.append(complain(error))
            batch.note("failed", [source], error)
        else:
            batch.note("finished", [source])
    print(f"{len(sources) - len(failures)} of {len(sources)} runs finished. Index: {batch.index}")
    raise typer.Exit(max(failures, default=0))


def _report(params: Path, out: Path | None, workers: int | None, scheduler: str | None, notebooks: Path | None) -> None:
    from lowvaf.runner.kernel import started_kernel

    with started_kernel() as kernel:
        analysis = _open(params, out, workers, scheduler)
        from lowvaf.runner.report import report_on

        report = report_on(analysis, kernel, notebooks)
    if analysis.parameters.experiment is None:
        print(analysis.summary())
    print(f"Report: {report}", flush=True)
    if analysis.parameters.experiment is None:
        _check_some_pass(analysis)


def _check_some_pass(analysis: "Run") -> None:
    if (analysis.quality()["status"] == "failed").all():
        raise DataError(
            f"Every sample failed for lack of depth, so the absence of calls means nothing. See "
            f"{analysis.out / 'sample_qc.tsv'}, and check that `targets` is this assay's."
        )


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(help="Where to write.", metavar="DIR")],
    samples: Annotated[list[Path] | None, typer.Option(help="A sample sheet, a folder, a glob or a file.")] = None,
    reference: Annotated[Path | None, typer.Option(help="The FASTA file.")] = None,
    targets: Annotated[str | None, typer.Option(help="A BED file, or a region.")] = None,
    counts: Annotated[Path | None, typer.Option(help="A count table or a VCF, in place of reads.")] = None,
    lessons: Annotated[bool, typer.Option("--lessons", help="Write the lessons instead.")] = False,
    papers: Annotated[bool, typer.Option("--papers", help="Write the two papers' experiments instead.")] = False,
) -> None:
    """Write a commented parameter file and notebooks to edit. With no inputs, they describe a simulated run."""
    from lowvaf.runner.starter import start_lessons, start_project

    one_or_more = samples[0] if samples and len(samples) == 1 else samples
    inputs = {"samples": one_or_more, "reference": reference, "targets": targets, "counts": counts}
    if lessons or papers:
        if any(inputs.values()):
            raise ParameterError("--lessons and --papers take no inputs. Name your files in an experiment's .yaml.")
        count = sum(path.suffix == ".ipynb" for path in start_lessons(folder, lessons=lessons, papers=papers))
        return print(f"Wrote {count} notebooks.\nNext: jupyter lab {shlex.quote(str(folder))}")
    params, *copies = start_project(folder, {key: value for key, value in inputs.items() if value})
    print(f"Wrote {params} and {len(copies)} notebooks.\nNext: lowvaf run {shlex.quote(str(params))}")


@app.command()
def call(params: Params, out: Out = None, workers: WorkerCount = None, scheduler: Scheduler = None) -> None:
    """Write the VCF and the tables, with no notebooks."""
    with _open(params, out, workers, scheduler).holding() as analysis:
        analysis.written()
        print(f"{analysis.summary()}\nResults: {analysis.publish()}")
    _check_some_pass(analysis)


@app.command()
def pileup(params: Params, out: Out = None, workers: WorkerCount = None, scheduler: Scheduler = None) -> None:
    """Count bases and indels only."""
    with _open(params, out, workers, scheduler).holding() as analysis:
        analysis.counts_only = True
        analysis.counted()
        print(f"Counts: {analysis.publish() / 'counts.zarr'}")


@app.command()
def export(
    store: Annotated[Path, typer.Argument(help="A run's counts.zarr.")],
    table: Annotated[Path, typer.Argument(help="The table to write: FILE.tsv or FILE.tsv.gz.")],
    alleles: Annotated[bool, typer.Option("--alleles", help="Write the indels, as a per-allele table.")] = False,
) -> None:
    """Write counts as a per-base table, zero rows included."""
    from lowvaf.outputs.export import export_counts

    export_counts(store, table, alleles=alleles)


@app.command()
def limits(
    folder: Annotated[Path, typer.Argument(help="A finished run's folder.", metavar="DIR")],
    place: Annotated[str, typer.Argument(help="17:7577120, 17:7577100-7577200, a gene or a known variant's name.")],
    sample: Annotated[list[str] | None, typer.Option(help="Repeat it for several.  [default: all]")] = None,
) -> None:
    """Could it have been seen? Print each allele's depth and detection limit at a place, as a table."""
    from lowvaf.runner.lookup import limits_at

    for number, table in enumerate(limits_at(folder, place, sample or [])):
        table.to_csv(sys.stdout, sep="\t", index=False, header=not number, float_format="%.6g")


app.command()(plan)


def _open(params: Path, out: Path | None, workers: int | None, scheduler: str | None) -> "Run":
    from lowvaf.config.loading import load_parameters

    parameters = load_parameters(params)
    return _run_class()(parameters, out, workers, scheduler, progress=True)


@cache
def _run_class() -> type["Run"]:
    """Importing makes a million objects that stay to the end, so they are never searched for garbage."""
    gc.disable()
    from lowvaf.runner.run import Run

    gc.freeze()
    gc.enable()
    return Run


def complain(error: Exception) -> int:
    """Print a fault, with a traceback only if it is lowvaf's own, and return the exit status for it."""
    if isinstance(error, LowvafError):
        print(f"Error: {error}", file=sys.stderr)
        return error.exit_status
    if isinstance(error, OSError):
        print(f"Error: {error.strerror or error}{f': {error.filename}' if error.filename else ''}", file=sys.stderr)
    else:
        traceback.print_exception(error)
    return 1


def main() -> None:
    # Work is spread over processes, which a pool of BLAS threads in each would only slow.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # As with Ctrl-C, the run then stops its workers and cancels its jobs on the way out.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # Little is left in cycles, and searching for it as often as Python would is a tenth of a short run.
    gc.set_threshold(GARBAGE_THRESHOLD)
    atexit.register(gc.freeze)
    # The thread that feeds the kernel its cells would wait 5 ms for each message while a page is being rendered.
    sys.setswitchinterval(0.0002)
    # xarray imports all of Dask if it can, for arrays that lowvaf never makes. runner/cluster.py lifts this.
    sys.modules.setdefault("dask", None)  # type: ignore[arg-type]
    # nbformat would have this build a grammar, for most of a second, to check links that no notebook has.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    try:
        app()
    except MemoryError:
        sys.exit("Error: Out of memory. Run again with fewer --workers: finished chunks are kept.")
    except (LowvafError, OSError) as error:
        sys.exit(complain(error))
