import pytest

from rillet.errors import SetupError
from rillet.store.options import validate_store_options

INDEX = {"embed": "openai:text-embedding-3-small", "dims": 1536}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"indexes": {}}, "unknown key 'indexes'"),
        ({"index": "yes"}, "store.index must be an object"),
        ({"index": INDEX | {"distance": "l2"}}, "unknown key 'distance'"),
        ({"index": INDEX | {"dims": 4097}}, "from 1 to 4096, got 4097"),
        ({"index": INDEX | {"dims": "8"}}, "store.index.dims"),
        ({"index": {"dims": 8}}, "store.index.embed"),
        ({"index": INDEX | {"fields": "text"}}, "store.index.fields"),
        ({"ttl": {"default_ttl": 0}}, "store.ttl.default_ttl"),
        ({"ttl": {"default_ttl": True}}, "store.ttl.default_ttl"),
        ({"ttl": {"refresh_on_read": "no"}}, "store.ttl.refresh_on_read"),
    ],
)
def test_invalid_option_is_named(options, message):
    with pytest.raises(SetupError, match=message):
        validate_store_options(options)
