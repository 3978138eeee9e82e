"""The options of opening a session."""

from collections.abc import Mapping, Sequence
from typing import Literal, TypeAlias, TypedDict

from ._wire import Duration
from .results import NewSnapshot
from .types import ContainerVariable, Resources, Snapshot, Volume

Scope: TypeAlias = Literal["read", "exec", "files", "ports", "manage"]
"""One of the things that a token may do."""


class Deadline(TypedDict, total=False):
    """What is left out stays as it is."""

    after: Duration
    """Counted from now, and again from each resume."""
    onAutoResume: Duration
    """What `after` becomes when a use of the session ends a pause."""
    extend: bool
    """Only ever put the deadline off."""
    then: Literal["close", "doze", "suspend"]


class OpenOptions(TypedDict, total=False):
    """What is left out keeps its value, which at first is the profile's. A timer of 0 is off."""

    profile: str
    idle_timeout: Duration
    """How long the session stays awake with nothing to do."""
    doze_for: Duration
    """How long it then dozes, with its processes frozen, before it suspends."""
    max_lifetime: Duration
    """How long after opening it is closed, which deletes its files."""
    max_asleep: Duration
    """How long it may sleep before it is closed."""
    deadline: Deadline
    """When it closes or pauses, however busy it is."""
    auto_resume: bool
    """Whatever would wake it also ends a pause."""
    resources: Resources
    env: Mapping[str, str]
    """Given to every command. Not for secrets."""
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    container_env: Sequence[ContainerVariable]
    volumes: Sequence[Volume]
    from_snapshot: str | Snapshot | NewSnapshot
    """Start a new session with a copy of this snapshot's files and env."""
