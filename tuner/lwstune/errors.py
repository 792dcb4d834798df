"""The errors that lwstune raises. Each message names the cause and the remedy."""


class Error(Exception):
    """The base of every lwstune error."""

    fault = ""  # where a default config has failed in a trial: what it did, without names or advice


class InputError(Error, ValueError):
    """An argument, config_id or file cannot be used. Nothing was written."""


class DeviceError(Error):
    """There is no such OpenCL device, or it does not work."""


class StoreError(Error):
    """The database cannot be read or written."""


class KernelError(Error):
    """A kernel does not build or is refused at launch."""


class TuningError(Error):
    """A problem has no config that can be trusted."""


def cause_of(error: Exception) -> str:
    """Gives the first line of an error's message, or else its type."""
    return (str(error).strip() or type(error).__name__).splitlines()[0][:300]
