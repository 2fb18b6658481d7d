import os
import sys
from contextlib import asynccontextmanager

from fastapi import FastAPI, Request


@asynccontextmanager
async def lifespan(app):
    yield {"greeting": os.environ.get("GREETING", "hello")}


app = FastAPI(lifespan=lifespan)


@app.middleware("http")
async def add_header(request, call_next):
    response = await call_next(request)
    response.headers["x-project"] = "shop"
    return response


@app.get("/me")
def get_user(request: Request):
    user = request.user
    return {"id": user.id, "groups": sorted(user.groups), "claims": user.claims}


@app.get("/public/status")
def get_status(request: Request):
    return {
        "greeting": request.state.greeting,
        "env": dict(os.environ),
        "modules": list(sys.modules),
    }


@app.put("/upload")
async def upload_text(request: Request):
    return (await request.body()).decode()


@app.post("/api/chat")
def shadowed_chat():
    return "unreachable"
