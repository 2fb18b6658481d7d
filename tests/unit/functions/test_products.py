import pytest

from products.tool import read_catalogue, search_product
from rillet import ToolError


def search_skus(keyword):
    return [product["sku"] for product in search_product.function(keyword)["products"]]


@pytest.mark.parametrize(
    ("keyword", "expected"),
    [
        ("headphones", ["AU-100", "AU-110"]),
        (" Wireless  HEADPHONE ", ["AU-100", "AU-110"]),
        ("laptops", ["CO-100", "CO-300"]),
        ("phone", ["MO-100"]),
        ("watches", ["MO-200"]),
        ("无线耳机", ["AU-100", "AU-110"]),
        ("雨伞", ["HO-200"]),
        ("４Ｋ显示器", ["CO-300"]),
        ("co-210", ["CO-210"]),
        ("bicycle", []),
    ],
)
def test_keyword_matches_products(keyword, expected):
    assert search_skus(keyword) == expected


def test_truncated_result_includes_the_match_count():
    result = search_product.function("USD")

    assert (result["found"], len(result["products"])) == (12, 5)


def test_empty_keyword_raises_tool_error():
    with pytest.raises(ToolError, match="Give a keyword"):
        search_product.function(" ? ")


@pytest.mark.parametrize(
    "text",
    [
        'name,price\n水壶,"1,5"\n',
        '\ufeffname,price\r\n水壶,"1,5"\r\n',
        "sep=;\nname;price\n水壶;1,5",
        "name\tprice\r水壶\t1,5\r",
        'Our range,\n\n Name , PRICE ,\n\n 水壶 , "1,5",\n,,\n',
    ],
)
def test_csv_dialects_parse_identically(text, tmp_path):
    (path := tmp_path / "catalogue.csv").write_bytes(text.encode())

    assert read_catalogue(path) == [{"name": "水壶", "price": "1,5"}]


def test_non_breaking_space_is_normalized(tmp_path):
    (path := tmp_path / "catalogue.csv").write_bytes("name\nSport\u00a0Earbuds".encode())

    assert read_catalogue(path) == [{"name": "Sport Earbuds"}]


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ("name\n水壶".encode("gbk"), "CSV UTF-8"),
        (b"title,price\nKettle,1", "headed 'name'"),
        (b"name,price\n", "with products under it"),
        (b"name,price\nKettle,1,5", "row 2"),
        (b'name,price\n"Kettle,1\nMouse,2', "quote"),
    ],
)
def test_invalid_catalogue_error_names_the_cause(data, expected, tmp_path):
    (path := tmp_path / "catalogue.csv").write_bytes(data)

    with pytest.raises(ToolError, match=expected):
        read_catalogue(path)
