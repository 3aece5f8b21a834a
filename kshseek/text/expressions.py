"""Comparison of short mathematical expressions, in plain notation or LaTeX.

math-verify's LaTeX parser builds an unevaluated syntax tree, which is then evaluated in floating point at fixed values
of its variables. Nothing is simplified symbolically or passed to `eval`, and the length and nesting of the input are
limited, so the time is bounded without a timeout: `9^{9^9}` overflows at once.
"""

import cmath
import math
import re
import threading
from functools import lru_cache
from itertools import accumulate
from typing import Any

from kshseek.text.comparison_result import Comparison

MAX_LENGTH = 100
MAX_NESTING = 4
ROUNDING_TOLERANCE = 0.01  # a smaller relative difference may come from rounding, as in 3.14 for π

FUNCTION_NAME = "sqrt|sin|cos|tan|ln|log|exp|pi"
# Other LaTeX commands, such as \binom, are evaluated by the parser itself, in unbounded time.
SUPPORTED_SYNTAX = re.compile(
    rf"(?:\\(?:{FUNCTION_NAME}|frac|cdot|times|div)(?![a-zA-Z])|[a-zA-Z]{{1,2}}+(?![a-zA-Z\d])|[\d.\s+\-*/^(){{}}])++"
)
OPERATOR = re.compile(rf"[+\-*/^\\×·÷π√]|\b(?:{FUNCTION_NAME})\b")
# A score, range, date or code (3-1, 01/02/2024); a^b^c, whose associativity varies; or words.
NOT_ARITHMETIC = re.compile(r"^[\d. ]+(?:-[\d. ]+)+$|^\d+/\d+/\d+$|\^[^\s+\-*/^]*\^|^(?=.*\w\w)[a-zA-Z\s/-]{4,}$")
REWRITES = [
    (re.compile(r"\*\*"), "^"),
    (re.compile(r"[×·]"), "*"),
    (re.compile(r"÷"), "/"),
    (re.compile(r"π"), "pi "),
    (re.compile(r"√"), "sqrt"),
    (re.compile(rf"(?<![\\a-z])({FUNCTION_NAME})(?![a-z])"), r"\\\1"),
    (re.compile(r"(\\sqrt|\^) ?(?:\(([^()]*)\)|(-?[\d.]+))"), r"\1{\2\3}"),
]
OPERATIONS: dict[str, Any] = {
    "Add": lambda *terms: sum(terms),
    "Mul": lambda *factors: math.prod(factors),
    "Pow": pow,
    "sin": cmath.sin,
    "cos": cmath.cos,
    "tan": cmath.tan,
    "exp": cmath.exp,
    "log": cmath.log,
}
SAMPLE_OFFSETS = (0.37, 1.91, -2.63)

_parser_lock = threading.Lock()  # the ANTLR runtime shares its caches between parsers


def compare_expressions(first: str, second: str) -> Comparison | None:
    """Compare two expressions by value. Return None unless both are supported and one has an operator."""
    if not OPERATOR.search(first + second):
        return None
    first_latex = _convert_to_latex(first)
    second_latex = _convert_to_latex(second)
    if first_latex is None or second_latex is None:
        return None
    first_samples = _sample_expression(first_latex)
    second_samples = _sample_expression(second_latex)
    if first_samples is None or second_samples is None:
        return None

    pairs = list(zip(first_samples, second_samples, strict=True))
    if all(cmath.isclose(left, right, rel_tol=1e-13) for left, right in pairs):
        return Comparison.EQUIVALENT
    if all(cmath.isclose(left, right, rel_tol=ROUNDING_TOLERANCE, abs_tol=1e-12) for left, right in pairs):
        return Comparison.UNDECIDED
    return Comparison.CONTRADICTORY


def _convert_to_latex(text: str) -> str | None:
    """Return `text` as LaTeX, or None if it is not an expression that can be parsed in bounded time."""
    if len(text) > MAX_LENGTH or NOT_ARITHMETIC.search(text.replace("**", "^")):
        return None
    for pattern, replacement in REWRITES:
        text = pattern.sub(replacement, text)
    if not SUPPORTED_SYNTAX.fullmatch(text):
        return None
    depths = accumulate((character in "({") - (character in ")}") for character in text)
    return text if max(depths) <= MAX_NESTING else None


@lru_cache(2**16)
def _sample_expression(latex: str) -> tuple[complex, ...] | None:
    """Return the expression's value at each of `SAMPLE_OFFSETS`, or None if it is invalid or not finite."""
    import sympy
    from latex2sympy2_extended.latex2sympy2 import ConversionConfig, latex2sympy

    config = ConversionConfig(lowercase_symbols=False, interpret_as_mixed_fractions=False)  # or 2(3) would be 5
    try:
        with _parser_lock, sympy.evaluate(False):
            tree = latex2sympy(latex, conversion_config=config)
        samples = tuple(_evaluate_tree(tree, offset) for offset in SAMPLE_OFFSETS)
    except Exception:  # the parser raises Exception itself for a syntax error
        return None
    return samples if all(map(cmath.isfinite, samples)) else None


def _evaluate_tree(node: Any, offset: float) -> complex:
    if node.is_Symbol:
        return complex(offset + math.sin(int.from_bytes(node.name.encode())))  # a fixed value for each variable
    if not node.args:
        return complex(node)
    operands = [_evaluate_tree(child, offset) for child in node.args]
    return complex(OPERATIONS[type(node).__name__](*operands))
