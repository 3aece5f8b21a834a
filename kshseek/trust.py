"""Which saved overrides may run code. An experiment directory can come from anyone, so trust is recorded outside it."""

from pathlib import Path

from platformdirs import user_state_path

from kshseek.files import hash_values, write_file

# These settings import code, or send an API key to an endpoint.
SENSITIVE_SETTINGS = ("pruners", "detectors", "decimals")


def trust_file(path: Path) -> None:
    """Record that the user wrote or reviewed the present content of `path`."""
    write_file(_get_marker_path(path), "")


def is_trusted(path: Path) -> bool:
    return _get_marker_path(path).exists()


def _get_marker_path(path: Path) -> Path:
    return user_state_path("kshseek") / "trusted" / hash_values(str(path.resolve()), path.read_text(encoding="utf-8"))
