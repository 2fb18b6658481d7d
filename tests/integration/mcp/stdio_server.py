"""A stdio server: `sdk`, `fastmcp`, or an imitation of a legacy server."""

import json
import os
import sys

variant = sys.argv[1]


def describe() -> str:
    return json.dumps({"pid": os.getpid(), "env": dict(os.environ)})


def exit_process() -> str:
    os._exit(1)


def serve_legacy_protocol():
    print("Listening on stdio", flush=True)
    for request in map(json.loads, sys.stdin):
        reply = {"result": {}}
        match request["method"]:
            case "server/discover" if variant == "crashes":
                exit_process()
            case "server/discover" if variant == "ignores":
                continue
            case "server/discover":
                reply = {"error": {"code": -32601, "message": "Method not found"}}
            case "initialize":
                reply = {"result": {"protocolVersion": "2024-11-05"}}
            case "tools/list":
                reply = {"result": {"tools": [{"name": "describe"}, {"name": "exit_process"}]}}
            case "tools/call":
                text = describe() if request["params"]["name"] == "describe" else exit_process()
                reply = {"result": {"content": [{"type": "text", "text": text}]}}
        if "id" in request:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)


if variant == "sdk":
    from mcp.server.mcpserver import MCPServer

    server = MCPServer("local")
    server.add_tool(describe)
    server.run()
elif variant == "fastmcp":
    from fastmcp import FastMCP

    FastMCP("local", tools=[describe]).run(show_banner=False)
else:
    serve_legacy_protocol()
