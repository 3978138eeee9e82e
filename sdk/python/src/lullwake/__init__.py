"""Sandboxes for AI agents that sleep when idle and wake on the next call.

>>> from lullwake import Lullwake
>>> box = Lullwake().session("demo")
>>> box.run("echo hi").stdout
'hi\\n'
"""

from ._async.client import AsyncLullwake
from ._async.files import AsyncFiles
from ._async.process import AsyncProcess, AsyncWatch
from ._async.session import AsyncSession
from ._async.snapshots import AsyncSnapshots
from ._sync.client import Lullwake
from ._sync.files import Files
from ._sync.process import Process, Watch
from ._sync.session import Session
from ._sync.snapshots import Snapshots
from ._wire import Duration
from .errors import (
    AuthError,
    CommandError,
    ConfigError,
    ConflictError,
    DeniedError,
    InvalidError,
    LimitError,
    LullwakeError,
    NotFoundError,
    SessionClosedError,
    UnavailableError,
    UnsafeArchiveError,
    WorkCancelledError,
    WorkLostError,
    WorkTimeoutError,
)
from .options import Deadline, OpenOptions, Scope
from .results import CodeResult, CommandResult, Event, Listing, NewSnapshot, Output
from .types import (
    Actor,
    Amounts,
    AuditEntry,
    CodeError,
    Entry,
    FileChange,
    History,
    HistoryItem,
    Kept,
    Link,
    LinkInfo,
    ProcessInfo,
    Sample,
    Snapshot,
    Status,
    Token,
    Usage,
    UsageRow,
)

__all__ = [
    "Actor",
    "Amounts",
    "AsyncFiles",
    "AsyncLullwake",
    "AsyncProcess",
    "AsyncSession",
    "AsyncSnapshots",
    "AsyncWatch",
    "AuditEntry",
    "AuthError",
    "CodeError",
    "CodeResult",
    "CommandError",
    "CommandResult",
    "ConfigError",
    "ConflictError",
    "Deadline",
    "DeniedError",
    "Duration",
    "Entry",
    "Event",
    "FileChange",
    "Files",
    "History",
    "HistoryItem",
    "InvalidError",
    "Kept",
    "LimitError",
    "Link",
    "LinkInfo",
    "Listing",
    "Lullwake",
    "LullwakeError",
    "NewSnapshot",
    "NotFoundError",
    "OpenOptions",
    "Output",
    "Process",
    "ProcessInfo",
    "Sample",
    "Scope",
    "Session",
    "SessionClosedError",
    "Snapshot",
    "Snapshots",
    "Status",
    "Token",
    "UnavailableError",
    "UnsafeArchiveError",
    "Usage",
    "UsageRow",
    "Watch",
    "WorkCancelledError",
    "WorkLostError",
    "WorkTimeoutError",
]
