"""The sample agent as it is usually built: standard components, as their docs show."""

import json
import os

import boto3
from fastapi import FastAPI
from fastapi.responses import StreamingResponse
from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    PIIMiddleware,
    ToolCallLimitMiddleware,
)
from langchain_openai import ChatOpenAI
from langgraph_checkpoint_aws import DynamoDBSaver
from pydantic import BaseModel

TUNED = "TUNED" in os.environ
lambda_client = boto3.client("lambda")


def invoke_tool(tool, **args):
    response = lambda_client.invoke(
        FunctionName=f"rillet-{tool}", Payload=json.dumps({"args": args})
    )
    return json.load(response["Payload"])["content"]


def get_weather(city: str) -> str:
    """Get the current weather in a city. Give its name alone, in English or Chinese."""
    return invoke_tool("get_weather", city=city)


def search_product(keyword: str) -> str:
    """Search the shop's catalogue."""
    return invoke_tool("search_product", keyword=keyword)


def send_email(to: str, subject: str, body: str) -> str:
    """Send an email."""
    return invoke_tool("send_email", to=to, subject=subject, body=body)


agent = create_agent(
    ChatOpenAI(model=os.environ["RILLET_MODEL"], use_responses_api=False),
    [get_weather, search_product, send_email],
    system_prompt="You are the customer-service assistant of an online shop.",
    middleware=[
        PIIMiddleware("email"),
        PIIMiddleware("credit_card", strategy="mask"),
        HumanInTheLoopMiddleware({"send_email": True}),
        ToolCallLimitMiddleware(run_limit=5),
    ],
    checkpointer=DynamoDBSaver(os.environ["RILLET_TABLE"], enable_checkpoint_compression=TUNED),
)
app = FastAPI()


class ChatRequest(BaseModel):
    message: str
    thread_id: str


def build_config(thread_id):
    return {"configurable": {"thread_id": thread_id}}


@app.post("/api/chat")
async def chat(body: ChatRequest):
    async def stream_frames():
        async for part in agent.astream(
            {"messages": [body.message]},
            build_config(body.thread_id),
            stream_mode="messages",
            durability="exit" if TUNED else None,
            version="v2",
        ):
            chunk, metadata = part["data"]
            if metadata["langgraph_node"] == "model" and chunk.text:
                yield f"data: {json.dumps({'type': 'message', 'delta': chunk.text})}\n\n"
        yield 'data: {"type": "done", "reason": "completed"}\n\n'

    return StreamingResponse(stream_frames(), media_type="text/event-stream")


@app.get("/api/threads/{thread_id}")
async def get_history(thread_id: str):
    state = await agent.aget_state(build_config(thread_id))
    return {"messages": [message.text for message in state.values["messages"]]}
