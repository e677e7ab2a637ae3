"""Reads units and currencies, and converts between them with Pint."""

import functools
import math
import re
from typing import Any

from memhorizon.tasks.scoring.normalize import UNSPACED

CURRENCIES = {
    alias: code
    for code, aliases in {
        "USD": "$ us$ usd dollar dollars buck bucks",
        "EUR": "€ eur euro euros",
        "GBP": "£ gbp quid sterling",
        "JPY": "¥ jpy yen 円",
        "CNY": "cny rmb yuan 元 块",
        "INR": "₹ inr rupee rupees",
        "KRW": "₩ krw",
        "RUB": "₽ ruble rubles rouble roubles руб рублеи",  # noqa: RUF001
        "CHF": "chf franc francs",
        "CAD": "c$ ca$ cad",
        "AUD": "a$ au$ aud",
        "NZD": "nz$ nzd",
        "HKD": "hk$ hkd",
        "BRL": "r$ brl reais",
        "PLN": "pln zł zloty zlotys",
        "krone": "kr sek nok dkk krona kronor krone kroner",
        "peso": "peso pesos mxn",
        "cent": "¢ cent cents pence",
    }.items()
    for alias in aliases.split()
}
_PLAIN_SYMBOLS = "m cm mm mi ft yd g mg oz l ml ms tsp tbsp kB MB GB TB kbps Mbps Gbps W kW kWh V Hz MHz GHz"
# The text is in lower case, so Pint would read "mb" as millibarns, and "pm" as picometres.
_SYMBOLS = {
    alias: symbol
    for symbol, aliases in {
        "percent": "%,percent,per cent,pct",
        "degC": "°c,c,celsius,degrees celsius,degrees c,degrees centigrade",
        "degF": "°f,f,fahrenheit,degrees fahrenheit,degrees f",
        "degree": "°",
        "kph": "km/h,kph,kilometers per hour,kilometres per hour",
        "mph": "mph,miles per hour",
        "mile / gallon": "mpg",
        "km": "km,kms",
        "microgram": "mcg,μg",
        "kg": "kg,kgs,kilo,kilos",
        "lb": "lb,lbs",
        "kcal": "kcal,calories",
        "s": "sec,secs",
        "min": "min,mins",
        "hr": "h,hr,hrs",
        "day": "night,nights",
        "week": "wk,wks",
        "month": "mo,mos",
        "year": "yr,yrs",
    }.items()
    for alias in aliases.split(",")
} | {symbol.lower(): symbol for symbol in _PLAIN_SYMBOLS.split()}
# Pint also knows "points", "hands" and "bags", which in an answer are things to count.
_SPELLED = (
    "second minute hour day week fortnight month year century meter metre mile yard foot feet "
    "inch inche gram "
    "pound ounce stone ton tonne liter litre gallon quart pint cup spoon byte watt volt acre hectare degree"
)
# "Pounds", "¥" and "degrees" have two meanings each.
_SAME_NAME = ({"pound", "GBP"}, {"JPY", "CNY"}, {"degree", "degree_Celsius"}, {"degree", "degree_Fahrenheit"})
_NOT_PHYSICAL = {*CURRENCIES.values(), "percent", "degree", "clock", "percentage point"}
_FOREIGN = {  # without accents, like all normalized text
    name: unit
    for unit, names in {
        "minute": "分钟 分鐘 minuten minutos минут минуты",
        "hour": "小时 个小时 時間 stunden horas heures часа часов",
        "day": "天 日間 tage tagen dias jours дня днеи",
        "week": "周 週間 星期 个星期 wochen semanas semaines недели недель",
        "month": "个月 ヶ月 か月 monate monaten meses mois месяца месяцев",
        "year": "年 jahre jahren anos ans года лет",
    }.items()
    for name in names.split()
}
UNSPACED_UNITS = "|".join(name for name in (*_FOREIGN, *CURRENCIES) if re.search(f"[{UNSPACED}]", name))


@functools.cache
def _registry() -> Any:
    import pint  # slow to import

    return pint.UnitRegistry()


@functools.lru_cache(maxsize=10_000)
def read_unit(name: str) -> str | None:
    """Returns one name for all the spellings of a unit or currency, or None for any other word."""
    if name in CURRENCIES or name in _FOREIGN:
        return CURRENCIES.get(name) or _FOREIGN[name]
    if name.removesuffix("s") in ("decade", "percentage point"):
        return name.removesuffix("s")
    if name in _SYMBOLS or (name.removesuffix("s").endswith(tuple(_SPELLED.split())) and name.isalpha()):
        name = _SYMBOLS.get(name, name)
        return str(_registry().Unit(name)) if "/" in name or name in _registry() else None
    return None


def convert(value: float, unit: str, into: str) -> float | None:
    """Returns the value in another unit, or None if the two measure different things."""
    pair = {unit, into}
    if unit == into or pair in _SAME_NAME:
        return value
    if "decade" in pair:  # to Pint, a decade is a ratio of frequencies
        years = 10 * value if unit == "decade" else convert(value, unit, "year")
        return years and (years / 10 if into == "decade" else convert(years, "year", into))
    if pair in ({"cent", "USD"}, {"cent", "EUR"}, {"cent", "GBP"}):
        return value * (100 if into == "cent" else 0.01)
    if pair & _NOT_PHYSICAL:
        return None
    quantity = _registry().Quantity(value, unit)
    return float(quantity.to(into).magnitude) if quantity.is_compatible_with(into) else None


def tolerance(unit: str, other: str) -> float:
    """Returns the relative error of a conversion: some from miles to km, none from km to m."""
    if unit != other and "degree_" in unit and "degree_" in other:
        return 0.02
    if "month" in (unit, other) and {unit, other} & {"day", "week"}:
        return 0.085  # four weeks are called a month
    ratio = convert(1, unit, other) or 1
    ratio = max(abs(ratio), 1 / abs(ratio))
    return 1e-9 if math.isclose(ratio, round(ratio)) else 0.025
