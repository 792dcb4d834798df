"""The Optuna sampler, its model, and when to stop. Nothing here uses OpenCL."""

import sys
from types import ModuleType
from typing import Any


class _CallablePackage(ModuleType):
    """Importing this package binds the name `lwstune.search`, which programs call as a function."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        from lwstune.search.search import search

        return search(*args, **kwargs)


sys.modules[__name__].__class__ = _CallablePackage
