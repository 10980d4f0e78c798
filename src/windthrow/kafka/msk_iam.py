"""IAM authentication for Amazon MSK: OAUTHBEARER with a token from AWS's signer library."""

import re
from collections.abc import Callable

from windthrow.errors import SettingsError

_BROKER_REGION = re.compile(r"\.kafka(?:-serverless)?\.([a-z0-9-]+)\.amazonaws\.com")


def create_token_callback(region: str | None, brokers: str) -> Callable[[str | None], tuple[str, float]]:
    """An `oauth_cb` for confluent-kafka. It is called once here, so that missing credentials fail at start."""
    try:
        from aws_msk_iam_sasl_signer.MSKAuthTokenProvider import generate_auth_token
    except ImportError as error:
        hint = "install windthrow with its extra [msk]"
        raise SettingsError(f"sasl_mechanism AWS_MSK_IAM needs the module {error.name}; {hint}") from None
    if not region:
        if not (match := _BROKER_REGION.search(brokers)):
            raise SettingsError(f"set aws_region: the brokers '{brokers}' do not name their AWS region")
        region = match[1]

    def create_token(_: str | None) -> tuple[str, float]:
        try:
            token, expiry_ms = generate_auth_token(region)
        except Exception as error:  # the signer raises AttributeError if botocore's chain finds no credentials
            cause = "no AWS credentials were found" if isinstance(error, AttributeError) else error
            raise SettingsError(f"cannot sign a token for AWS_MSK_IAM: {cause}") from None
        return token, expiry_ms / 1000

    create_token(None)
    return create_token
