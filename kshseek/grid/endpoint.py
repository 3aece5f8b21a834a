"""A client for chat endpoints with OpenAI's API, used for Table 6."""

import os
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

lazy import openai

from kshseek.config import Decimals
from kshseek.errors import KshseekError

OPENAI_HOST = "api.openai.com"
OPENAI_KEY_VARIABLE = "OPENAI_API_KEY"
TIMEOUT_SECONDS = 120
MAX_RETRIES = 6  # after a rate limit or a server error; the client follows Retry-After


def request_replies(settings: Decimals, model: str, questions: Sequence[str]) -> list[str]:
    """Ask a model each question in a new chat. The API key is redacted from replies and errors."""
    api_key = select_api_key(settings)
    # The client would otherwise send the user's OpenAI account, from the environment, to any endpoint.
    headers = {
        "Authorization": f"Bearer {api_key}" if api_key else openai.omit,
        "OpenAI-Organization": openai.omit,
        "OpenAI-Project": openai.omit,
    }
    replies = []
    try:
        with openai.OpenAI(
            base_url=settings.endpoint, api_key=api_key or "none", timeout=TIMEOUT_SECONDS, max_retries=MAX_RETRIES
        ) as client:
            for question in questions:
                messages: Any = [{"role": "user", "content": question}]
                response = client.chat.completions.create(model=model, messages=messages, extra_headers=headers)
                replies.append(_redact_key(_extract_text(response), api_key))
    except (openai.OpenAIError, ValueError, AttributeError) as error:
        cause = _redact_key(f"{type(error).__name__}: {error} {error.__cause__ or ''}".strip(), api_key)
        raise KshseekError(f"The endpoint did not answer for {model!r} ({cause[:1000]})") from None
    return replies


def select_api_key(settings: Decimals) -> str:
    """Return the value of `key_variable`. Without one, OpenAI's own host gets OPENAI_API_KEY and others get ""."""
    variable = settings.key_variable
    if not variable:
        url = urlsplit(settings.endpoint or "")
        if (url.scheme, url.netloc.lower().removesuffix(":443")) != ("https", OPENAI_HOST):
            return ""
        variable = OPENAI_KEY_VARIABLE
    api_key = os.environ.get(variable, "").strip()
    if not api_key:
        raise KshseekError(f"decimals.endpoint needs an API key in the environment variable {variable}, which is empty")
    return api_key


def _extract_text(response: Any) -> str:
    """Return the text of a complete reply. Its `content` is a string, or a list of typed parts."""
    if not getattr(response, "choices", None):
        raise ValueError(f"expected a chat completion, got {response}")
    choice = response.choices[0]
    content = choice.message.content
    if isinstance(content, list):
        content = "".join(part.get("text", "") for part in content if part.get("type") == "text")
    if choice.finish_reason == "length":
        raise ValueError("the reply was cut off at the server's token limit; finish_reason is 'length'")
    if not content:
        refusal = f", refusal is {choice.message.refusal!r}" if choice.message.refusal else ""
        raise ValueError(f"the reply has no text; finish_reason is {choice.finish_reason!r}{refusal}")
    return str(content)


def _redact_key(text: str, api_key: str) -> str:
    return text.replace(api_key, "[key]") if api_key else text
