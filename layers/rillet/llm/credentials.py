"""Resolves a model's API key from a variable or a Secrets Manager secret."""

from collections.abc import Callable
from dataclasses import dataclass

from pydantic import SecretStr

from rillet.llm.errors import ModelRequestError


@dataclass(frozen=True)
class KeySource:
    value: SecretStr | None
    variable: str
    secret_id: str | None
    secret_variable: str

    @property
    def description(self) -> str:
        """What an error message calls the key."""
        uses_secret = self.secret_id and not self.value
        return f"the secret that {self.secret_variable} names" if uses_secret else self.variable

    @property
    def api_key(self) -> SecretStr | Callable[[], str] | None:
        """The `api_key` option of a model. A secret is read for each request, through a cache."""
        return self.value if self.value or not self.secret_id else self.read_key

    def read_key(self) -> str:
        """Return the key, or "" if there is none. Blocks while it reads the secret."""
        if self.value or not self.secret_id:
            return self.value.get_secret_value() if self.value else ""
        from aws_lambda_powertools.utilities.parameters.exceptions import GetParameterError

        from rillet import aws

        try:
            return aws.secret(self.secret_id)
        except GetParameterError as error:
            if "ResourceNotFoundException" in str(error):  # No value yet. A server may need none.
                return ""
            raise ModelRequestError("model_key_unreadable") from None
