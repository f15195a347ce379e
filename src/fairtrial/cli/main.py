"""The entry point. Subcommands import their heavy libraries late, so that each pays only for its own."""

import os
from importlib.metadata import distributions

import typer

from fairtrial.cli.audit import audit
from fairtrial.cli.check import check
from fairtrial.cli.command import Command
from fairtrial.cli.errors import errors
from fairtrial.cli.federation import combine, site
from fairtrial.cli.init import init
from fairtrial.cli.new import new
from fairtrial.cli.plan import plan
from fairtrial.cli.power import power
from fairtrial.cli.predict import predict
from fairtrial.cli.prune import prune
from fairtrial.cli.refill import refill
from fairtrial.cli.retrain import retrain
from fairtrial.cli.use import use
from fairtrial.config.console import tolerate_console
from fairtrial.config.errors import UserError, exit_on_user_error
from fairtrial.config.machine import ONE_THREAD

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.callback()
def _about() -> None:
    """Controlled trials for medical-imaging methods."""


for command in (new, init, use, check, plan, power, audit, errors, predict, site, combine, retrain, refill, prune):
    app.command(cls=Command)(command)


def main() -> None:
    os.environ.update(ONE_THREAD)
    tolerate_console()
    with exit_on_user_error():
        try:
            app()
        except ModuleNotFoundError as error:
            library = str(error.name).partition(".")[0]
            if library in ("fairtrial", "methods") or not any(distributions(name="fairtrial-light")):
                raise
            raise UserError(
                f"this needs {library}, which the light install leaves out. Install the whole of fairtrial in a new "
                "environment: `pip install .` in a clone, or the same git URL without `#subdirectory=light`"
            ) from None
