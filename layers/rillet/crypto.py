"""Key derivation and authenticated encryption."""

import hmac
import os
import zlib
from dataclasses import dataclass, field

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

_NONCE_BYTES = 12


@dataclass(frozen=True)
class Key:
    secret: bytes = field(repr=False)

    def derive(self, label: str) -> Key:
        return Key(hmac.digest(self.secret, label.encode(), "sha256"))

    def encrypt(self, plaintext: bytes) -> bytes:
        """Compress, because DynamoDB charges by size, then encrypt."""
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + AESGCM(self.secret).encrypt(nonce, zlib.compress(plaintext), None)

    def decrypt(self, ciphertext: bytes) -> bytes:
        nonce, body = ciphertext[:_NONCE_BYTES], ciphertext[_NONCE_BYTES:]
        return zlib.decompress(AESGCM(self.secret).decrypt(nonce, body, None))
