"""What the scenarios do differently with tasks. tasks_sync does it with threads and signals."""

import asyncio

import pytest

sleep = asyncio.sleep


async def together(calls):
    return await asyncio.gather(*(call() for call in calls))


async def interrupted(call):
    """Give call a function that interrupts it from outside, and expect that to end it."""
    loop = asyncio.get_running_loop()
    task = asyncio.ensure_future(call(lambda _: loop.call_soon(task.cancel)))
    with pytest.raises(asyncio.CancelledError):
        await task
