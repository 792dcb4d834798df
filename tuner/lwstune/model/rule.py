"""What a tuning ends in: rules, of which the first whose guard holds serves a call."""

from __future__ import annotations

from typing import NamedTuple

from lwstune.model.config import Config, Size
from lwstune.model.guard import Guard
from lwstune.model.identity import Scalar
from lwstune.model.step import Step

# Raise it with every fix to the rewriter or to the checks that could have let a wrong config win. Rules of another
# version never launch, and their configs are only the first guesses of the next tuning.
RULES_VERSION = 1


class Declaration(NamedTuple):
    """What a user's Kernel or Pipeline gave when a rule was checked. Its Python may have been edited since."""

    config: Config | None  # of the user's own parameters; None for whichever is the call's default
    scalars: tuple[Scalar, ...] = ()  # at which `digests` were made
    digests: tuple[tuple[Size, str], ...] = ()  # at some sizes, of the default's and the config's launches
    is_generated: bool = False  # a function makes the source, so no host has it
    reads_scalars: bool = False  # a function sees them, so without Python the steps are right only at `scalars`


class Rule(NamedTuple):
    """Without steps, the caller makes its own launches: a program as it would have, or Python as `declaration` says."""

    config_id: str
    config: Config
    guard: Guard
    steps: tuple[Step, ...] = ()
    declaration: Declaration | None = None  # None for a captured launch
    replaced: tuple[Step, ...] = ()  # the declared launches, where `steps` are a rewrite of them
