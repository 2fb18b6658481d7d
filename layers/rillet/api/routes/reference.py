"""`/docs`. It shares the authenticated page's origin, so the browser checks what the CDN sends."""

from fastapi import APIRouter
from starlette.responses import HTMLResponse

_SWAGGER = "https://cdn.jsdelivr.net/npm/swagger-ui-dist@5.36.0"
_PAGE = f"""<!doctype html>
<html lang="en">
<title>Rillet's API</title>
<link rel="stylesheet" href="{_SWAGGER}/swagger-ui.css" crossorigin
  integrity="sha384-z/AtSaOHGn5MJ5auAHXUypohywlIWLBZo1jeGmhdpVIbCnFhxAH92cwdV41oyINc">
<div id="reference"><a href="openapi.json">The OpenAPI document</a></div>
<script src="{_SWAGGER}/swagger-ui-bundle.js" crossorigin
  integrity="sha384-fUpRgC19yPykTqzdrUbdAg8NTiu16NEKf9U12J+IJWCg8/1mEI8f2+PEIz60Wyd+"></script>
<script>SwaggerUIBundle({{url: "openapi.json", dom_id: "#reference"}})</script>
</html>
"""

router = APIRouter(include_in_schema=False)


@router.get("/docs")
async def get_reference() -> HTMLResponse:
    return HTMLResponse(_PAGE)
