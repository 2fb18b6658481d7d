import asyncio
import json
import socket
import struct

import pytest

from rillet.errors import RilletError
from rillet.llm.finish_reasons import get_finish_error
from rillet.model.chat import ChatModel
from rillet.testing import Reply
from tests.support.model_streams import (
    RecordingListener,
    build_chunk,
    build_text_chunks,
    create_chat_model,
)


def encode_frames(chunks, separator="\n\n", prefix="data: "):
    lines = (f"{prefix}{json.dumps(chunk, ensure_ascii=False)}{separator}" for chunk in chunks)
    return "".join(lines).encode()


@pytest.mark.parametrize("step", [1, 7, 10_000])
@pytest.mark.parametrize(("separator", "prefix"), [("\r\n\r\n", "data:"), ("\n", ": hi\ndata: ")])
def test_text_is_independent_of_framing(scripted_model, step, separator, prefix):
    body = encode_frames(build_text_chunks("北\u2028", "京\x85"), separator, prefix).rstrip()
    scripted_model.script(
        Reply(chunks=[body[index : index + step] for index in range(0, len(body), step)])
    )
    assert create_chat_model(scripted_model, max_retries=0).invoke("Hi").text == "北\u2028京\x85"


def test_non_streaming_response_is_accepted(scripted_model):
    choice = {"message": {"content": "Whole"}, "finish_reason": "stop"}
    scripted_model.script(Reply(body={"choices": [choice]}))
    assert create_chat_model(scripted_model).invoke("Hi").text == "Whole"


@pytest.mark.parametrize("ending", ["hold_after", "cut_after"])
def test_finished_response_survives_broken_stream_end(scripted_model, ending):
    scripted_model.script(Reply(chunks=[*build_text_chunks("Done"), "[DONE]", "{}"], **{ending: 3}))
    assert create_chat_model(scripted_model, max_retries=0).invoke("Hi").text == "Done"


def test_pings_do_not_extend_stall_timeout(scripted_model):
    scripted_model.script(Reply(chunks=[b": ping\n\n", build_chunk()] * 5000, delay=0.01))
    with pytest.raises(RilletError, match="RILLET_MODEL_STALL_SECONDS"):
        create_chat_model(scripted_model, max_retries=0, stream_chunk_timeout=0.2).invoke("Hi")


def test_output_extends_stall_timeout(scripted_model):
    scripted_model.script(Reply("slow " * 60, delay=0.02))
    model = create_chat_model(scripted_model, max_retries=0, stream_chunk_timeout=1)
    assert model.invoke("Hi").text == "slow " * 60


def test_endless_response_reports_output_limit(scripted_model):
    scripted_model.script(Reply(chunks=[build_chunk(content="again " * 20_000)] * 20))
    message = create_chat_model(scripted_model).invoke("Hi")
    assert get_finish_error(message).code == "output_limit"
    assert len(message.text) < 1_200_000


def test_cancel_closes_stream_and_reports_usage(scripted_model):
    scripted_model.script(Reply("Some words here", hold_after=2))
    listener = RecordingListener()

    async def main():
        call = asyncio.create_task(create_chat_model(scripted_model).ainvoke("Hi", listener.config))
        await wait_until(lambda: listener.text == "Some words")
        call.cancel()
        await wait_until(lambda: scripted_model.aborted)

    asyncio.run(main())
    (usage,) = listener.usages
    assert usage.input_tokens > 0 < usage.output_tokens


async def wait_until(condition):
    async with asyncio.timeout(20):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.005)


def test_stale_connection_is_replaced_without_retry():
    served = []

    async def serve_twice_then_reset(reader, writer):
        served.append(0)
        body = encode_frames(build_text_chunks("Hi")) + b"data: [DONE]\n\n"
        while served[-1] < 3:
            head = await reader.readuntil(b"\r\n\r\n")
            await reader.readexactly(int(head.lower().split(b"content-length:")[1].split()[0]))
            served[-1] += 1
            if served[-1] < 3:
                writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body))
        linger = struct.pack("ii", 1, 0)
        writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
        writer.transport.abort()

    async def main():
        server = await asyncio.start_server(serve_twice_then_reset, "127.0.0.1", 0)
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
        model = ChatModel(model="main", base_url=url, max_retries=0)
        texts = [(await model.ainvoke("Hi")).text for _ in range(3)]
        server.close()
        return texts

    assert asyncio.run(main()) == ["Hi"] * 3
    assert served == [3, 1]
