"""Errors and warnings that are addressed to the user."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

lazy from huggingface_hub.errors import HfHubHTTPError
lazy from huggingface_hub.utils import logging as hub_logging

WARNING_PREFIX = "Warning: "


class KshseekError(ValueError):
    """An error in the user's input or settings. The message names the cause."""

    def _render_traceback_(self) -> list[str]:
        """IPython shows these lines in place of the traceback."""
        return [f"KshseekError: {self}"]


def configure_warnings() -> None:
    """Show each warning every time, without its file path and source line. For notebooks and the command line."""
    warnings.filterwarnings("always", category=UserWarning, module="kshseek")
    warnings.formatwarning = lambda message, *_, **__: f"{WARNING_PREFIX}{message}\n"


@contextmanager
def wrap_model_loading_errors(name: str) -> Iterator[None]:
    """Raise a `KshseekError` that names the model if the block fails to load it."""
    hub_logging.set_verbosity_error()
    try:
        yield
    except KshseekError:
        raise
    except Exception as error:  # each loader has its own types, and `tokenizers` raises plain Exception
        raise KshseekError(
            f"Cannot load the model {name!r}: {_describe_cause(error)}\n"
            "Name another Hugging Face model or a local directory: `model=` in Python, `models:` or `encoder:` in YAML."
        ) from None


def _describe_cause(error: BaseException) -> str:
    """Return the Hub's whole message, which says how to get access, or else the first line of `error`."""
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, HfHubHTTPError):
            return str(cause).strip()
        cause = cause.__cause__
    return str(error).strip().partition("\n")[0]
