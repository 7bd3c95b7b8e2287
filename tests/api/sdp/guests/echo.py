"""An asyncio echo server, and eight clients that check it: echo.py serve|call ADDRESS PORT"""

import asyncio
import random
import sys


async def echo(reader, writer):
    while data := await reader.read(65536):
        writer.write(data)
        await writer.drain()
    writer.close()


async def call(address, port, seed):
    reader, writer = await asyncio.open_connection(address, port)
    data = random.Random(seed).randbytes(1 << 20)
    writer.write(data)
    writer.write_eof()
    assert await reader.read() == data
    writer.close()


async def main(role, address, port):
    if role == "serve":
        await (await asyncio.start_server(echo, address, port)).serve_forever()
    else:
        await asyncio.gather(*(call(address, port, seed) for seed in range(8)))


asyncio.run(main(*sys.argv[1:]))
