"""Email through Amazon SES, from the verified address in SENDER_EMAIL."""

import os
import re
from typing import Any

import botocore.session
from botocore.config import Config
from botocore.exceptions import ClientError, ConnectTimeoutError, EndpointConnectionError

from rillet import ToolError, tool
from rillet.tools.base import Outcome

EMAIL_ADDRESS = re.compile(r"[\w%+'-]+(\.[\w%+'-]+)*@([a-z\d-]+\.)+[a-z\d-]{2,}", re.ASCII | re.I)
# botocore retries by default, and SES would send the email again.
NO_RETRIES = Config(retries={"total_max_attempts": 1}, connect_timeout=3, read_timeout=10)


@tool(timeout=20)
def send_email(to: str, subject: str, body: str) -> str | Outcome:
    """Send a plain-text email to one address."""
    to = to.strip()
    if not EMAIL_ADDRESS.fullmatch(to):
        raise ToolError("Nothing was sent: `to` must be one address, such as ana@example.com.")
    if not (sender := os.environ.get("SENDER_EMAIL")):
        raise ToolError("Nothing was sent: SENDER_EMAIL is not set to an address verified in SES.")
    ses: Any = botocore.session.get_session().create_client("ses", config=NO_RETRIES)
    try:
        ses.send_email(
            Source=sender,
            Destination={"ToAddresses": [to]},
            Message={
                # A line break in the subject would inject another header.
                "Subject": {"Data": " ".join(subject.split()), "Charset": "UTF-8"},
                "Body": {"Text": {"Data": body, "Charset": "UTF-8"}},
            },
        )
    except (EndpointConnectionError, ConnectTimeoutError) as error:
        raise ToolError("Nothing was sent: SES could not be reached.") from error
    except ClientError as error:
        if error.response["ResponseMetadata"]["HTTPStatusCode"] >= 500:
            return Outcome.unknown("SES failed while it handled the email")
        if "not verified" in str(error):
            raise ToolError(
                "Nothing was sent: an address is not verified in SES. The sender must be, "
                "and so must each recipient while the AWS account is in the SES sandbox."
            ) from error
        code = error.response["Error"]["Code"]
        raise ToolError(f"Nothing was sent: SES rejected the email ({code}).") from error
    except Exception:  # After any other error, SES may have received the request.
        return Outcome.unknown("SES returned no valid response")
    return f"The email to {to} was accepted for delivery."
