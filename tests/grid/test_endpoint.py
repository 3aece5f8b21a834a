"""Requests go only to a server on loopback. Key selection for other hosts is tested without any request."""

import pytest

from kshseek.config import Decimals
from kshseek.errors import KshseekError
from kshseek.grid.endpoint import request_replies, select_api_key
from tests.servers import serve_http


@pytest.fixture(autouse=True)
def api_keys(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "private-key")
    monkeypatch.setenv("OPENAI_ADMIN_KEY", "private-admin-key")
    monkeypatch.setenv("OPENAI_ORG_ID", "private-organization")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "private-project")
    monkeypatch.setenv("MY_KEY", "my-secret")


def create_completion(content, finish_reason="stop", **message_fields):
    return 200, {"choices": [{"message": {"content": content, **message_fields}, "finish_reason": finish_reason}]}, {}


def request_reply(responses, key_variable=None):
    """Return the reply to one question, and the headers of each request."""
    request_headers = []

    def respond(request):
        request_headers.append(request.headers)
        return responses[len(request_headers) - 1]

    with serve_http(respond) as address:
        settings = Decimals(endpoint=f"{address}/v1", endpoint_models=["remote"], key_variable=key_variable)
        [reply] = request_replies(settings, "remote", ["Which?"])
    return reply, request_headers


@pytest.mark.parametrize(
    ("endpoint", "key_variable", "expected"),
    [
        ("https://api.openai.com/v1", None, "private-key"),
        ("https://API.openai.com:443/v1", None, "private-key"),
        ("https://api.openai.com/v1", "MY_KEY", "my-secret"),
        ("http://api.openai.com/v1", None, ""),
        ("https://api.openai.com.example/v1", None, ""),
        ("https://api.openai.com@other.example/v1", None, ""),
        ("https://other.example/api.openai.com", None, ""),
        ("https://other.example/v1", "OPENAI_API_KEY", "private-key"),
    ],
)
def test_select_api_key_by_host_or_named_variable(endpoint, key_variable, expected):
    assert select_api_key(Decimals(endpoint=endpoint, endpoint_models=["m"], key_variable=key_variable)) == expected


def test_select_api_key_rejects_an_empty_variable():
    with pytest.raises(KshseekError, match="MY_KYE, which is empty"):
        select_api_key(Decimals(endpoint="https://other.example", endpoint_models=["m"], key_variable="MY_KYE"))


def test_request_replies_sends_no_openai_credentials_to_another_host():
    _, [headers] = request_reply([create_completion("9.9")])
    assert "Authorization" not in headers
    assert "private" not in str(headers)


def test_request_replies_retries_a_rate_limit_and_redacts_the_key():
    rate_limit = 429, {"error": {"message": "Slow down"}}, {"Retry-After": "0.01"}
    reply, request_headers = request_reply([rate_limit, rate_limit, create_completion("9.9 my-secret")], "MY_KEY")
    assert reply == "9.9 [key]"
    assert [headers["Authorization"] for headers in request_headers] == ["Bearer my-secret"] * 3


def test_request_replies_joins_the_text_parts_of_a_list():
    parts = [{"type": "thinking", "thinking": "9.11?"}, {"type": "text", "text": "9"}, {"type": "text", "text": ".9"}]
    assert request_reply([create_completion(parts)])[0] == "9.9"


@pytest.mark.parametrize(
    ("response", "message"),
    [
        (create_completion(None, "length"), "finish_reason is 'length'"),
        (create_completion("9.1", "length"), "finish_reason is 'length'"),
        (create_completion([], "content_filter"), "no text; finish_reason is 'content_filter'"),
        (create_completion(None, refusal="Not allowed"), "no text.*Not allowed"),
        ((404, {"error": {"message": "No model `remote` for my-secret"}}, {}), r"No model `remote` for \[key\]"),
        ((200, b"<html>A login page</html>", {"Content-Type": "text/html"}), "did not answer.*A login page"),
        ((200, {"error": "Out of credit"}, {}), "did not answer.*Out of credit"),
    ],
)
def test_request_replies_reports_the_servers_reason(response, message):
    with pytest.raises(KshseekError, match=message):
        request_reply([response], "MY_KEY")
