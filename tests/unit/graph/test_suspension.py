import asyncio

from langchain_core.runnables import RunnableLambda

from rillet.graph.suspension import SuspensionControl


def test_held_calls_do_not_fail_before_graph_is_cancelled():
    async def run_attempt():
        control = SuspensionControl(drain_at=0)
        subgraph_config = {"configurable": {"checkpoint_ns": "tools:1"}}
        assert not RunnableLambda(lambda _: control.drain_requested).invoke(0, subgraph_config)
        held_calls = [
            asyncio.create_task(control.admit_call()),
            asyncio.create_task(asyncio.to_thread(control.admit_call_blocking)),
        ]
        try:
            await control.wait_until_suspended()
            finished_calls, _ = await asyncio.wait(held_calls, timeout=0.2)
        finally:
            control.close()
        assert not finished_calls
        await asyncio.wait(held_calls)
        assert all(call.cancelled() for call in held_calls)

    asyncio.run(run_attempt())
