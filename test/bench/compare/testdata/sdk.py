"""Does what each line of input asks, and answers with the milliseconds that it took.

Its arguments are the session, and sync or async. sdk.mjs does the same.
"""

import asyncio
import inspect
import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from lullwake import AsyncLullwake, Lullwake


class Sync:
    def __init__(self, session):
        self.box = Lullwake().session(session)
        self.upload, self.download = self.box.files.upload, self.box.files.download

    def echo(self, queue=None):
        assert self.box.run("echo hi", queue=queue).stdout == "hi\n"

    def together(self, count):
        with ThreadPoolExecutor(count) as pool:
            list(pool.map(self.echo, [False] * count))

    def write_each(self, folder, count, text):
        for n in range(count):
            self.box.files.write(f"{folder}/{n}", text)


class Async:
    def __init__(self, session):
        self.box = AsyncLullwake().session(session)
        self.upload, self.download = self.box.files.upload, self.box.files.download

    async def echo(self, queue=None):
        assert (await self.box.run("echo hi", queue=queue)).stdout == "hi\n"

    async def together(self, count):
        await asyncio.gather(*(self.echo(False) for _ in range(count)))

    async def write_each(self, folder, count, text):
        for n in range(count):
            await self.box.files.write(f"{folder}/{n}", text)


async def main(session, client):
    driver = {"sync": Sync, "async": Async}[client](session)
    for line in sys.stdin:
        times, name, *arguments = json.loads(line)
        took = []
        for _ in range(times):
            began = time.perf_counter()
            if inspect.isawaitable(doing := getattr(driver, name)(*arguments)):
                await doing
            took.append(1000 * (time.perf_counter() - began))
        print(json.dumps(took), flush=True)


asyncio.run(main(*sys.argv[1:]))
