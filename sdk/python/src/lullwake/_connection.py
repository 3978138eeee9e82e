"""Finds the gateway."""

import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

import httpx

from .errors import ConfigError

_ADVICE = "Start it with 'lullwake dev', or set LULLWAKE_URL and LULLWAKE_TOKEN."


@dataclass(frozen=True)
class Connection:
    """A gateway and a token for it."""

    url: str
    token: str = field(repr=False)
    dev_dir: Path | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[!-~]+", self.token):
            raise _unusable("the token is empty, or has characters that no token has")
        try:
            parsed = httpx.URL(self.url)
        except httpx.InvalidURL as error:
            raise _unusable(f"the gateway's URL is invalid: {error}") from None
        if parsed.scheme not in ("http", "https") or not parsed.host or parsed.userinfo:
            raise _unusable("the gateway's URL must be like https://lullwake.example.com")

    def unanswered(self, cause: str) -> str:
        """Say that nothing answers there."""
        if self.dev_dir:
            return f"the lullwake dev in {self.dev_dir} is not answering: {cause}. {_ADVICE}"
        return f"no answer from Lullwake at {self.url}: {cause}"


def find(url: str | None, token: str | None, dev_dir: str | os.PathLike[str] | None) -> Connection:
    """Go by the arguments, then the environment, then the file of a running lullwake dev."""
    if dev_dir is None or url is not None:
        url = os.environ.get("LULLWAKE_URL") or None if url is None else url
        token = os.environ.get("LULLWAKE_TOKEN") or None if token is None else token
    if url is None:
        folder = dev_dir or os.environ.get("LULLWAKE_DIR") or Path.home() / ".lullwake"
        return read_dev(Path(folder), token)
    if token is None:
        raise _unusable("the gateway's URL needs a token: pass token, or set LULLWAKE_TOKEN")
    return Connection(url.rstrip("/"), token.strip())


def read_dev(folder: Path, token: str | None) -> Connection:
    """Read how to reach the dev that uses a folder."""
    path = folder / "connection.json"
    try:
        info = json.loads(path.read_bytes())
        return Connection(
            info["httpUrl"], info["token"] if token is None else token.strip(), folder
        )
    except FileNotFoundError:
        raise _unusable(f"no lullwake dev is running in {folder}. {_ADVICE}") from None
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise _unusable(f"cannot read {path}: {type(error).__name__}: {error}") from None


def _unusable(message: str) -> ConfigError:
    return ConfigError(message, code="no_connection")
