"""Units of measurement and currencies, through pint, which is imported only when a word follows a number."""

import re
from fractions import Fraction
from functools import cache, lru_cache
from typing import Any

import numpy as np
lazy import pint

CURRENCIES = {
    "$": "dollar",
    "US$": "dollar",
    "USD": "dollar",
    "€": "euro",
    "EUR": "euro",
    "£": "pound",  # the word "pounds" does not distinguish the currency from the mass
    "GBP": "pound",
    "¥": "yen",
    "JPY": "yen",
    "₹": "rupee",
    "INR": "rupee",
}
ALIASES = CURRENCIES | {"%": "percent", "°": "degree", "sec": "second", "hrs": "hour", "yrs": "year", "kph": "km/h"}
FACTOR = r"(?:°?[^\W\d_]{1,20}|[°%])(?:\^-?[1-4])?"
UNIT = rf"{FACTOR}(?:[/·]{FACTOR}){{0,3}}"  # too restricted for pint to evaluate anything costly


@lru_cache(2**14)
def parse_unit(text: str) -> str | None:
    """Return the canonical name of the unit `text`, such as "kilometer" for "km", or None if it is not a unit."""
    text = ALIASES.get(text, text)
    if not re.fullmatch(UNIT, text):
        return None
    for spelling in (text, text.lower()):  # case matters first: mW is not MW
        try:
            name = str(_load_registry().parse_units(spelling))
        except Exception:  # pint raises several unrelated types for text that is not a unit
            continue
        # pint also accepts a plural "s" after any symbol, so that "cats" would be centi-technical atmospheres.
        is_accidental = len(text) > 3 and text.isalpha() and text.endswith("s") and text[:3].lower() not in name.lower()
        if name != "dimensionless" and not is_accidental:
            return name
    return None


def convert_magnitude(magnitude: Fraction, unit: str, target_unit: str) -> float | None:
    """Convert between two units that `parse_unit` returned. Return None if their dimensions differ."""
    try:
        with np.errstate(all="raise"):  # logarithmic units, such as dB, can overflow
            return float(_load_registry().Quantity(float(magnitude), unit).to(target_unit).magnitude)
    except pint.PintError, ArithmeticError:
        return None


@cache
def _load_registry() -> Any:
    registry = pint.UnitRegistry(on_redefinition="ignore")
    for currency in ("dollar", "euro", "yen", "rupee"):
        registry.define(f"{currency} = [{currency}]")
    registry.define("cent = dollar / 100")
    registry.define("decade = 10 * year")  # pint's own is logarithmic
    return registry
