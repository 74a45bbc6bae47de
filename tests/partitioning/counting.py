"""The cost of a product, counted word by word."""

from collections import Counter


def cost_by_hand(entries, u, v, parts):
    """``entries`` is a COO matrix of part + 1, and u and v are the vectors' owners."""
    held = (entries.data - 1).tolist()
    cost = {"volume": 0, "messages": 0}
    for name, lines, owner in ("h_fanout", entries.col, v), ("h_fanin", entries.row, u):
        words = [
            (owner[k], p) for k, p in set(zip(lines.tolist(), held, strict=True)) if owner[k] != p
        ]
        ends = (Counter(word[end] for word in words) for end in (0, 1))
        cost[name] = max(max(counts.values(), default=0) for counts in ends)
        cost["volume"] += len(words)
        cost["messages"] += len(set(words))
    cost["imbalance"] = max(Counter(held).values()) * parts / len(held) - 1 if held else 0
    return cost
