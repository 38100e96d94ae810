"""The commands that are jobs: learn, convert, run, and one for each task in the catalog."""

from collections.abc import Callable
from typing import Annotated, Any

import typer

from epitomic import batch
from epitomic.batch.job import CONVERT, Job, Learn, Step
from epitomic.cli import flags
from epitomic.cli.console import say, showing_progress
from epitomic.errors import InputError


def learn(
    inputs: flags.Inputs,
    output: flags.ModelOutput,
    init: flags.Init = None,
    mask: flags.Mask = None,
    axes: flags.Axes = None,
    spatial_ndim: flags.SpatialNdim = None,
    overwrite: flags.Overwrite = False,
    workers: flags.Workers = None,
    scheduler: flags.Scheduler = None,
    **options: Any,
) -> None:
    """Learn one epitome from images, folders, stacks or video."""
    step = Learn(output, options, init, mask)
    job = Job(inputs, learn=step, axes=axes, spatial_ndim=spatial_ndim)
    _run(job, overwrite, workers, scheduler)


def task_command(verb: str) -> Callable[..., None]:
    def command(
        inputs: flags.Inputs,
        output: flags.Output,
        model: flags.Model = None,
        axes: flags.Axes = None,
        spatial_ndim: flags.SpatialNdim = None,
        overwrite: flags.Overwrite = False,
        workers: flags.Workers = None,
        scheduler: flags.Scheduler = None,
        **options: Any,
    ) -> None:
        steps = [Step(verb, output, options)]
        job = Job(inputs, steps, model=model, axes=axes, spatial_ndim=spatial_ndim)
        _run(job, overwrite, workers, scheduler)

    return command


def convert(
    inputs: flags.Inputs,
    output: flags.Output,
    axes: flags.Axes = None,
    labels: flags.Labels = False,
    overwrite: flags.Overwrite = False,
    workers: flags.Workers = None,
    scheduler: flags.Scheduler = None,
) -> None:
    """Store images as OME-Zarr, exactly as they are read."""
    job = Job(inputs, [Step(CONVERT, output)], axes=axes, labels=labels)
    _run(job, overwrite, workers, scheduler)


def run(
    job: Annotated[str, typer.Argument(metavar="JOB.toml")],
    overwrite: flags.Overwrite = False,
    workers: flags.Workers = None,
    scheduler: flags.Scheduler = None,
) -> None:
    """Run or resume a job file, which chains learning and tasks."""
    _run(batch.load_job(job), overwrite, workers, scheduler)


def _run(job: Job, overwrite: bool, workers: int | None, scheduler: str | None) -> None:
    with showing_progress():
        report = batch.run_job(job, overwrite=overwrite, workers=workers, scheduler=scheduler)
    for path in report.kept:
        say(f"{path} is up to date.")
    for path in report.written:
        say(f"Wrote {path}")
    if report.failures:
        raise InputError(f"{len(report.failures)} image(s), named above, were left out.")
