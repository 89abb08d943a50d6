"""A program that reads a JSON list of models, each as PROVIDER:NAME, and prints whether the price table lists each.

It is the table with which hosts price requests. `price_lookup.py` runs this program.
"""

import json
import sys

from genai_prices import Usage, calc_price


def has_price(model: str) -> bool:
    provider, _, name = model.partition(":")
    try:
        calc_price(Usage(input_tokens=1, output_tokens=1), name, provider_id=provider)
    except (LookupError, ValueError):
        return False
    return True


if __name__ == "__main__":
    json.dump({model: has_price(model) for model in json.load(sys.stdin)}, sys.stdout)
