"""The commands. They import heavy libraries only when they run, so that `--help` answers at once."""

from typing import Annotated

import typer

import lwstune
from lwstune.cli import compare, devices, exchange, export, report, results, run, tune

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(devices.devices)
app.command(context_settings=run.SETTINGS)(run.run)
app.command(context_settings=run.SETTINGS)(compare.compare)
app.command()(run.env)
app.command(context_settings=run.SETTINGS)(run.capture)
app.command()(tune.tune)
app.command()(results.show)
app.command()(report.report)
app.command()(export.export)
app.command("import")(exchange.import_file)
app.command()(exchange.merge)
app.command()(results.forget)


def _print_version(asked: bool) -> None:
    if asked:
        print(lwstune.__version__)
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Make OpenCL programs faster, by finding and storing the fastest way to launch each kernel: its winner.

    Start with `lwstune run --tune -- COMMAND`, and measure the gain with `lwstune compare -- COMMAND`.
    """
