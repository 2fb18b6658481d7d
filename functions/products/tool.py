"""Product search in catalogue.csv. Only its `name` column is required."""

import csv
import io
import re
import unicodedata
from functools import cache
from pathlib import Path
from typing import Any

from rillet import ToolError, tool

CATALOGUE_PATH = Path(__file__).with_name("catalogue.csv")
MAX_RESULTS = 5


@tool(timeout=10, repeatable=True)
def search_product(keyword: str) -> dict[str, Any]:
    """Find products, with price and stock, by a word or two in English or Chinese, or by SKU."""
    query_terms = extract_terms(keyword)
    if not query_terms:
        raise ToolError("Give a keyword, such as a product's name or category.")
    matches = [product for product, terms in build_index(CATALOGUE_PATH) if query_terms <= terms]
    matches.sort(key=lambda product: -len(query_terms & extract_terms(product["name"])))
    return {"found": len(matches), "products": matches[:MAX_RESULTS]}


def extract_terms(text: str) -> set[str]:
    """Normalize case, width and plural suffixes. Each Chinese character is one term."""
    text = unicodedata.normalize("NFKC", text).casefold()
    text = re.sub(r"(?<=[a-z]{3})(es|s|e)\b", "", text)
    return set(re.findall(r"[一-鿿]|[^\W_一-鿿]+", text))


@cache
def build_index(path: Path) -> list[tuple[dict[str, str], set[str]]]:
    return [
        (product, extract_terms(" ".join(product.values()))) for product in read_catalogue(path)
    ]


def read_catalogue(path: Path) -> list[dict[str, str]]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ToolError(f"{path.name} is not UTF-8. Save it as 'CSV UTF-8'.") from error
    # The separator depends on the spreadsheet's locale, and title rows may precede the header.
    for separator in ",;\t|":
        lines = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        cells = ([cell.replace("\u00a0", " ").strip() for cell in line] for line in lines)
        rows = enumerate(cells, start=1)
        for _, row in rows:
            if "name" in (header := [cell.casefold() for cell in row]):
                products = (parse_row(header, row, row_number) for row_number, row in rows)
                if named_products := [product for product in products if product.get("name")]:
                    return named_products
    raise ToolError(f"{path.name} needs a column headed 'name', with products under it.")


def parse_row(header: list[str], row: list[str], row_number: int) -> dict[str, str]:
    # An extra separator or unclosed quote would shift columns or merge rows.
    if any(row[len(header) :]) or (len(row) < len(header) and "\n" in "".join(row)):
        raise ToolError(f"Catalogue row {row_number} does not match the header. Check its quotes.")
    return {column: cell for column, cell in zip(header, row, strict=False) if column}
