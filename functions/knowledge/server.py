"""An MCP server in a Lambda function. It searches the Markdown files in articles/."""

from functools import cache
from pathlib import Path

from fastmcp import FastMCP
from fastmcp.exceptions import ToolError
from mangum import Mangum

from knowledge.passages import Passage, load_passages
from knowledge.ranking import Index

ARTICLES = Path(__file__).with_name("articles")

mcp = FastMCP("knowledge", mask_error_details=True)


@mcp.tool(annotations={"readOnlyHint": True})
def search_knowledge_base(query: str) -> list[Passage] | str:
    """Search the shop's help articles (returns, shipping, warranty, payment, accounts).

    The query can be in English or Chinese. Returns the most relevant passages first.
    """
    try:
        passages = build_index(ARTICLES).search(query, limit=3)
    except UnicodeError as error:
        raise ToolError(str(error)) from error
    return passages or "No help article matches. Try other words."


@cache
def build_index(directory: Path) -> Index:
    return Index(load_passages(directory))


# Stateless, because any execution environment may get any request. JSON, as Mangum cannot stream.
handler = Mangum(mcp.http_app(path="/mcp", stateless_http=True, json_response=True))
