import re
import uuid

import boto3
import pytest
from typer.testing import CliRunner

from rillet.cli import app


@pytest.fixture(scope="module")
def client(aws_endpoint):
    return boto3.client("secretsmanager", "eu-west-1", endpoint_url=aws_endpoint)


@pytest.fixture
def secret_arn(client):
    """A secret outside the default region, which the command must take from the ARN."""
    return client.create_secret(Name=f"key-{uuid.uuid4()}", SecretString="original")["ARN"]


def rotate_key(secret_id):
    return CliRunner().invoke(app, ["rotate-key", secret_id])


def get_labels_by_value(client, arn):
    versions = client.list_secret_version_ids(SecretId=arn, IncludeDeprecated=True)["Versions"]
    labels_by_value = {}
    for version in versions:
        value = client.get_secret_value(SecretId=arn, VersionId=version["VersionId"])
        permanent_label = f"rillet-{version['VersionId'][:12]}"
        labels = {"permanent" if x == permanent_label else x for x in version["VersionStages"]}
        labels_by_value[value["SecretString"]] = labels
    return labels_by_value


def test_rotation_keeps_every_version_labelled(client, secret_arn):
    values = []
    for _ in range(2):
        result = rotate_key(secret_arn)
        assert result.exit_code == 0, result.output
        # Without VersionStage, moto ignores that AWSCURRENT has moved.
        current = client.get_secret_value(SecretId=secret_arn, VersionStage="AWSCURRENT")
        values.append(current["SecretString"])
        assert re.fullmatch(r"\w{64}", values[-1])
        assert values[-1] not in result.output

    assert get_labels_by_value(client, secret_arn) == {
        "original": {"permanent"},
        values[0]: {"permanent", "AWSPREVIOUS"},
        values[1]: {"permanent", "AWSCURRENT"},
    }


def test_rotation_labels_the_version_before_a_manual_change(client, secret_arn):
    client.put_secret_value(SecretId=secret_arn, SecretString="manual")
    assert rotate_key(secret_arn).exit_code == 0
    labels = get_labels_by_value(client, secret_arn)
    assert (labels["original"], labels["manual"]) == ({"permanent"}, {"permanent", "AWSPREVIOUS"})


def test_rotation_over_the_label_quota_changes_nothing(client, secret_arn):
    assert [rotate_key(secret_arn).exit_code for _ in range(17)] == [0] * 17
    labels = get_labels_by_value(client, secret_arn)
    assert sum(map(len, labels.values())) == 20

    result = rotate_key(secret_arn)

    assert result.exit_code == 1
    assert "needs 21 staging labels" in result.output
    assert get_labels_by_value(client, secret_arn) == labels


def test_missing_secret_is_reported():
    result = rotate_key("absent")
    assert result.exit_code == 1
    assert re.search("Could not rotate absent.*ResourceNotFoundException", result.output)


def test_empty_secret_is_not_filled(client):
    result = rotate_key(client.create_secret(Name=f"key-{uuid.uuid4()}")["ARN"])
    assert result.exit_code == 1
    assert "DataKeySecret" in result.output
