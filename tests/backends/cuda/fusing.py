"""Finding the products in PTX that ptxas is free to fuse into a sum.

It may do so where neither instruction names a rounding mode, and may choose differently in each
copy of an unrolled loop. The software GPU never fuses, so it would not show that.
"""

import re

_INSTRUCTION = re.compile(r"\b(\w+)((?:\.\w+)*)\.[fb](?:32|64)\s+(%\w+),([^;]*);")
_PASSING = ("mov", "neg", "abs", "selp")  # ptxas can see a product through these.


def fusable_sums(ptx):
    found = []
    for function in re.split(r"\.(?:entry|func)\b", ptx):  # Each numbers its own registers.
        code = [
            (match[0], match[1], match[3], set(re.findall(r"%\w+", match[4])))
            for match in _INSTRUCTION.finditer(function)
            if not re.search(r"\.r[nzmp]\b", match[2])
        ]
        products, fresh = set(), {result for _, name, result, _ in code if name == "mul"}
        while fresh:
            products |= fresh
            fresh = {r for _, name, r, used in code if name in _PASSING and used & fresh} - products
        found += [
            text for text, name, _, used in code if name in ("add", "sub") and used & products
        ]
    return found
