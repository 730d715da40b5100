"""Networks that isolation has to cut."""

from sojourn import delayed, rate


def flipping(up, down):
    return delayed(["a", "b"], rate("a", "b", up), rate("b", "a", down))


def coupled_ring(size, draws):
    """Each node follows both its neighbours, as strongly as the parameter `push`. Some start at random."""
    nodes = {}
    for i in range(size):
        before, after = f"N{(i - 1) % size}", f"N{(i + 1) % size}"
        up = f"{draws.uniform(0.3, 1):.2f} * (1 + push * count({before} == b))"
        nodes[f"N{i}"] = flipping(up, f"{draws.uniform(0.3, 1):.2f} * (1 + push * count({after} == a))")
        if i % 4 == 2:
            nodes[f"N{i}"]["initial"] = [{"when": f"{before} == b", "is": "b"}, {"is": {"a": 0.6, "b": 0.4}}]
    return nodes


def chains_from_one_root(length):
    """Z reads the ends of two chains, both of which copy one slow node."""
    nodes = {"R": flipping(0.001, 0.004)}
    for side in "AB":
        for i in range(length):
            copied = f"count({f'{side}{i - 1}' if i else 'R'} == b)"
            nodes[f"{side}{i}"] = flipping(f"0.01 + 2 * {copied}", f"2.01 - 2 * {copied}")
    return nodes | {"Z": flipping(f"0.001 + count(A{length - 1} == b and B{length - 1} == b)", 1)}
