"""Commits to entries and back: compression, then AES-GCM if the thread has a key."""

import secrets
import zlib

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from rillet.checkpoint.compression import compress, decompress
from rillet.checkpoint.entries import split_commit
from rillet.checkpoint.errors import Unreadable
from rillet.checkpoint.snapshot import Commit
from rillet.crypto import Key
from rillet.dynamodb.items import Item

_NONCE_BYTES = 12


def is_plaintext(entry: Item) -> bool:
    return "data" in entry and "aes" not in entry


class CommitCodec:
    def __init__(self, thread_id: str, key: Key | None) -> None:
        if key is not None and not (isinstance(key, Key) and len(key.secret) in (16, 24, 32)):
            raise ValueError("A thread's key must be a rillet.crypto.Key of 16, 24 or 32 bytes.")
        self.key = key
        self._cipher = AESGCM(key.secret) if key else None
        # Binds each ciphertext to its thread, even if several threads share a key.
        self._associated_data = thread_id.encode()

    def encode_commit(
        self, commit: Commit, base: Item, expires_at: int | None, *, snapshot: bool
    ) -> list[Item]:
        data = compress(commit.pack())
        if self._cipher:
            # One attribute is both the GCM nonce and the idempotency token of the put.
            nonce = secrets.token_bytes(_NONCE_BYTES)
            base = base | {"nonce": {"B": nonce}, "aes": {"BOOL": True}}
            data = self._cipher.encrypt(nonce, data, self._associated_data)
        return split_commit(data, base, expires_at, snapshot=snapshot)

    def decode_commit(self, data: bytes, last_entry: Item, sort_key: str) -> Commit:
        try:
            if not is_plaintext(last_entry):
                if self._cipher is None:
                    fix = "Pass its key as get_key to DynamoDBSaver, or as key to writer()."
                    raise Unreadable("it is encrypted, and no key was given", fix)
                data = self._cipher.decrypt(last_entry["nonce"]["B"], data, self._associated_data)
            return Commit.unpack(decompress(data))
        except InvalidTag as error:
            reason = f"the key is wrong, or its item {sort_key} is corrupt"
            raise Unreadable(reason, "Use the key that encrypted it.") from error
        except zlib.error as error:
            raise Unreadable(f"its item {sort_key} is corrupt") from error
