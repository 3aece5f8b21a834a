import pytest

from kshseek.errors import KshseekError
from kshseek.text.lemmatizer import load_lemmatizer


@pytest.fixture(params=["simplemma", "wordnet"])
def lemmatizer(request):
    """The name of each installed lemmatizer."""
    try:
        load_lemmatizer(request.param)
    except KshseekError:
        pytest.skip("NLTK's WordNet is not installed")
    return request.param
